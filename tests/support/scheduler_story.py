"""The rules of work and money over one story, with no log and no process."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.rules.budget.availability import BackendAvailabilityState
from fleetlog.events.rules.budget.caps import SpendLedger
from fleetlog.events.rules.budget.quota import QuotaState
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.scheduling import jobs, spending
from fleetlog.events.rules.scheduling.block_reasons import block_reason_of
from fleetlog.events.rules.scheduling.heartbeat import tick
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks import editing
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.claims import TaskFileLocks, claim
from fleetlog.events.runs import RunFinished, Usage
from fleetlog.events.settings import AgentSettings, Settings, SettingsChanged
from fleetlog.events.tasks import JobAssigned, TaskSpec
from fleetlog.events.text import Text
from tests.support.given import HOUR, Story


def of_type(events, kind):
    return [event for event in events if event.type == kind]


class SchedulerStory(Story):
    """A story that is folded into the scheduler's state, with the commands that move it on."""

    def __init__(self, agents=("ada",), **settings):
        super().__init__(
            SettingsState(), FleetControlState(), Board(), QuotaState(), BackendAvailabilityState(), SpendLedger()
        )
        self.scheduler = SchedulerState(*self.states)
        self.board = self.scheduler.board
        agents = agents if isinstance(agents, dict) else dict.fromkeys(agents, AgentSettings())
        self(SettingsChanged(settings=Settings(agents=agents, **settings)))

    def add(self, list="ada", project="/shop", **spec):
        spec = TaskSpec(title=Text.of("A task"), list=list, project=project, **spec)
        return self(*editing.add(self.board, spec, self.now, ZoneInfo(self.scheduler.settings.timezone)))[0].task

    def claim(self, task, agent="ada", lease=HOUR):
        return self(claim(self.board, task, agent, self.now, lease))[0]

    def transition(self, task, agent="ada"):
        return self.scheduler.transition(self.board.tasks[task], agent, self.now)

    def read(self, utilization, backend="claude", left=timedelta(hours=84)):
        """Half of the week has passed, so the ceilings are 47.5 (high), 46.55 (medium) and 45.6 (low)."""
        self(
            QuotaReadingRecorded(
                backend=backend, window="seven_day", utilization=utilization, resets_at=self.now + left
            )
        )

    def tick(self):
        events = []
        while step := tick(self.scheduler, self.now):
            events += self(*step)
        return events

    def serve(self):
        return [event for event in self.tick() if isinstance(event, JobAssigned)]

    def finish(self, job, word="TASK_DONE", outcome="ok", usd=None, tokens=None, until=None, retry_at=None):
        usage = Usage(cost_usd=usd, output_tokens=tokens)
        finished = RunFinished(agent=job.agent, run=f"r{self.seq}", outcome=outcome, usage=usage)
        said = [ResolvedControlWord(word, Text.of("because"), until)] if word else []
        own = self.scheduler.settings.agents.get(job.agent)
        backend = own.chain[job.fallback_index].runner if own else None
        spent = spending.settle(self.scheduler, finished, job.task, backend, retry_at, self.now)
        return self(*spent, *jobs.settle(self.scheduler, job, finished, said, self.now))

    def block_reason(self, task):
        return block_reason_of(self.scheduler, self.board.tasks[task], TaskFileLocks(self.board, self.now), self.now)
