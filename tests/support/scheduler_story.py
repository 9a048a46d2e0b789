"""The rules of work and money over one story, with no log and no process."""

from datetime import timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.rules.budget.accounts import account_of
from fleetlog.events.rules.budget.availability import AccountOutcome, BackendAvailabilityState
from fleetlog.events.rules.budget.ledger import SpendLedger
from fleetlog.events.rules.budget.origins import spender_for_task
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

    def read(self, utilization, backend="claude", left=timedelta(hours=84), **whose):
        """Half of the week has passed, so the ceilings are 47.5 (high), 46.55 (medium) and 45.6 (low)."""
        self(
            QuotaReadingRecorded(
                backend=backend, window="seven_day", utilization=utilization, resets_at=self.now + left, **whose
            )
        )

    def tick(self):
        events = []
        while step := tick(self.scheduler, self.now):
            events += self(*step)
        return events

    def serve(self):
        return [event for event in self.tick() if isinstance(event, JobAssigned)]

    def finish(
        self, job, word="TASK_DONE", outcome="ok", usd=None, tokens=None, until=None, retry_at=None, billed=None
    ):
        usage = Usage(cost_usd=usd, billed_usd=billed, output_tokens=tokens)
        finished = RunFinished(agent=job.agent, run=f"r{self.seq}", outcome=outcome, usage=usage)
        said = [ResolvedControlWord(word, Text.of("because"), until)] if word else []
        own = self.scheduler.settings.agents.get(job.agent)
        account = account_of(self.scheduler.settings, job.agent, own.chain[job.fallback_index]) if own else None
        ended = AccountOutcome(account, outcome, retry_at) if account else None
        origin = self.spender(job.task, job.agent).origin if job.task in self.board.tasks else None
        started = SimpleNamespace(task=job.task, work_origin=origin)
        spent = spending.settle(self.scheduler, started, finished, ended, self.now)
        return self(*spent, *jobs.settle(self.scheduler, job, finished, said, self.now))

    def spender(self, task, agent="ada", **fields):
        return replace(spender_for_task(self.board, self.board.tasks[task], agent), **fields)

    def block_reason(self, task):
        return block_reason_of(self.scheduler, self.board.tasks[task], TaskFileLocks(self.board, self.now), self.now)
