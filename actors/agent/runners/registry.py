"""Every runner's spec, by the name that settings give it. A runner also has an entry in events/runners.py."""

from fleetlog.actors.agent.runners import api, command
from fleetlog.actors.agent.runners.claude import runner as claude
from fleetlog.actors.agent.runners.codex import runner as codex
from fleetlog.actors.agent.runners.opencode import runner as opencode

_SPECS = (claude.SPEC, codex.SPEC, opencode.SPEC, api.SPEC, command.SPEC)
RUNNERS = {spec.name: spec for spec in _SPECS}
