"""The rules of work and money over one story, with no log and no process."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.rules.budget.availability import Limits
from fleetlog.events.rules.budget.caps import Spend
from fleetlog.events.rules.budget.quota import Quota
from fleetlog.events.rules.fleet.configuration import Setup
from fleetlog.events.rules.fleet.control import Control
from fleetlog.events.rules.parsing.control_words import Said
from fleetlog.events.rules.scheduling import jobs, spending
from fleetlog.events.rules.scheduling.block_reasons import holdup
from fleetlog.events.rules.scheduling.heartbeat import tick
from fleetlog.events.rules.scheduling.scheduler_state import Situation
from fleetlog.events.rules.tasks import editing
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.claims import Locks, claim
from fleetlog.events.runs import RunFinished, Usage
from fleetlog.events.settings import AgentSettings, Settings, SettingsChanged
from fleetlog.events.tasks import JobAssigned, Spec
from fleetlog.events.text import Text
from tests.support.given import HOUR, Story


def of_type(events, kind):
    return [event for event in events if event.type == kind]


class World(Story):
    def __init__(self, agents=("ada",), **settings):
        super().__init__(Setup(), Control(), Board(), Quota(), Limits(), Spend())
        self.situation = Situation(*self.states)
        self.board = self.situation.board
        agents = agents if isinstance(agents, dict) else dict.fromkeys(agents, AgentSettings())
        self(SettingsChanged(settings=Settings(agents=agents, **settings)))

    def add(self, list="ada", project="/shop", **spec):
        spec = Spec(title=Text.of("A task"), list=list, project=project, **spec)
        return self(*editing.add(self.board, spec, self.now, ZoneInfo(self.situation.settings.timezone)))[0].task

    def claim(self, task, agent="ada", lease=HOUR):
        return self(claim(self.board, task, agent, self.now, lease))[0]

    def ending(self, task, agent="ada"):
        return self.situation.ending(self.board.tasks[task], agent, self.now)

    def read(self, utilization, backend="claude", left=timedelta(hours=84)):
        """Half of the week has passed, so the ceilings are 47.5 (high), 46.55 (medium) and 45.6 (low)."""
        self(ReadingRecorded(backend=backend, window="seven_day", utilization=utilization, resets_at=self.now + left))

    def tick(self):
        events = []
        while step := tick(self.situation, self.now):
            events += self(*step)
        return events

    def serve(self):
        return [event for event in self.tick() if isinstance(event, JobAssigned)]

    def finish(self, job, word="TASK_DONE", outcome="ok", usd=None, tokens=None, until=None, retry_at=None):
        usage = Usage(cost_usd=usd, output_tokens=tokens)
        finished = RunFinished(agent=job.agent, run=f"r{self.seq}", outcome=outcome, usage=usage)
        said = [Said(word, Text.of("because"), until)] if word else []
        own = self.situation.settings.agents.get(job.agent)
        backend = own.chain[job.link].runner if own else None
        spent = spending.settle(self.situation, finished, job.task, backend, retry_at, self.now)
        return self(*spent, *jobs.settle(self.situation, job, finished, said, self.now))

    def holdup(self, task):
        return holdup(self.situation, self.board.tasks[task], Locks(self.board, self.now), self.now)
