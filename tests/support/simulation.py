"""The real heartbeat and agents on a real log, with a seeded clock in place of Ray and a model that is only a meter."""

import heapq
from datetime import timedelta
from itertools import count
from random import Random

from fleetlog.actors.agent.agent import Agent
from fleetlog.actors.agent.runners.protocol import RunResult
from fleetlog.actors.heartbeat.heartbeat import TaskSchedulerActor
from fleetlog.actors.instance.recorder import ConfigChangeRecorder
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.actors.runtime.run_inputs import begin_run
from fleetlog.events.budget import WINDOW_LENGTHS, QuotaReadingRecorded
from fleetlog.events.event import agent_stream
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.tasks import editing
from fleetlog.events.runs import Usage

# What one run uses of each window, on average, in percent.
USE = {"seven_day": 0.05, "five_hour": 0.7}


class Simulation:
    """The heartbeat and its agents, run on a simulated clock."""

    def __init__(self, instance, start, seed):
        self.start = self.now = start
        self.random = Random(seed)
        instance.data.mkdir(exist_ok=True)
        self.log = SqliteEventLog(instance.log_file, clock=lambda: self.now)
        self.log.database.connection.pragma("synchronous", "off")  # nothing crashes here
        self.caller = Caller(instance, self.log, ConfigChangeRecorder(instance, self.log, {}, "operator"))
        self.caller.refresh_settings()
        self.calls = []  # the time and task of each call of the model
        self._agenda, self._order, self._used = [], count(), {}
        self._folds = StateTracker(self.log)
        self.scheduler = fold_scheduler_state(self._folds)
        self._actors, self._heard = [], 0
        for name in self.caller.settings.agents:
            consumer = self._consumer(agent_stream(name))
            self._actors.append((consumer, Agent(name, instance, consumer, self, {"claude": self._model}).act))
        consumer = self._consumer("heartbeat")
        self._actors.append((consumer, TaskSchedulerActor(instance, consumer, lambda url: None).act))

    def _consumer(self, name):
        def spawn(run):
            self.at(self.now + timedelta(minutes=self.random.uniform(1, 12)), run)

        return EventConsumer(name, self.log, lambda: self.now, spawn)

    def begin_run(self, agent, append):
        return begin_run(self.caller.instance, self.log, self.caller.recorder, agent, append)

    def relay(self, delta, ordinal):
        pass

    def _model(self, request, report, cancel):
        self.calls.append((self.now, task := request.env["FLEETLOG_TASK"]))
        size = self.random.uniform(0.2, 1.8)
        for window, length in WINDOW_LENGTHS.items():
            reset = self.start + length * ((self.now - self.start) // length + 1)
            used = self._used[window, reset] = self._used.get((window, reset), 0) + USE[window] * size
            report(QuotaReadingRecorded(backend="claude", window=window, utilization=used, resets_at=reset))
        [word] = self.random.choices(["TASK_DONE", "TASK_FAIL", "TASK_SKIP", "Well"], [94, 2, 2, 2])
        usage = Usage(input_tokens=int(40_000 * size), output_tokens=int(2000 * size), cost_usd=0.2 * size)
        return RunResult(outcome="ok", reply=f"{word} {task}", usage=usage)

    def at(self, time, action):
        heapq.heappush(self._agenda, (time, next(self._order), action))

    def add_task(self, spec):
        self._folds.catch_up()
        self._folds.decide(lambda: editing.add(self.scheduler.board, spec, self.now, self.caller.zone), "operator")

    def run_until(self, end):
        while self.now < end:
            while self._agenda and self._agenda[0][0] <= self.now:
                heapq.heappop(self._agenda)[2]()
            while True:
                grown = set(self.log.streams_between(self._heard, head := self.log.head_seq()))
                self._heard = head
                for consumer, act in self._actors:
                    # With no cap to wait for, an agent has nothing new to do until its own stream grows.
                    if consumer.name == "heartbeat" or consumer.name in grown:
                        consumer.folds.catch_up()
                        patience = consumer.step(act)
                if head == self.log.head_seq():
                    break
            # The last to act is the heartbeat, and no run here is long enough to need its agent's clock.
            self.now = min(self.now + patience, self._agenda[0][0] if self._agenda else end, end)
        self._folds.catch_up()
