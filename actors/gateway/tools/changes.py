"""Tracing a line to the run that wrote it, and asking for a push."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from fleetlog.actors.gateway.tools.team import Wait
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes import blaming, pushing
from fleetlog.actors.operations.changes.blaming import FileBlame
from fleetlog.actors.operations.changes.pushing import PushOptions, PushStatus
from fleetlog.actors.operations.endpoints import ToolOrRouteTable
from fleetlog.events.errors import NotFound
from fleetlog.events.rules.parsing.ids import normalise_id

TOOLS = ToolOrRouteTable()


@TOOLS.reading
def blame(caller: Caller, file: Annotated[str, Meta(description="FILE, FILE:LINE or FILE:FIRST-LAST.")]) -> FileBlame:
    """Why a line is there: the run that wrote it, its agent and model, what was asked, the review, and the cost."""
    return blaming.blame(caller, file, caller.principal.cwd)


@TOOLS.writing
def request_push(
    caller: Caller,
    branch: Annotated[str, Meta(description="On the remote. By default, the one that you are on.")] | None = None,
    commit: Annotated[str, Meta(description="By default, HEAD.")] | None = None,
    remote: str | None = None,
    pull_request_title: Annotated[str, Meta(description="Give it to open a pull request on GitHub.")] | None = None,
    pull_request_body: str = "",
    pull_request_base: str | None = None,
    wait_seconds: Wait = 50,
) -> PushStatus:
    """Have a commit pushed with the operator's credentials, once an owner approves. Use it in place of `git push`."""
    options = PushOptions(
        branch=branch,
        commit=commit,
        remote=remote,
        title=pull_request_title,
        body=pull_request_body,
        base=pull_request_base,
    )
    return _status(caller, pushing.request_push(caller, options), wait_seconds)


@TOOLS.reading
def push_status(caller: Caller, id: str, wait_seconds: Wait = 50) -> PushStatus:
    """Whether a push that was asked for is pending, denied, pushed or has failed."""
    return _status(caller, normalise_id("A", id), wait_seconds)


def _status(caller: Caller, approval: str, wait_s: int) -> PushStatus:
    if not (status := pushing.push_status(caller.log, approval, timedelta(seconds=wait_s))):
        raise NotFound(f"{approval[:40]!r} is no request to push. request_push gives the id.")
    return status
