"""The heartbeat: it ticks on every change to the board or the budget, and when time alone may have changed things."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

import structlog

from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.errors import ActorReplaced, Refused
from fleetlog.events.rules.memory.facts import Facts
from fleetlog.events.rules.scheduling import usage_polls, workflow_endings
from fleetlog.events.rules.scheduling.heartbeat import next_change, next_tick, tick
from fleetlog.events.tasks import TaskClaimed, TaskFailed, TaskParked

# The readings at an address, or None if there is no login to ask with. Raises Refused.
ReadUsage = Callable[[str], list[ReadingRecorded] | None]


class Heartbeat:
    def __init__(self, consumer: Consumer, read_usage: ReadUsage) -> None:
        self._consumer = consumer
        self._read_usage = read_usage
        self._scheduler = fold_scheduler_state(consumer.folds)
        self._facts = consumer.folds.add(Facts())
        self._polled: datetime | None = None
        self._has_read = False

    def act(self) -> timedelta | None:
        consumer, scheduler = self._consumer, self._scheduler
        if consumer.control.stopping_since:
            return None
        for workflow in list(scheduler.board.workflows.open.values()):
            consumer.decide(
                partial(workflow_endings.close, scheduler, self._facts, workflow.id, consumer.now()), workflow.seq
            )
        poll_at = self._poll_if_due()
        if poll_at and not self._has_read:
            return timedelta(milliseconds=100)  # what the log knows of the quota may be days old
        for record in consumer.decide(lambda: tick(scheduler, consumer.now())):
            if isinstance(event := record.event, TaskClaimed | TaskFailed | TaskParked):
                structlog.get_logger().info(event.type.replace(".", " "), task=event.task, seq=record.seq)
        now = consumer.now()
        times = (next_tick(scheduler.settings.heartbeat.interval, now), next_change(scheduler, now), poll_at)
        return min(time for time in times if time) - now

    def _poll_if_due(self) -> datetime | None:
        """Returns when the next poll is."""
        settings, now = self._scheduler.settings.budget, self._consumer.now()
        if not settings.poll:
            return None
        if not self._polled or now >= self._polled + settings.poll:
            self._polled = now
            self._consumer.spawn(lambda: self._poll(settings.usage_url))
        return self._polled + settings.poll

    def _poll(self, url: str) -> None:
        consumer, scheduler = self._consumer, self._scheduler
        with suppress(ActorReplaced):
            try:
                if readings := self._read_usage(url):
                    consumer.decide(lambda: usage_polls.polled(scheduler, readings))
            except Refused as refusal:
                problem = str(refusal)
                consumer.decide(lambda: usage_polls.unreadable(scheduler, problem, consumer.now()))
            finally:
                self._has_read = True
