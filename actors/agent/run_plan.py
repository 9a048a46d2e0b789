"""How a message or a job becomes a run: its backend, its allowance, its folder and its prompt."""

import tomllib
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct

from fleetlog.actors.agent.workflow_step import WorkflowStep
from fleetlog.actors.host.git import current_commit
from fleetlog.actors.host.worktrees import Workspace
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.project_instructions import read_guide
from fleetlog.actors.instance.workspaces import workspace_of
from fleetlog.events.errors import Refused
from fleetlog.events.messages import MessageReceived
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.budget.caps import Allowance, CapReached
from fleetlog.events.rules.chat import turns
from fleetlog.events.rules.chat.inbox import Inbox, Job, Turn
from fleetlog.events.rules.chat.routing import teammates
from fleetlog.events.rules.fleet.configuration import PromptFiles
from fleetlog.events.rules.fleet.models import chain_for, mode_on, narrower, window
from fleetlog.events.rules.runs.prompt import (
    PromptTemplates,
    issue_prompt,
    message_prompt,
    recent,
    surroundings,
    system_prompt,
    task_prompt,
)
from fleetlog.events.rules.scheduling.jobs import settings_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.runs import Prompt, RunStarted, run_id
from fleetlog.events.settings import AgentSettings, Backend, Mode, RunnerName
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.text import Text

WORDING = msgspec.convert(tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8")), PromptTemplates)


class RunPlan(Struct, frozen=True, kw_only=True):
    started: RunStarted
    runner: RunnerName
    settings: AgentSettings
    allowance: Allowance
    window: int
    resumes: str | None = None  # the run whose steps it goes on from
    asked: Text | None = None  # which may be a slash command; an issue's title, being from outside, never is
    message: MessageReceived | None = None
    claim: str | None = None
    issue: str | None = None  # its identifier
    workspace: Workspace | None = None
    duty: WorkflowStep | None = None
    expects_signal: bool = False


class RunPlanner(Struct, frozen=True):
    """Reads the states as they are at each call."""

    instance: Instance
    scheduler: SchedulerState
    files: PromptFiles
    inbox: Inbox

    def of(self, work: Turn | Job, now: datetime) -> RunPlan | CapReached:
        agent, settings, (task, own) = self.inbox.agent, self.scheduler.settings, self._about(work)
        if isinstance(allowed := self.scheduler.allowance(agent, task, now), CapReached):
            return allowed
        duty = WorkflowStep.of(self.instance, self.scheduler.board, task) if task else None
        workspace = workspace_of(self.instance, settings, task) if task and task.issue else None
        workspace = duty.workspace if duty else workspace
        branch = workspace.branch if workspace and workspace.repository else None
        folder = str(workspace.folder) if workspace else self._folder(work)
        workdir = self.instance.workdir(agent, folder)
        if not folder:
            workdir.mkdir(parents=True, exist_ok=True)
        backend, mode = self.backend(work), self.mode(work)
        if mode == "plan" and backend.runner == "command":
            raise Refused("A command agent cannot be held to plan mode. Turn that off, with /plan off.")
        found = None if agent == SCRIPTS else read_guide(Path(duty.spec.project) if duty else workdir, backend.runner)
        guide = Text.of(found) if found else None
        prompt, trimmed = self.prompt(work, now, branch, guide)
        started = RunStarted(
            agent=agent,
            run=run_id(work.seq, work.attempts + 1 if isinstance(work, Turn) else 1),
            trigger=work.seq,
            runner=backend.runner,
            model=backend.model,
            release=RELEASE,
            workdir=str(workdir),
            commit=current_commit(workdir) if workdir.is_dir() else None,
            prompt=prompt,
            trimmed=trimmed,
            task=task.id if task else None,
            mode=mode,
            guide=guide,
        )
        return RunPlan(
            started=started,
            runner=backend.runner,
            settings=own,
            allowance=allowed,
            window=window(settings, own, backend),
            resumes=self._earlier(work) if backend.runner == "api" else None,
            issue=task.issue.details.identifier if task and task.issue else None,
            workspace=workspace,
            duty=duty,
            expects_signal=bool(task and task.spec.expects_signal and not task.spec.script),
            asked=work.message.text if isinstance(work, Turn) else task.spec.title if task and not task.issue else None,
            message=work.message if isinstance(work, Turn) else None,
            claim=work.assigned.claim if isinstance(work, Job) else None,
        )

    def backend(self, work: Turn | Job) -> Backend:
        settings, (task, own) = self.scheduler.settings, self._about(work)
        if isinstance(work, Turn):
            return turns.backend_for(work, settings, own)
        return chain_for(settings, own, task.spec.model if task else None)[work.assigned.link]

    def mode(self, work: Turn | Job) -> Mode | None:
        (task, own), runner = self._about(work), self.backend(work).runner
        if isinstance(work, Turn):
            return mode_on(runner, work.mode or own.permissions)
        workflow = self.scheduler.board.workflows.of(task.spec) if task else None
        return mode_on(runner, narrower(own.permissions, workflow.begun.mode if workflow else None))

    def prompt(self, work: Turn | Job, now: datetime, branch: str | None, guide: Text | None) -> tuple[Prompt, int]:
        """With how many messages of the history did not fit."""
        agent, settings, (task, own) = self.inbox.agent, self.scheduler.settings, self._about(work)
        system = (*system_prompt(WORDING, agent, self.files), *surroundings(WORDING, guide, self.mode(work)))
        backend, zone = self.backend(work), ZoneInfo(settings.timezone)
        if isinstance(work, Turn):
            history = recent(self.inbox.history.get(work.message.conversation, []), settings.history, work.time)
            team = teammates(settings, agent, work.message.conversation)
            # The built-in loop keeps half of the window for its tools and its steps.
            room = window(settings, own, backend) // (2 if backend.runner == "api" else 1)
            return message_prompt(WORDING, system, history, work, zone, room, team)
        assert task
        if task.spec.script:
            return Prompt(system=(), user=(task.spec.notes,) if task.spec.notes else ()), 0
        if task.issue:
            return issue_prompt(WORDING, system, task, task.issue, branch), 0
        return task_prompt(WORDING, system, task, now, zone, self.scheduler.board.workflows.of(task.spec)), 0

    def _earlier(self, work: Turn | Job) -> str | None:
        if isinstance(work, Turn):
            return run_id(work.seq, work.attempts) if work.attempts else None
        # Another agent's steps were taken with other permissions, and may be in another folder.
        agent, run = self.scheduler.board.tasks[work.assigned.task].cut_off or (None, None)
        return run if agent == self.inbox.agent else None

    def _folder(self, work: Turn | Job) -> str | None:
        task, own = self._about(work)
        if isinstance(work, Turn):
            return work.message.workdir or own.workdir
        assert task
        is_instance = task.spec.project in (root := str(self.instance.head_root), *self.scheduler.control.earlier_roots)
        if task.spec.script:
            return root if is_instance else task.spec.project
        if task.spec.role and not is_instance:
            return task.spec.project
        # The instance's own folder holds every secret, so no agent is sent to work in it.
        return own.workdir or (None if is_instance else task.spec.project)

    def _about(self, work: Turn | Job) -> tuple[Task | None, AgentSettings]:
        task = self.scheduler.board.tasks[work.assigned.task] if isinstance(work, Job) else None
        own = settings_of(self.scheduler, self.inbox.agent, task)
        assert own, "the work of a removed agent is closed, and not opened"
        return task, own
