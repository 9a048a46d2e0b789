"""Every runner, by the name that settings give it."""

from fleetlog.actors.agent.runners.claude import run_claude
from fleetlog.actors.agent.runners.codex import run_codex
from fleetlog.actors.agent.runners.command import run_command
from fleetlog.actors.agent.runners.opencode import run_opencode
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, Runner, RunRequest, RunResult
from fleetlog.events.settings import RunnerName


def run_api(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    from fleetlog.actors.agent.loop.loop import run_loop  # takes seconds, which other agents are spared

    return run_loop(request, report, cancel)


RUNNERS: dict[RunnerName, Runner] = {
    "claude": run_claude,
    "codex": run_codex,
    "opencode": run_opencode,
    "api": run_api,
    "command": run_command,
}
