"""Every runner's spec, by the name that settings give it. A runner also has an entry in events/runners.py."""

from fleetlog.actors.agent.runners import api, claude, codex, command, opencode

_SPECS = (claude.SPEC, codex.SPEC, opencode.SPEC, api.SPEC, command.SPEC)
RUNNERS = {spec.name: spec for spec in _SPECS}
