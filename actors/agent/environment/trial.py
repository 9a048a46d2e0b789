"""Commands outside any run, in an agent's sandbox: a project's tests, and the checks of `doctor`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fleetlog.actors.agent.environment.run_environment import RunEnvironmentBuilder
from fleetlog.actors.agent.project_checks import run_check
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.workflows.one_off_questions import scratch_copy
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.settings import AgentSettings, Mode
from fleetlog.events.text import excerpt


@contextmanager
def trial_sandbox(
    caller: Caller, agent: str, agent_settings: AgentSettings, folder: Path, mode: Mode | None = None
) -> Iterator[RunRequest]:
    """Yield a request with the environment that a run would have, given these settings."""
    recorder = caller.recorder
    with TemporaryDirectory(prefix="fleetlog-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        request = RunRequest(
            run=f"trial-{uuid4().hex[:8]}",
            system="",
            user="",
            workdir=folder,
            env=recorder.environment(agent) | {"FLEETLOG_AGENT": agent},
            scratch=Path(scratch),
            timeout=agent_settings.timeout,
            silence=agent_settings.silence,
            command=agent_settings.command,
            mode=mode,
        )
        runner = RUNNERS[agent_settings.runner]
        environment = RunEnvironmentBuilder(
            caller.instance, caller.settings, agent_settings, runner, recorder.layers(), caller.log, caller.by
        )
        with environment.prepare(request, lambda _: None, CancelToken()) as ready:
            yield ready


def run_tests(caller: Caller, project: str, commit: str) -> str:
    """Run a project's tests on a commit, in the sandbox of the agent that last wrote to it.

    Raises Refused unless they pass.
    """
    caller.must_be_operator("run a project's tests")
    workflows = fold(caller.log, Board()).workflows
    agents = caller.settings.agents
    plan = workflows.plan_of(project)
    members = plan.members.values() if plan else ()
    authors = [member.agent for member in members if member.merged and member.agent in agents]
    agent = authors[-1] if authors else default_agent(caller)
    with scratch_copy(caller, project, commit) as folder, trial_sandbox(caller, agent, agents[agent], folder) as ready:
        found = run_check("test", workflows.project(project).test, Path(project), caller.log, ready, CancelToken())
    if not found:
        raise Refused("No test command was found. Name one: fleetlog plan --test COMMAND")
    if not found.passed:
        output = caller.log.masker.mask(found.output.content)
        ending = excerpt(output, 400, max(len(output) - 300, 0))
        raise Refused(f"`{found.command.content}` fails on {commit[:10]}: {ending}")
    return f"`{found.command.content}` passes on {commit[:10]}."
