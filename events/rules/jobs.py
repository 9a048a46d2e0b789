"""What the end of a run means for the task that it served."""

from datetime import datetime

from msgspec import Struct

from fleetlog.events.event import Event
from fleetlog.events.rules.claims import holds
from fleetlog.events.rules.endings import REST, Ending
from fleetlog.events.rules.limits import PARKING
from fleetlog.events.rules.signals import Word
from fleetlog.events.rules.situation import Situation
from fleetlog.events.runs import RunFinished
from fleetlog.events.tasks import JobAssigned
from fleetlog.events.text import Text

_NO_SIGNAL = "The run ended with no control word, such as TASK_DONE. If the task needs none, set --no-signal on it."


class Said(Struct, frozen=True):
    """A control word, as read from the reply."""

    word: Word
    reason: Text
    until: datetime | None = None  # of TASK_DEFER_UNTIL, if that named a time


def settle(
    situation: Situation, job: JobAssigned, finished: RunFinished, said: Said | None, now: datetime
) -> list[Event]:
    task = situation.board.tasks.get(job.task)
    if not task or not holds(task, job.claim, now):
        return []
    ending, outcome = situation.ending(task, job.agent, now, finished.usage), finished.outcome
    if outcome == "ok":
        return _as_said(ending, said, finished.reply)
    if outcome == "stopped":
        return ending.defer(now + REST, stalled=False)
    if outcome == "interrupted":
        return ending.release(outcome, stalled=not finished.drained)
    if outcome in PARKING:
        # The backend is parked in the same append, so the next tick takes a fallback or waits.
        return ending.release(outcome)
    own = situation.settings.agents.get(job.agent)
    if outcome != "capped" and own and job.link + 1 < len(own.chain):
        return ending.release(outcome, link=job.link + 1)
    return ending.fail(finished.error or Text.of(outcome))


def _as_said(ending: Ending, said: Said | None, reply: Text | None) -> list[Event]:
    match said:
        case None if ending.task.spec.expects_signal:
            return ending.fail(Text.of(_NO_SIGNAL))
        case None | Said(word="TASK_DONE"):
            return ending.complete(reply)
        case Said(word="TASK_SKIP"):
            return ending.skip()
        case Said(word="TASK_DEFER_UNTIL", until=datetime() as until) if until > ending.now:
            return ending.defer(until, stalled=True)
        case Said(word="TASK_DEFER_UNTIL"):
            return ending.fail(Text.of("TASK_DEFER_UNTIL named no time in the future."))
        case _:
            return ending.fail(said.reason)
