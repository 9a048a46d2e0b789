"""Commands outside any run, in an agent's sandbox: a project's tests, and the checks of `doctor`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fleetlog.actors.agent.environment.run_environment import RunEnvironmentBuilder
from fleetlog.actors.agent.project_checks import ProjectChecks
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.registry import runner_of
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.projects import ProjectOptions, ProjectTestReport
from fleetlog.actors.instance.workspaces import scratch_worktree
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import default_agent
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
        runner = runner_of(agent_settings.runner, agent_settings.command)
        environment = RunEnvironmentBuilder(
            caller.instance, caller.settings, agent_settings, runner, recorder.layers(), caller.log, caller.by
        )
        with environment.prepare(request, lambda _: None, CancelToken()) as ready:
            yield ready


@contextmanager
def _checks_in(caller: Caller, agent: str, project: ProjectOptions, worktree: Worktree) -> Iterator[ProjectChecks]:
    """Fill a worktree that has been made, and yield its checks in an agent's sandbox."""
    worktree.fill({}, project.settings.copy, [path.resolve() for path in caller.instance.protected_paths])
    if (folder := worktree.folder.resolve() / project.subfolder).resolve() != folder:
        raise Refused(f"The work makes {project.subfolder} a link, so it cannot be tested there.")
    with trial_sandbox(caller, agent, caller.settings.agents[agent], folder) as request:
        yield ProjectChecks(caller.instance, project, worktree, caller.log, request, CancelToken())


def test_merge(
    caller: Caller, author: str, project: ProjectOptions, worktree: Worktree, base: str, announce: Callable[[], None]
) -> ProjectTestReport | None:
    """Test a worktree's commit in its author's sandbox, or the default agent's if that one is gone."""
    agent = author if author in caller.settings.agents else default_agent(caller)
    with _checks_in(caller, agent, project, worktree) as checks:
        if checks.command("test"):
            announce()
        return checks.judge(base)


def run_tests(caller: Caller, project: str, commit: str) -> str:
    """Run a project's tests on a commit, in the sandbox of the agent that last wrote to it.

    Raises Refused unless they pass.
    """
    caller.must_be_operator("run a project's tests")
    board = fold(caller.log, Board())
    agents = caller.settings.agents
    plan = board.workflows.plan_of(project)
    members = plan.members.values() if plan else ()
    authors = [member.agent for member in members if member.merged and member.agent in agents]
    agent = authors[-1] if authors else default_agent(caller)
    options = ProjectOptions.of(caller.instance, caller.settings, board, Path(project))
    with scratch_worktree(caller.instance, Path(project), commit, f"scratch-{uuid4().hex[:8]}") as worktree:
        worktree.prepare({})
        with _checks_in(caller, agent, options, worktree) as checks:
            checks.set_up()
            found = checks.run("test")
    if not found:
        raise Refused("No test command was found. Name one: fleetlog plan --test COMMAND")
    if not found.passed:
        output = caller.log.masker.mask(found.output.content)
        ending = excerpt(output, 400, max(len(output) - 300, 0))
        raise Refused(f"`{found.command.content}` fails on {commit[:10]}: {ending}")
    return f"`{found.command.content}` passes on {commit[:10]}."
