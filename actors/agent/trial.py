"""A project's tests outside any run, in the sandbox of the agent that last wrote to it."""

from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fleetlog.actors.agent.checking import check
from fleetlog.actors.agent.outfit import Outfitter
from fleetlog.actors.agent.runners.protocol import Halt, Request
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.messages import default_agent
from fleetlog.actors.operations.workflows.consulting import scratch_copy
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.board import Board
from fleetlog.events.text import brief


def run_tests(caller: Caller, project: str, commit: str) -> str:
    caller.must_be_operator("run a project's tests")
    workflows, settings, recorder = fold(caller.log, Board()).workflows, caller.settings, caller.recorder
    members = plan.members.values() if (plan := workflows.plan_of(project)) else ()
    authors = [member.agent for member in members if member.merged and member.agent in settings.agents]
    own, halt = settings.agents[agent := authors[-1] if authors else default_agent(caller)], Halt()
    with scratch_copy(caller, project, commit) as folder, TemporaryDirectory(prefix="fleetlog-", dir="/tmp") as scratch:
        request = Request(
            run=f"tests-{uuid4().hex[:8]}",
            system="",
            user="",
            workdir=folder,
            env=recorder.environment(agent) | {"FLEETLOG_AGENT": agent},
            scratch=Path(scratch),
            timeout=own.timeout,
            silence=own.silence,
        )
        outfitter = Outfitter(caller.instance, settings, own, own.runner, recorder.layers(), caller.log, caller.by)
        with outfitter.around(request, lambda _: None, halt) as ready:
            found = check("test", workflows.project(project).test, Path(project), caller.log, ready, halt)
    if not found:
        raise Refused("No test command was found. Name one: fleetlog plan --test COMMAND")
    if not found.passed:
        said = caller.log.masker.mask(found.output.said)
        raise Refused(f"`{found.command.said}` fails on {commit[:10]}: {brief(said, 400, max(len(said) - 300, 0))}")
    return f"`{found.command.said}` passes on {commit[:10]}."
