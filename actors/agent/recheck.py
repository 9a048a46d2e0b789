"""`replay --check`: today's rules decide a recorded run again, from the log as it then was."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import fields

from fleetlog.actors.agent.control_words import words_in
from fleetlog.actors.agent.run_plan import RunPlanner
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.replay.causes import beside
from fleetlog.actors.operations.runs.receipts import Receipt
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.budget import ReadingRecorded, RunReserved, VerdictRecorded
from fleetlog.events.event import Event
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import record_at, string, strings
from fleetlog.events.rules.budget.caps import CapReached
from fleetlog.events.rules.chat import turns
from fleetlog.events.rules.chat.inbox import Inbox, Job, Turn
from fleetlog.events.rules.fleet.configuration import PromptFiles
from fleetlog.events.rules.scheduling import jobs, spending, workflow_endings
from fleetlog.events.rules.scheduling.heartbeat import tick
from fleetlog.events.runs import CheckedOut, Prompt, RunStep
from fleetlog.events.tasks import ClaimRenewed, JobAssigned
from fleetlog.events.workflows import WorkDelivered

# A decision is a moment older than its append, and a prompt names the minute.
_BEFORE_ITS_APPEND = timedelta(seconds=30)
_DECIDED = ("task.", "linear.", "message.replied", "message.failed")
_GIST = ("task", "agent", "claim", "link", "allowed", "tier", "kind", "target", "outcome", "stalled", "usd", "tokens")


class RecheckedDecision(Struct, frozen=True):
    name: str
    recorded: str | None = None  # with `today`, the first line that differs
    today: str | None = None
    skipped: str | None = None

    @property
    def differs(self) -> bool:
        return self.recorded != self.today


def recheck(fleet: OpenInstance, found: Receipt) -> list[RecheckedDecision]:
    served = [_claim(fleet, found)] if isinstance(found.trigger.event, JobAssigned) else []
    return [*served, *_start(fleet, found), _end(fleet, found)]


def _claim(fleet: OpenInstance, found: Receipt) -> RecheckedDecision:
    first = found.trigger.seq - 1
    while (
        (before := record_at(fleet.log, first - 1))
        and isinstance(before.event, VerdictRecorded)
        and before.time == found.trigger.time
    ):
        first -= 1
    kinds = ("budget.verdict", "task.claimed", "job.assigned")
    recorded = [r.event for r in beside(fleet.log, found.trigger) if first <= r.seq <= found.trigger.seq]
    today = tick(fold_scheduler_state(Folds(fleet.log, first - 1)), found.trigger.time)
    return _compared("verdict and claim", _gists(recorded), _gists([e for e in today if e.type in kinds]))


def _start(fleet: OpenInstance, found: Receipt) -> Iterator[RecheckedDecision]:
    folds, started, now = Folds(fleet.log, found.start.seq - 1), found.started, found.start.time
    scheduler, inbox = fold_scheduler_state(folds), folds.add(Inbox(started.agent))
    if not (work := _work(inbox, started.trigger)):
        yield RecheckedDecision("start", "it starts", "its work is not open")
        return
    task = scheduler.board.tasks.get(started.task or "")
    allowed = scheduler.allowance(started.agent, task, now)
    if isinstance(work, Turn):
        may_start = turns.may_start(inbox, scheduler.control, work)
    else:
        may_start = not jobs.turn_down(scheduler, work, now)
    if isinstance(allowed, CapReached) or not may_start:
        yield RecheckedDecision("start", "it starts", allowed.reason if isinstance(allowed, CapReached) else "it waits")
        return
    planner = RunPlanner(scheduler, folds.add(PromptFiles()), inbox)
    backend = planner.backend(work)
    reserved = [
        r.event for r in beside(fleet.log, found.start) if isinstance(r.event, RunReserved) and r.cause == work.seq
    ]
    reserving = [event for event in spending.reserve(scheduler, started, allowed) if isinstance(event, RunReserved)]
    yield _compared(
        "start",
        [f"on {started.runner} {started.model or ''}", *_gists(reserved[:1])],
        [f"on {backend.runner} {backend.model or ''}", *_gists(reserving)],
    )
    branch = next((step.event.branch for step in found.steps if isinstance(step.event, CheckedOut)), None)

    def prompt_at(time: datetime) -> RecheckedDecision:
        return _compared(
            "prompt",
            _lines(fleet, started.prompt),
            _lines(fleet, planner.prompt(work, time, branch, started.guide)[0]),
        )

    exact = prompt_at(now)
    yield earlier if exact.differs and not (earlier := prompt_at(now - _BEFORE_ITS_APPEND)).differs else exact


def _end(fleet: OpenInstance, found: Receipt) -> RecheckedDecision:
    if not (found.end and (finished := found.finished)):
        return RecheckedDecision("ending", skipped="the run is open")
    if finished.reply and fleet.log.bodies([finished.reply])[0] is None:
        return RecheckedDecision("ending", skipped="its reply was erased")
    with_it = (r for r in beside(fleet.log, found.end) if r.cause == found.start.seq)
    commit = [r for r in with_it if not isinstance(r.event, RunStep | ReadingRecorded | ClaimRenewed)]
    recorded = _gists([record.event for record in commit if record.event.type.startswith(_DECIDED)])
    folds, now = Folds(fleet.log, commit[0].seq - 1), found.end.time
    scheduler, inbox = fold_scheduler_state(folds), folds.add(Inbox(finished.agent))
    orphans = workflow_endings.orphans(scheduler, finished)
    if not isinstance(work := _work(inbox, found.started.trigger), Job):
        choices = [[*turns.finish(inbox, finished, scheduler.settings.agents.get(finished.agent)), *orphans]]
    else:
        task, reply = (
            scheduler.board.tasks.get(work.assigned.task),
            string(fleet.log, finished.reply) if finished.reply else "",
        )
        words = words_in(
            reply, work.assigned.task, task.issue.details.identifier if task and task.issue else None, now, fleet.zone
        )
        delivered = next((step.event for step in found.steps if isinstance(step.event, WorkDelivered)), None)
        # Whether it made a commit is a fact from outside, and either is taken.
        choices = [
            [
                *jobs.settle(scheduler, work.assigned, finished, words, now, progressed=made, delivered=delivered),
                *orphans,
            ]
            for made in (False, True)
        ]
    checks = [
        _compared("ending", recorded, _gists([e for e in each if e.type.startswith(_DECIDED)])) for each in choices
    ]
    return min(checks, key=lambda check: check.differs)


def _work(inbox: Inbox, seq: int) -> Turn | Job | None:
    return inbox.turns.get(seq) or inbox.jobs.get(seq)


def _lines(fleet: OpenInstance, prompt: Prompt) -> list[str]:
    parts = map(fleet.log.masker.mask, strings(fleet.log, (*prompt.system, *prompt.user)))
    return [f"line {number}: {line}" for number, line in enumerate("".join(parts).split("\n"), 1)]


def _gists(events: Sequence[Event]) -> list[str]:
    def gist(event: Event) -> str:
        values = {each.encode_name: getattr(event, each.name) for each in fields(event)}
        return " ".join([event.type, *(f"{name}={values[name]}" for name in _GIST if name in values)])

    return list(map(gist, events))


def _compared(name: str, recorded: list[str], today: list[str]) -> RecheckedDecision:
    pairs = zip_longest(recorded, today, fillvalue="nothing more")
    return next((RecheckedDecision(name, then, now) for then, now in pairs if then != now), RecheckedDecision(name))
