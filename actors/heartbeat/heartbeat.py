"""The heartbeat: it ticks on every change to the board or the budget, and when time alone may have changed things."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

import structlog

from fleetlog.actors.heartbeat.chores import GitChores
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.errors import Refused, StaleActorError
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.memory.facts import FactsState
from fleetlog.events.rules.scheduling import usage_polls, workflow_endings
from fleetlog.events.rules.scheduling.heartbeat import next_change, next_tick, tick
from fleetlog.events.tasks import TaskClaimed, TaskFailed, TaskParked

# Fetches an account's quota readings, or returns None if there is no login to ask with. Raises Refused.
ReadUsage = Callable[[ModelAccount], list[QuotaReadingRecorded] | None]


class TaskSchedulerActor:
    """The actor that assigns tasks, closes finished workflows, polls the quota, and has the git chores done."""

    def __init__(self, instance: Instance, consumer: EventConsumer, read_usage: ReadUsage) -> None:
        self._consumer = consumer
        self._read_usage = read_usage
        self._scheduler = fold_scheduler_state(consumer.folds)
        self._facts = consumer.folds.add(FactsState())
        self._chores = GitChores(instance, consumer, self._scheduler.board)
        self._polled_at: datetime | None = None
        self._polling: set[ModelAccount] = set()
        self._has_read = False

    def act(self) -> timedelta | None:
        """Do what is due, and return how long to wait, or None when the fleet stops."""
        consumer = self._consumer
        scheduler = self._scheduler
        if consumer.control.stopping_since:
            return None
        for workflow in list(scheduler.board.workflows.open.values()):
            close = partial(workflow_endings.close, scheduler, self._facts, workflow.id, consumer.now())
            consumer.decide(close, workflow.seq)
        chores_at = self._chores.start_due()
        poll_at = self._poll_if_due()
        if poll_at and not self._has_read:
            return timedelta(milliseconds=100)  # wait for the first poll, since the log's readings may be days old
        for record in consumer.decide(lambda: tick(scheduler, consumer.now())):
            if isinstance(event := record.event, TaskClaimed | TaskFailed | TaskParked):
                structlog.get_logger().info(event.type.replace(".", " "), task=event.task, seq=record.seq)
        now = consumer.now()
        times = (next_tick(scheduler.settings.heartbeat.interval, now), next_change(scheduler, now), poll_at, chores_at)
        return min(time for time in times if time) - now

    def _poll_if_due(self) -> datetime | None:
        """Start a poll of the quota if one is due, and return the time of the next, or None if polling is off."""
        settings = self._scheduler.settings.budget
        now = self._consumer.now()
        if not settings.poll:
            return None
        if not self._polled_at or now >= self._polled_at + settings.poll:
            self._polled_at = now
            due = [each for each in usage_polls.polled_accounts(self._scheduler.settings) if each not in self._polling]
            self._polling.update(due)
            for account in due:
                self._consumer.spawn(partial(self._poll, account))
        return self._polled_at + settings.poll

    def _poll(self, account: ModelAccount) -> None:
        consumer = self._consumer
        scheduler = self._scheduler
        with suppress(StaleActorError):
            try:
                if readings := self._read_usage(account):
                    consumer.decide(lambda: usage_polls.record_poll(scheduler, account, readings, consumer.now()))
            except Refused as refusal:
                problem = str(refusal)
                consumer.decide(lambda: usage_polls.record_failed_poll(scheduler, account, problem, consumer.now()))
            finally:
                self._polling.discard(account)
                self._has_read = self._has_read or not self._polling
