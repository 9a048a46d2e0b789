"""Plans a run from a message or a job: its backend, its permission mode and its prompt."""

import tomllib
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from fleetlog.actors.agent.change_step import ChangeTaskContext
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.workflow_step import WorkflowTaskContext
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.projects import ProjectOptions
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.messages import MessageReceived
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.budget.caps import RunAllowance
from fleetlog.events.rules.chat import turns
from fleetlog.events.rules.chat.inbox import Inbox, Job, Turn
from fleetlog.events.rules.chat.routing import teammates
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.fleet.models import chain_for, context_window, enforced_mode, stricter_mode
from fleetlog.events.rules.runs.prompt import (
    PromptTemplates,
    guide_and_mode_rules,
    issue_prompt,
    message_prompt,
    recent_history,
    system_prompt,
    task_prompt,
)
from fleetlog.events.rules.scheduling import spending
from fleetlog.events.rules.scheduling.jobs import settings_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.runs import Prompt, RunResumed, RunStarted, run_id
from fleetlog.events.settings import AgentSettings, BackendSettings, Mode, RunnerName
from fleetlog.events.text import Text

WORDING = msgspec.convert(tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8")), PromptTemplates)


class Workdir(Struct, frozen=True, kw_only=True):
    """The folder in which a run will work, with what was read from it before the run was planned."""

    path: Path
    commit: str | None = None
    instructions: Text | None = None  # the project's own, such as its AGENTS.md
    workspace: Worktree | None = None  # of a change, an issue or a workflow's task
    project: ProjectOptions | None = None  # that the worktree is of
    step: WorkflowTaskContext | None = None
    change_step: ChangeTaskContext | None = None
    takes_checkout: bool = False  # it is a task's, and in the operator's checkout itself
    notes: tuple[str, ...] = ()

    @property
    def branch(self) -> str | None:
        return self.workspace.branch if self.workspace and self.workspace.repository else None


class RunPlan(Struct, frozen=True, kw_only=True):
    """All that was decided about a run before it starts."""

    started: RunStarted
    runner: RunnerName
    settings: AgentSettings
    allowance: RunAllowance
    window: int
    resumes: str | None = None  # the run whose steps it goes on from
    # The message or the task's title, which may be a slash command. None for an issue, whose title is untrusted.
    request_text: Text | None = None
    message: MessageReceived | None = None
    claim: str | None = None
    issue: str | None = None  # its identifier
    workspace: Worktree | None = None
    project: ProjectOptions | None = None
    workflow_step: WorkflowTaskContext | None = None
    change_step: ChangeTaskContext | None = None
    takes_checkout: bool = False
    notes: tuple[str, ...] = ()
    expects_signal: bool = False

    @property
    def handed_in(self) -> Text | None:
        """The reply of an earlier attempt that was cut off after its agent had finished."""
        step = self.change_step or self.workflow_step
        return step.handed_in if step else None


class RunPlanner(Struct, frozen=True):
    """The rules by which a message or a job becomes a run. It reads only these states, as they are at each call."""

    scheduler: SchedulerState
    files: PromptFilesState
    inbox: Inbox

    def plan(self, work: Turn | Job, workdir: Workdir, allowed: RunAllowance, now: datetime) -> RunPlan:
        """Plan the run of a message or a job. Raises Refused if its runner cannot keep to its mode."""
        task = self.task_of(work)
        agent_settings = self.settings_for(work)
        backend = self.backend(work)
        mode = self.mode(work)
        runner = RUNNERS[backend.runner]
        if mode == "plan" and mode not in runner.traits.modes:
            raise Refused(f"A {runner.name} agent cannot be held to plan mode. Turn that off, with /plan off.")
        prompt, trimmed = self.prompt(work, now, workdir.branch, workdir.instructions)
        started = RunStarted(
            agent=self.inbox.agent,
            run=run_id(work.seq, work.attempts + 1 if isinstance(work, Turn) else 1),
            trigger=work.seq,
            runner=backend.runner,
            model=backend.model,
            release=RELEASE,
            workdir=str(workdir.path),
            commit=workdir.commit,
            prompt=prompt,
            trimmed=trimmed,
            task=task.id if task else None,
            mode=mode,
            guide=workdir.instructions,
        )
        request_text: Text | None = None
        if isinstance(work, Turn):
            request_text = work.message.text
        elif task and not task.issue:
            request_text = task.spec.title
        return RunPlan(
            started=started,
            runner=backend.runner,
            settings=agent_settings,
            allowance=allowed,
            window=context_window(self.scheduler.settings, agent_settings, backend),
            resumes=self._run_to_resume(work) if runner.can_resume else None,
            issue=task.issue.details.identifier if task and task.issue else None,
            workspace=workdir.workspace,
            project=workdir.project,
            workflow_step=workdir.step,
            change_step=workdir.change_step,
            takes_checkout=workdir.takes_checkout,
            notes=workdir.notes,
            expects_signal=bool(task and task.spec.expects_signal and not task.spec.script),
            request_text=request_text,
            message=work.message if isinstance(work, Turn) else None,
            claim=work.assigned.claim if isinstance(work, Job) else None,
        )

    def start_events(self, plan: RunPlan) -> list[Event]:
        """Return the events of a run's start: itself, its reservation against the caps, and what it resumes."""
        resumed = [RunResumed(run=plan.started.run, earlier=plan.resumes)] if plan.resumes else []
        return [plan.started, *spending.reserve(self.scheduler, plan.started, plan.allowance), *resumed]

    def backend(self, work: Turn | Job) -> BackendSettings:
        settings = self.scheduler.settings
        task = self.task_of(work)
        agent_settings = self.settings_for(work)
        if isinstance(work, Turn):
            return turns.backend_for(work, settings, agent_settings)
        return chain_for(settings, agent_settings, task.spec.model if task else None)[work.assigned.fallback_index]

    def mode(self, work: Turn | Job) -> Mode | None:
        task = self.task_of(work)
        agent_settings = self.settings_for(work)
        runner = self.backend(work).runner
        if isinstance(work, Turn):
            return enforced_mode(runner, work.mode or agent_settings.permissions)
        workflow = self.scheduler.board.workflows.of(task.spec) if task else None
        return enforced_mode(
            runner, stricter_mode(agent_settings.permissions, workflow.begun.mode if workflow else None)
        )

    def prompt(self, work: Turn | Job, now: datetime, branch: str | None, guide: Text | None) -> tuple[Prompt, int]:
        """Return the run's prompt, and how many messages of the history did not fit."""
        agent = self.inbox.agent
        settings = self.scheduler.settings
        task = self.task_of(work)
        agent_settings = self.settings_for(work)
        system = (*system_prompt(WORDING, agent, self.files), *guide_and_mode_rules(WORDING, guide, self.mode(work)))
        backend = self.backend(work)
        zone = ZoneInfo(settings.timezone)
        if isinstance(work, Turn):
            history = recent_history(self.inbox.history.get(work.message.conversation, []), settings.history, work.time)
            team = teammates(settings, agent, work.message.conversation)
            prompt_tokens = int(
                context_window(settings, agent_settings, backend) * RUNNERS[backend.runner].prompt_share
            )
            return message_prompt(WORDING, system, history, work, zone, prompt_tokens, team)
        assert task
        if task.spec.script:
            return Prompt(system=(), user=(task.spec.notes,) if task.spec.notes else ()), 0
        if task.issue:
            return issue_prompt(WORDING, system, task, task.issue, branch), 0
        return task_prompt(WORDING, system, self.scheduler.board, task, now, zone, branch), 0

    def _run_to_resume(self, work: Turn | Job) -> str | None:
        """Return the earlier attempt whose steps this run can go on from, if there is one."""
        if isinstance(work, Turn):
            return run_id(work.seq, work.attempts) if work.attempts else None
        # Another agent's steps were taken with other permissions, and may be in another folder.
        agent, run = self.scheduler.board.tasks[work.assigned.task].cut_off or (None, None)
        return run if agent == self.inbox.agent else None

    def task_of(self, work: Turn | Job) -> Task | None:
        return self.scheduler.board.tasks[work.assigned.task] if isinstance(work, Job) else None

    def settings_for(self, work: Turn | Job | Task) -> AgentSettings:
        task = work if isinstance(work, Task) else self.task_of(work)
        agent_settings = settings_of(self.scheduler, self.inbox.agent, task)
        assert agent_settings, "the work of a removed agent is closed, and not started"
        return agent_settings
