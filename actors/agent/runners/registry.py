"""Every runner's spec, by the name that settings give it. A runner also has an entry in events/runners.py."""

from collections.abc import Sequence

from fleetlog.actors.agent.runners import api, command, gemini
from fleetlog.actors.agent.runners.acp import runner as acp
from fleetlog.actors.agent.runners.claude import runner as claude
from fleetlog.actors.agent.runners.codex import runner as codex
from fleetlog.actors.agent.runners.opencode import runner as opencode
from fleetlog.actors.agent.runners.spec import RunnerSpec

_CLIS = (claude.SPEC, codex.SPEC, opencode.SPEC, gemini.SPEC)
_SPECS = (*_CLIS, api.SPEC, command.SPEC, acp.acp_spec(_CLIS))
RUNNERS = {spec.name: spec for spec in _SPECS}


def runner_of(name: str, agents_command: Sequence[str]) -> RunnerSpec:
    """Return the spec by which an agent's run is set up, which can depend on the program that it starts."""
    spec = RUNNERS[name]
    return spec.for_command(agents_command) if spec.for_command else spec
