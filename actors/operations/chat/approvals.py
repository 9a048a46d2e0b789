"""Asking an owner for approval, and answering."""

import time
from datetime import timedelta
from typing import Self

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.agents import allow_folder
from fleetlog.events.approvals import ApprovalRequested
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import Folds, fold
from fleetlog.events.log.protocol import Log, string
from fleetlog.events.rules.chat import approvals
from fleetlog.events.rules.chat.approvals import Approvals
from fleetlog.events.rules.chat.routing import home_of
from fleetlog.events.text import Text

_MOST_CHARACTERS = 10_000
_POLL_S = 0.2


class ApprovalRow(Struct, frozen=True):
    """A request for approval, as a screen lists it."""

    id: str
    agent: str | None
    run: str | None
    text: str
    folder: str | None = None  # that a lasting yes would allow

    @classmethod
    def of(cls, log: Log, asked: ApprovalRequested) -> Self:
        folder = string(log, asked.folder) if asked.folder else None
        return cls(asked.approval, asked.agent, asked.run, string(log, asked.text), folder)


def request_approval(caller: Caller, text: str) -> str:
    if not text.strip() or len(text) > _MOST_CHARACTERS:
        raise Refused(f"Say what is to be approved, in up to {_MOST_CHARACTERS:,} characters.")
    origin = served.origin if (served := caller.served) else None
    place, folds = origin.place if origin else home_of(caller.settings, caller.principal.agent), Folds(caller.log)
    wish = ApprovalRequested(
        approval="", text=Text.of(text), agent=caller.principal.agent, run=caller.principal.run, place=place
    )
    state = folds.add(Approvals())
    records = folds.decide(lambda: approvals.request(state, wish), caller.by)
    assert isinstance(records[0].event, ApprovalRequested)
    return records[0].event.approval


def await_answer(caller: Caller, approval: str, patience: timedelta, *, gives_up: bool = True) -> bool | None:
    """None if nobody answered in time. Giving up then denies it: a later yes would reach nobody."""
    folds, deadline = Folds(caller.log), caller.now() + patience
    state = folds.add(Approvals())
    if approval not in state.waiting and approval not in state.answers:
        raise Refused(f"There is no request {approval[:40]!r}.")
    while approval in state.waiting and caller.now() < deadline:
        time.sleep(_POLL_S)
        folds.catch_up()
    if not gives_up:
        return state.answers.get(approval)
    timed_out = folds.decide(
        lambda: approvals.answer(state, approval, False) if approval in state.waiting else [], caller.by
    )
    return None if timed_out else state.answers[approval]


def answer_approval(caller: Caller, approval: str, *, approved: bool, lasting: bool = False) -> None:
    """A lasting yes also allows the agent the folder that the request is about."""
    caller.must_be_owner("answer a request for approval")
    folds = Folds(caller.log)
    state = folds.add(Approvals())
    if approved and lasting:
        asked = approvals.waiting(state, approval)
        if not (asked.folder and asked.agent):
            raise Refused(f"{asked.approval} is not about a folder, so it can be approved only this once.")
        allow_folder(caller, asked.agent, string(caller.log, asked.folder))
    folds.decide(lambda: approvals.answer(state, approval, approved), caller.by)


def waiting_approvals(caller: Caller) -> list[ApprovalRow]:
    waiting = fold(caller.log, Approvals()).waiting.values()
    mine = (each for each in waiting if caller.principal.agent in (None, each.agent))
    return [ApprovalRow.of(caller.log, each) for each in mine]
