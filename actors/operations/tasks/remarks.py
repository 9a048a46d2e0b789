"""Speaking to a task, and answering its question."""

from typing import Literal

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import EventLog, read_string
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.scheduling.heartbeat import awaits_run
from fleetlog.events.rules.tasks import remarks
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runners import traits_of
from fleetlog.events.text import Text

Delivery = Literal["next_step", "after_this_run", "next_run", "with_its_plan"]
_SENTENCES: dict[Delivery, str] = {
    "next_step": "{task} is running, and hears it at its next step.",
    "after_this_run": "{task} is on a runner that cannot be steered, so it is queued. Another run follows with it.",
    "next_run": "{task} is told that in its next run.",
    "with_its_plan": "{task} is told that in its next run, which waits for `fleetlog run`.",
}


class ToldTask(Struct, frozen=True):
    """A remark that was recorded, and when its task will hear it."""

    task: str
    seq: int
    delivery: Delivery

    @property
    def sentence(self) -> str:
        return _SENTENCES[self.delivery].format(task=self.task)


class OpenQuestion(Struct, frozen=True):
    """A question that a task waits to have answered."""

    task: str
    agent: str
    text: str


class RemarkRow(Struct, frozen=True):
    """What was said to a task, with its texts in place."""

    seq: int
    by: str
    text: str
    question: str | None  # that it answers
    heard_by: str | None  # the first run; None while it waits


def open_questions(log: EventLog, board: Board) -> list[OpenQuestion]:
    asked = filter(None, (task.question for task in board.tasks.values()))
    return [OpenQuestion(each.task, each.agent, read_string(log, each.question)) for each in asked]


def remarks_to(fleet: OpenInstance, name: str) -> list[RemarkRow]:
    """Return what a task has been told since it was last completed."""
    log = fleet.log
    task = fold(log, Board()).tasks.get(name)
    return [
        RemarkRow(
            each.seq,
            each.by,
            read_string(log, each.text),
            read_string(log, each.question) if each.question else None,
            each.heard_by,
        )
        for each in (task.remarks if task else ())
    ]


def tell_task(caller: Caller, typed: str, text: str, *, answers: bool = False, key: str | None = None) -> ToldTask:
    """Say something to a task or, with `answers`, answer its question. A repeat of a `key` stores nothing."""
    body = Text.of(text)
    if not text.strip() or body.size > MAX_MESSAGE_BYTES:
        raise Refused("Say what the task should know, in up to 1 MiB.")
    folds = StateTracker(caller.log)
    board = folds.add(Board())

    def rule() -> list[Event]:
        events = remarks.tell(board, typed, body, answers=answers)
        _must_be_allowed(caller, board.task(typed))
        return events

    [record] = folds.decide(rule, caller.by, caller.cause, key)
    name = board.task_id(typed)
    return ToldTask(name, record.seq, _delivery(caller, board, name))


def _must_be_allowed(caller: Caller, task: Task) -> None:
    """Let an agent speak only to its own tasks, and only to pass on what a person has just said to it."""
    if not (agent := caller.principal.agent):
        return
    holder = task.claim or task.question
    if agent != (holder.agent if holder else task.spec.list):
        raise Refused(f"{task.id} is not yours. Ask its agent with message_agent.")
    if not caller.answers_a_person:
        raise Refused("Only what a person says in a conversation can be passed on to a task.")


def _delivery(caller: Caller, board: Board, name: str) -> Delivery:
    task = board.tasks.get(name)
    claim = task.live_claim(caller.now()) if task else None
    runs = fold(caller.log, Inbox(claim.agent)).sessions.open.values() if claim else ()
    started = next((run.started for run in runs if claim and run.started.task == claim.task), None)
    if not started:
        return "with_its_plan" if task and awaits_run(board, task) else "next_run"
    return "next_step" if traits_of(started.runner).has_sessions else "after_this_run"
