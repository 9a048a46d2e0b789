"""One actor from its start to its crash: the real consumer loop, stepped by hand."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from fleetlog.actors.agent.agent import Agent
from fleetlog.actors.connectors.linear.sync import LinearSync
from fleetlog.actors.connectors.telegram.outbox_sender import OutboxSender
from fleetlog.actors.heartbeat.heartbeat import TaskSchedulerActor
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.actors.runtime.run_inputs import begin_run
from fleetlog.events.errors import StaleActorError
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.issues import issue_work
from fleetlog.events.rules.tasks.board import Board
from tests.simulation.faults import Crash, FaultyLog
from tests.simulation.services import FakeBot, FakeLinearClient

CHAT = -100
_MOST_ACTS = 10_000


class SimulatedActor:
    """One start of an actor. After a crash, another takes its place."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.is_dead = self.is_busy = False
        self.log = FaultyLog(self, world.log, world.faults)
        self.fault = partial(world.faults.at, actor=self)
        self.consumer = EventConsumer(name, self.log, world.log.clock, self._spawn)
        self.act = getattr(self, f"_{name.partition('/')[0]}")()
        self.wakes = world.now

    def is_due(self, grown):
        """As in a fleet: its patience is over, or one of its streams has grown."""
        return self.wakes <= self.world.now or bool(grown and grown.intersection(self.consumer.folds.unseen().streams))

    def step(self, *, is_behind=False):
        """One that is behind has not heard of the latest events."""

        def step():
            if not is_behind:
                self.consumer.folds.catch_up()
            self.wakes = self.world.now + (self.consumer.step(self._counted) or timedelta(days=99))

        self._guarded(step)

    def _counted(self):
        assert next(self.world.acts) < _MOST_ACTS, "The actors never come to rest."
        return self.act()

    def _spawn(self, work):
        def when_free():
            if self.is_busy:
                self.world.after(0.1, when_free)
            self._guarded(work)
            self.wakes = self.world.now

        self.world.after(self.world.random.uniform(1, 40), when_free)

    def _guarded(self, work):
        if self.is_dead or self.is_busy:
            return
        self.is_busy, is_over = True, True
        with suppress(Crash, StaleActorError):
            work()
            is_over = False
        self.is_busy, self.is_dead = False, self.is_dead or is_over

    def _agent(self):
        caller = self.world.caller
        head = SimpleNamespace(begin_run=partial(begin_run, caller.instance, self.log, caller.recorder), relay=print)
        runners = {"claude": partial(self.world.model, self)}
        return Agent(self.name.partition("/")[2], caller.instance, self.consumer, head, runners).act

    def _heartbeat(self):
        return TaskSchedulerActor(self.world.caller.instance, self.consumer, lambda url: None).act

    def _telegram(self):
        bot, pace = FakeBot(self.world.posted, self.fault), SimpleNamespace(wait=lambda chat: None)
        outbox = self.consumer.folds.add(Outbox())
        return OutboxSender(CHAT, bot, self.consumer, outbox, {bot.name: bot}, pace, print, print).run

    def _linear(self):
        """It also stands for the GitHub connector, which finds each shipped issue merged."""
        world, board = self.world, self.consumer.folds.add(Board())
        sync = LinearSync(replace(world.caller, log=self.log))
        client = FakeLinearClient(world.tracker, self.fault, lambda: world.random.random() < world.faults.crashes * 4)

        def act():
            with sync.lock():
                problems = sync.write(client) + sync.poll(client)
            self.consumer.folds.catch_up()
            for task, _ in board.issues:
                self.consumer.decide(partial(issue_work.close_if_shipped, task))
            return timedelta(minutes=1 if problems else 600)

        return act
