"""A run's receipt, from the log alone."""

import re
from typing import cast

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.log_reading import record_as_dict, record_in_brief
from fleetlog.actors.operations.views import query_views
from fleetlog.events.budget import BUDGET
from fleetlog.events.errors import NotFound, Refused
from fleetlog.events.event import AgentEvent, Event, Record, run_stream
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import EventFilter, EventLog, read_string, read_strings, record_at, scan
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import (
    RunDiffRecorded,
    RunFinished,
    RunResumed,
    RunStarted,
    Usage,
    UsageReported,
    WorktreeCheckedOut,
    run_id,
)
from fleetlog.events.text import Text, first_few
from fleetlog.projections.runs import RunsQuery

_NEAR = 2000
_RUN = re.compile(r"r?(\d{1,15})(?:-(\d{1,6}))?")
_TASK = re.compile(r"([A-Z][A-Z0-9]{0,19})-([1-9][0-9]{0,8})")


class RunReceipt(Struct, frozen=True):
    """All that the log has of one run: its trigger, its start, its steps and its end."""

    trigger: Record
    start: Record
    started: RunStarted
    steps: list[Record]  # with the quota readings that the run reported
    end: Record | None
    finished: RunFinished | None

    @property
    def model(self) -> str | None:
        return (self.finished and self.finished.model) or self.started.model

    @property
    def outcome(self) -> str:
        return self.finished.outcome if self.finished else "running"

    @property
    def seconds(self) -> float | None:
        return (self.end.time - self.start.time).total_seconds() if self.end else None

    @property
    def worktree(self) -> WorktreeCheckedOut | None:
        """The worktree that the run was given, or None if it worked in place."""
        return next((step.event for step in self.steps if isinstance(step.event, WorktreeCheckedOut)), None)

    @property
    def recorded_diff(self) -> RunDiffRecorded | None:
        """What the run changed, or None if it changed no file or that was not recorded."""
        return next((step.event for step in self.steps if isinstance(step.event, RunDiffRecorded)), None)


def receipt(caller: Caller, typed: str | None) -> RunReceipt:
    """Read the receipt of the run named or, with no name, of the last one."""
    log = caller.log
    name = (typed or _last_run(log)).strip().lower()
    found = _RUN.fullmatch(name)
    if not found:
        _must_not_be_a_task(caller, name)
    trigger = record_at(log, int(found[1])) if found else None
    start = end = None
    if found and trigger and isinstance(trigger.event, AgentEvent):
        if getattr(trigger.event, "private", False) and not caller.is_agent_of(trigger):
            caller.must_read_all_private()
        start, end = _start_and_end(log, trigger, run_id(trigger.seq, int(found[2] or 1)))
    if not (trigger and start and isinstance(start.event, RunStarted)):
        runs = runs_near(log, int(found[1]) if found else log.head_seq())
        near = f" Near it are {', '.join(runs)}." if runs else ""
        raise NotFound(f"There is no run {name[:40]!r}.{near} `fleetlog runs` lists them.")
    stream = run_stream(start.event.run)
    during = scan(log, EventFilter(start.seq, end.seq if end else None, [stream, BUDGET]))
    steps = [r for r in during if r.stream == stream or (r.cause == start.seq and r.event.type == "budget.reading")]
    finished = end.event if end and isinstance(end.event, RunFinished) else None
    return RunReceipt(trigger, start, start.event, steps, end, finished)


def _must_not_be_a_task(caller: Caller, typed: str) -> None:
    """Refuse the id of a task or an issue, and name its runs."""
    task = typed.upper()
    if not (found := _TASK.fullmatch(task)):
        return
    if runs := query_views(caller, RunsQuery(task=task, before=caller.log.head_seq() + 1)):
        names = first_few([run.id for run in runs])
        raise NotFound(f"{task} is a task, not a run. Name one of its runs (the newest is first): {names}.")
    if found[1] == "T" and int(found[2]) <= fold(caller.log, Board()).added:
        raise NotFound(f"{task} is a task, not a run, and it has had no runs. `fleetlog runs` lists all runs.")


