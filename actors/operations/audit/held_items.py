"""What a restore holds back: messages with no answer, and posts and writes that had not been sent."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.control import RestoreHoldEnded
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.linear import IssueWriteEnded
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import read_strings
from fleetlog.events.messages import MessageFailed
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.telegram import TelegramPostPartSent
from fleetlog.events.text import Text

Kind = Literal["message", "telegram", "linear"]


class PendingMessageOrWrite(Struct, frozen=True):
    """An unanswered message, an unsent Telegram post, or a pending write to Linear."""

    seq: int
    kind: Kind
    to: str
    texts: Sequence[Text]
    drop_event: Event  # closes it without sending it


class RestoreHeldItem(Struct, frozen=True):
    """A held item in a list, with its text."""

    seq: int
    kind: Kind
    to: str
    text: str


def open_items(folds: StateTracker) -> list[PendingMessageOrWrite]:
    """Return all that is unanswered or unsent, oldest first."""
    reason = Text.of("Dropped after a restore.")
    items = [
        PendingMessageOrWrite(
            seq,
            "message",
            agent,
            [turn.message.text],
            MessageFailed(agent=agent, reply_to=seq, outcome="stopped", reason=reason),
        )
        for agent in folds.add(SettingsState()).ever
        for seq, turn in folds.add(Inbox(agent)).turns.items()
    ]
    items += [
        PendingMessageOrWrite(
            seq,
            "telegram",
            str(post.queued.place.chat),
            post.queued.texts,
            TelegramPostPartSent(post=seq, part=post.part, message=None, last=True),
        )
        for seq, post in folds.add(Outbox()).posts.items()
    ]
    for task, issue in folds.add(Board()).issues:
        for write in issue.pending:
            texts = write.queued.texts or [Text.of(f"{write.queued.kind} {write.queued.target or ''}")]
            drop_event = IssueWriteEnded(task=task.id, write=write.seq, overtaken=True)
            items.append(PendingMessageOrWrite(write.seq, "linear", task.id, texts, drop_event))
    return sorted(items, key=lambda item: item.seq)


def held_items(fleet: OpenInstance) -> list[RestoreHeldItem]:
    folds = StateTracker(fleet.log)
    held = folds.add(FleetControlState()).held
    return [
        RestoreHeldItem(i.seq, i.kind, i.to, "".join(read_strings(fleet.log, i.texts)))
        for i in open_items(folds)
        if i.seq in held
    ]


def end_hold(caller: Caller, seqs: Sequence[int], *, drop: bool) -> int:
    """Release or drop the held items with these seqs, or all if none is given. Returns how many."""
    caller.must_be_operator("release or drop what is held")
    folds = StateTracker(caller.log)
    control = folds.add(FleetControlState())
    chosen = list[PendingMessageOrWrite]()

    def rule() -> list[Event]:
        held = {item.seq: item for item in open_items(folds) if item.seq in control.held}
        if unknown := set(seqs) - held.keys():
            raise Refused(f"Event {min(unknown)} is not held. `fleetlog held` lists what is.")
        chosen[:] = [item for item in held.values() if not seqs or item.seq in seqs]
        ended = [RestoreHoldEnded(seqs=tuple(item.seq for item in chosen))] if chosen else []
        return [*ended, *(item.drop_event for item in chosen if drop)]

    folds.decide(rule, caller.by)
    return len(chosen)
