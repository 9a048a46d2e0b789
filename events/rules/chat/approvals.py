"""A request for approval is answered once."""

from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.events.approvals import APPROVALS, ApprovalAnswered, ApprovalRequested
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.rules.parsing.ids import id_named
from fleetlog.events.telegram import PostQueued
from fleetlog.events.text import Text


class Approvals(Struct):
    waiting: dict[str, ApprovalRequested] = field(default_factory=dict)
    answers: dict[str, bool] = field(default_factory=dict)

    streams = (APPROVALS,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case ApprovalRequested():
                self.waiting[event.approval] = event
            case ApprovalAnswered():
                del self.waiting[event.approval]
                self.answers[event.approval] = event.approved


def request(state: Approvals, wish: ApprovalRequested) -> list[Event]:
    """The wish gets its name here."""
    name = f"A-{len(state.waiting) + len(state.answers) + 1}"
    requested, agent, place, text = replace(wish, approval=name), wish.agent, wish.place, wish.text
    if not place:
        return [requested]
    # As plain text, so that no link can hide a part of what is approved.
    heading = Text.of(f"{agent or 'A script'} asks for approval ({name}):\n\n")
    return [requested, PostQueued(place=place, texts=(heading, text), agent=agent, approval=name)]


def waiting(state: Approvals, typed: str) -> ApprovalRequested:
    name = id_named("A", typed)
    if name in state.answers:
        raise Refused(f"{name} was {verdict(state.answers[name])} already.")
    if not (requested := state.waiting.get(name)):
        raise Refused(f"There is no request {typed[:40]!r}. `fleetlog approval list` shows those that wait.")
    return requested


def withdraw(state: Approvals, run: str) -> list[Event]:
    """Deny what a run's tool calls still wait for, since a later yes would reach nobody."""
    held = [name for name, each in state.waiting.items() if each.holds_run and each.run == run]
    return [event for name in held for event in answer(state, name, False)]


def answer(state: Approvals, typed: str, approved: bool) -> list[Event]:
    name = (requested := waiting(state, typed)).approval
    answered = ApprovalAnswered(approval=name, approved=approved)
    if not requested.place:
        return [answered]
    told = Text.of(f"{name} is {verdict(approved)}.")
    return [answered, PostQueued(place=requested.place, texts=(told,), agent=requested.agent)]


def verdict(approved: bool) -> str:
    return "approved" if approved else "denied"