def runs_near(log: SqliteEventLog, seq: int) -> list[str]:
    """Return the three runs whose triggers are nearest to a seq."""
    seq = min(seq, log.head_seq())
    around = scan(log, EventFilter(max(seq - _NEAR, 0), seq + _NEAR, types=["run.started"]))
    starts = sorted(
        (r.event for r in around if isinstance(r.event, RunStarted)), key=lambda run: abs(run.trigger - seq)
    )
    return [started.run for started in starts[:3]]


def commit_of(found: RunReceipt) -> str | None:
    return worktree.commit if (worktree := found.worktree) else found.started.commit


def diff_of(log: EventLog, found: RunReceipt) -> str:
    return read_string(log, recorded.diff) if (recorded := found.recorded_diff) else ""


def usage_of(found: RunReceipt) -> Usage:
    """Return a run's final usage or, while it runs, the last that it reported."""
    so_far = (step.event.usage for step in reversed(found.steps) if isinstance(step.event, UsageReported))
    return found.finished.usage if found.finished else next(so_far, Usage())


def receipt_as_dict(log: EventLog, found: RunReceipt) -> dict[str, object]:
    """Return a receipt as scripts read it, with its texts in place."""
    started = found.started
    finished = found.finished
    prompt = found.started.prompt
    return {
        "id": started.run,
        **{name: getattr(started, name) for name in ("agent", "task", "runner", "release", "workdir", "commit")},
        "model": found.model,
        "started": found.start.time,
        "finished": found.end.time if found.end else None,
        "outcome": found.outcome,
        "trigger": record_as_dict(log, found.trigger),
        "prompt": {
            "system": "".join(read_strings(log, prompt.system)),
            "user": "".join(read_strings(log, prompt.user)),
        },
        "trimmed": started.trimmed,
        "steps": [record_in_brief(log, step) for step in found.steps],
        "reply": read_string(log, finished.reply) if finished and finished.reply else None,
        "error": read_string(log, finished.error) if finished and finished.error else None,
        "usage": usage_of(found),
        "cost_usd": usage_of(found).cost_usd,
    }


def _start_and_end(log: EventLog, trigger: Record, run: str) -> tuple[Record | None, Record | None]:
    start = None
    starts_and_ends = EventFilter(trigger.seq, None, [trigger.stream], ["run.started", "run.finished"], limit=50)
    for record in scan(log, starts_and_ends):
        if isinstance(record.event, RunStarted) and record.event.run == run:
            start = record
        elif isinstance(record.event, RunFinished) and record.event.run == run:
            return start, record
    return start, None


def _last_run(log: SqliteEventLog) -> str:
    until = log.head_seq()
    while until > 0:
        after = max(until - 1000, 0)
        for record in reversed(log.read(EventFilter(after, until, types=["run.started"])).records):
            if isinstance(record.event, RunStarted):
                return record.event.run
        until = after
    raise Refused('Nothing has run yet. Try `fleetlog chat "Hello"`.')


def _usage_reports(log: EventLog, run: str) -> list[UsageReported]:
    steps = (record.event for record in scan(log, EventFilter(streams=[run_stream(run)], types=["run.usage"])))
    return [step for step in steps if isinstance(step, UsageReported)]


def usage_so_far(log: EventLog, run: str) -> Usage:
    return _latest_usage(_usage_reports(log, run))


def _latest_usage(reports: list[UsageReported]) -> Usage:
    return reports[-1].usage if reports else Usage()


def end_of_cut_off_run(log: EventLog, agent: str, run: str, reason: str) -> RunFinished:
    """Return the end of a run whose runner never gave one, with the usage and the model that its steps reported."""
    reports = _usage_reports(log, run)
    return RunFinished(
        agent=agent,
        run=run,
        outcome="interrupted",
        usage=_latest_usage(reports),
        model=next((each.request.model for each in reports if each.request and each.request.model), None),
        error=Text.of(reason),
    )


def steps_of_all_attempts(log: EventLog, run: str, until: int | None = None) -> list[Event]:
    """Return a run's steps, after those of the earlier attempts that it resumed."""
    steps = list[Event]()
    name = cast(str | None, run)
    while name:
        attempt = [record.event for record in scan(log, EventFilter(0, until, [run_stream(name)]))]
        steps = attempt + steps
        name = next((step.earlier for step in attempt[:1] if isinstance(step, RunResumed)), None)
    return steps
