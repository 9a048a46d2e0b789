"""The fleet's schedule: ticking the heartbeat by hand, pausing, and listing what will run by itself."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.checkups import next_checkup
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.fleet import control
from fleetlog.events.rules.scheduling.heartbeat import next_tick, tick
from fleetlog.events.rules.tasks.ready import ready_at
from fleetlog.events.rules.tasks.repeats import next_time
from fleetlog.events.tasks import BOARD, SCRIPTS

_POLL_S = 0.1


class ScheduleEntry(Struct, frozen=True, kw_only=True):
    """Something that runs by itself, with how often and when next."""

    kind: Literal["heartbeat", "poll", "digest", "checkup", "task", "script"]
    name: str
    every: str | None
    next: datetime | None  # None where it is not known, or never comes unaided
    task: str | None = None
    list: str | None = None


def tick_now(caller: Caller, since: int, *, wait: bool) -> Iterator[Record]:
    """Tick now, and yield the board's events after `since`. With `wait`, go on until no background run is left."""
    caller.must_be_operator("tick the heartbeat")
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    inboxes = [folds.add(Inbox(agent)) for agent in (*caller.settings.agents, SCRIPTS)]
    while True:
        if not caller.instance.is_running():
            raise Refused("The fleet is down. Start it with `fleetlog up`, or run `fleetlog heartbeat --wait`.")
        folds.catch_up()
        while folds.decide(lambda: tick(scheduler, caller.now()), caller.by):
            pass
        position = folds.position
        yield from scan(caller.log, EventFilter(since, position, [BOARD]))
        since = position
        if not wait or not any(inbox.jobs for inbox in inboxes):
            return
        time.sleep(_POLL_S)


def set_paused(caller: Caller, paused: bool) -> bool:
    """Pause or resume the fleet. Returns False if it was so already."""
    caller.must_be_operator("pause or resume the fleet")
    folds = StateTracker(caller.log)
    state = folds.add(control.FleetControlState())
    rule = control.pause if paused else control.resume
    return bool(folds.decide(lambda: rule(state), caller.by))


def is_paused(fleet: OpenInstance) -> bool:
    return StateTracker(fleet.log).add(control.FleetControlState()).paused


def schedule(fleet: OpenInstance) -> list[ScheduleEntry]:
    """List all that will run by itself, the soonest first."""
    settings = fleet.settings
    now = fleet.now()
    board = fold_scheduler_state(StateTracker(fleet.log)).board
    interval = settings.heartbeat.interval
    entries = [
        ScheduleEntry(kind="heartbeat", name="Serve ready tasks", every=str(interval), next=next_tick(interval, now))
    ]
    if settings.budget.poll:
        entries.append(
            ScheduleEntry(kind="poll", name="Read claude's usage", every=str(settings.budget.poll), next=None)
        )
    if any(agent_settings.linear.enabled for agent_settings in settings.agents.values()):
        entries.append(ScheduleEntry(kind="poll", name="Read Linear", every=str(settings.linear.poll), next=None))
    if settings.caldav.url:
        entries.append(ScheduleEntry(kind="poll", name="Sync with CalDAV", every=str(settings.caldav.poll), next=None))
    for repo in settings.github.repos.values():
        steps = ["Watch"]
        if repo.merge:
            steps.append("merge")
        if repo.release:
            steps.append("release")
        name = f"{', '.join(steps)} {repo.repo}"
        entries.append(ScheduleEntry(kind="poll", name=name, every=str(settings.github.poll), next=None))
    if time := settings.telegram.digest:
        following = next_time(f"{time[3:]} {time[:2]} * * *", now, now, fleet.zone)
        entries.append(ScheduleEntry(kind="digest", name="Post the digest", every="daily", next=following))
    entries.append(
        ScheduleEntry(kind="checkup", name="Run doctor", every=str(settings.fleet.checkup), next=next_checkup(fleet))
    )
    entries += [
        ScheduleEntry(
            kind="script" if task.spec.script else "task",
            name=read_string(fleet.log, task.spec.title),
            every=task.spec.repeat,
            next=None if task.parked or task.question or task.waits_for else max(ready_at(task, settings), now),
            task=task.id,
            list=task.spec.list,
        )
        for task in board.tasks.values()
        if not task.issue and (task.due or task.rest_until or task.spec.script)
    ]
    return sorted(entries, key=lambda entry: (entry.next is None, entry.next or now))
