"""Putting one question about a project to an agent, in a copy that is thrown away."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from fleetlog.actors.instance.workspaces import worktree_in
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.composing import SendOptions, compose_message
from fleetlog.actors.operations.runs.stopping import stop_work
from fleetlog.actors.operations.watch import EventLogWatcher, describe_failure
from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest, read_string
from fleetlog.events.messages import MessageDeferred, MessageFailed, MessageReplied
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.rules.parsing.times import format_local

WORDING: dict[str, str] = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))


@contextmanager
def scratch_copy(fleet: OpenInstance, project: str, commit: str) -> Iterator[Path]:
    """Yield a worktree of a project at a commit, and remove it afterwards."""
    workspace = worktree_in(fleet.instance, project, f"fleetlog/scratch-{uuid4().hex[:8]}", commit)
    try:
        workspace.prepare({})
        yield workspace.folder
    finally:
        workspace.remove(commits=False)


def ask_about_project(caller: Caller, agent: str, project: str, commit: str, question: str) -> str:
    """Ask an agent a question in a scratch copy of a project, and return its answer. The fleet must be up."""
    if fold(caller.log, FleetControlState()).paused:
        raise Refused(f"The fleet is paused, so {agent} cannot be asked. Run `fleetlog resume`.")
    with scratch_copy(caller, project, commit) as folder, EventLogWatcher(caller) as watch:
        options = SendOptions(agent=agent, conversation=folder.name, workdir=folder)
        try:
            message = compose_message(caller, options, question)
            [sent] = caller.log.append(AppendRequest([message], caller.by, caller.cause))
            for last in (seen.event for seen in watch.turn(agent, sent.seq) if isinstance(seen, Record)):
                if isinstance(last, MessageDeferred):  # the scratch copy will not be there after the reset
                    until = format_local(last.until, caller.zone)
                    raise Refused(
                        f"{agent} is at its usage limit until {until}. Try again then, or with another agent."
                    )
        finally:
            stop_work(caller, agent, options.conversation)
    if isinstance(last, MessageFailed):
        raise Refused(describe_failure(caller.log, last))
    assert isinstance(last, MessageReplied)
    return read_string(caller.log, last.text)
