"""Every runner, by the name that settings give it."""

from fleetlog.actors.agent.runners.claude import run_claude
from fleetlog.actors.agent.runners.codex import run_codex
from fleetlog.actors.agent.runners.command import run_command
from fleetlog.actors.agent.runners.opencode import run_opencode
from fleetlog.actors.agent.runners.protocol import Runner
from fleetlog.events.settings import RunnerName

RUNNERS: dict[RunnerName, Runner] = {
    "claude": run_claude,
    "codex": run_codex,
    "opencode": run_opencode,
    "command": run_command,
}
