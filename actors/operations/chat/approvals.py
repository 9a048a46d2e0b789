"""Asking an owner for approval, and answering."""

import time
from contextlib import nullcontext
from datetime import timedelta

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.changes.pushing import PushStatus, push_approved, push_status, pushing
from fleetlog.actors.operations.fleet.agents import allow_folder
from fleetlog.events.approvals import ApprovalRequested
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.changes.pushes import PushesState
from fleetlog.events.rules.chat import approvals
from fleetlog.events.rules.chat.approvals import ApprovalsState
from fleetlog.events.rules.parsing.ids import normalise_id
from fleetlog.events.text import Text

_MAX_CHARACTERS = 10_000
_POLL_S = 0.2


def request_approval(caller: Caller, text: str) -> str:
    """Ask an owner for approval, and return the request's id."""
    if not text.strip() or len(text) > _MAX_CHARACTERS:
        raise Refused(f"Say what is to be approved, in up to {_MAX_CHARACTERS:,} characters.")
    folds = StateTracker(caller.log)
    request = ApprovalRequested(
        approval="",
        text=Text.of(text),
        agent=caller.principal.agent,
        run=caller.principal.run,
        place=caller.reply_place,
    )
    state = folds.add(ApprovalsState())
    records = folds.decide(lambda: approvals.request(state, request), caller.by)
    assert isinstance(records[0].event, ApprovalRequested)
    return records[0].event.approval


def await_answer(caller: Caller, approval: str, timeout: timedelta, *, deny_on_timeout: bool = True) -> bool | None:
    """Wait for a request's answer, or return None after the timeout.

    Giving up then denies the request, since a later approval would reach nobody.
    """
    folds = StateTracker(caller.log)
    deadline = caller.now() + timeout
    state = folds.add(ApprovalsState())
    if approval not in state.waiting and approval not in state.answers:
        raise Refused(f"There is no request {approval[:40]!r}.")
    while approval in state.waiting and caller.now() < deadline:
        time.sleep(_POLL_S)
        folds.catch_up()
    if not deny_on_timeout:
        return state.answers.get(approval)
    timed_out = folds.decide(
        lambda: approvals.answer(state, approval, False) if approval in state.waiting else [], caller.by
    )
    return None if timed_out else state.answers[approval]


def answer_approval(caller: Caller, approval: str, *, approved: bool, lasting: bool = False) -> None:
    """Approve or deny a request. A lasting approval also allows the agent the folder that it is about."""
    caller.must_be_owner("answer a request for approval")
    folds = StateTracker(caller.log)
    state = folds.add(ApprovalsState())
    if approved and lasting:
        asked = approvals.waiting_request(state, approval)
        if not (asked.folder and asked.agent):
            raise Refused(f"{asked.approval} is not about a folder, so it can be approved only this once.")
        allow_folder(caller, asked.agent, read_string(caller.log, asked.folder))
    folds.decide(lambda: approvals.answer(state, approval, approved), caller.by)


def approve_and_push(caller: Caller, approval: str, *, lasting: bool = False) -> PushStatus | None:
    """Approve a request. If it is for a push, make that in this process, which may have keys that the fleet lacks."""
    name = normalise_id("A", approval)
    is_a_push = name in fold(caller.log, PushesState()).asked
    with pushing(caller.instance) if is_a_push else nullcontext():
        answer_approval(caller, approval, approved=True, lasting=lasting)
        if is_a_push:
            push_approved(caller.log, caller.settings, caller.by)
    return push_status(caller.log, name)
