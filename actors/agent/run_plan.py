"""Plans a run from a message or a job: its backend, its permission mode and its prompt."""

import tomllib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.agent.change_step import ChangeTaskContext
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.workflow_step import WorkflowTaskContext
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.projects import ProjectOptions
from fleetlog.events.budget import RunCounted
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.messages import MessageReceived
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.budget.accounts import ModelAccount, account_of
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.origins import counts_against_origin, spender_for_task, spender_for_turn
from fleetlog.events.rules.chat import turns
from fleetlog.events.rules.chat.inbox import HistoryMessage, Inbox, Job, Turn
from fleetlog.events.rules.chat.routing import teammates
from fleetlog.events.rules.chat.sessions import RunnerSession, task_thread
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.fleet.models import chain_for, context_window, enforced_mode, stricter_mode
from fleetlog.events.rules.runs.prompt import (
    BYTES_PER_TOKEN,
    guide_and_mode_rules,
    issue_prompt,
    message_request,
    remark_parts,
    steer_parts,
    system_prompt,
    task_prompt,
)
from fleetlog.events.rules.runs.recap import PASTE_FILE, ConversationRecap, own_day, recap, recent_history
from fleetlog.events.rules.runs.wording import PromptTemplates, size_of
from fleetlog.events.rules.scheduling.jobs import settings_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks import remarks
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.runs import Prompt, RunResumed, RunStarted, run_id
from fleetlog.events.settings import AgentSettings, BackendSettings, Mode, RunnerName
from fleetlog.events.text import Attachment, Text

WORDING = msgspec.convert(tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8")), PromptTemplates)
_LONGEST_PLAIN_MESSAGE_BYTES = 2000  # a message up to this size is always in the prompt, and never in a file


class Workdir(Struct, frozen=True, kw_only=True):
    """The folder in which a run will work, with what was read from it before the run was planned."""

    path: Path
    checkout: Path | None = None  # the operator's repository that it is in, or stands for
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


class PendingSteer(Struct, frozen=True):
    """A message, or a remark to a task, as an open run is to be given it."""

    seq: int
    parts: Sequence[Text]
    attachments: tuple[Attachment, ...] = ()


class RunPlan(Struct, frozen=True, kw_only=True):
    """All that was decided about a run before it starts."""

    started: RunStarted
    runner: RunnerName
    settings: AgentSettings
    spender: RunSpender
    account: ModelAccount
    is_agents_doing: bool  # an agent set it off, so it uses up one of its origin's runs
    window: int
    thread: str  # the conversation or the task that its session belongs to
    session: RunnerSession | None = None  # that it is to resume
    resumes: str | None = None  # the attempt at the same work that was cut off, if the session ends with it
    recap: ConversationRecap = ConversationRecap()  # for the case that the session cannot be resumed after all
    earlier_runs: tuple[str, ...] = ()  # whose files a recap names
    attachments: tuple[tuple[int, tuple[Attachment, ...]], ...] = ()  # each set with its message's seq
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

    def plan(self, work: Turn | Job, workdir: Workdir, now: datetime) -> RunPlan:
        """Plan the run of a message or a job. Raises Refused if its runner cannot keep to its mode."""
        task = self.task_of(work)
        agent_settings = self.settings_for(work)
        backend = self.backend(work)
        mode = self.mode(work)
        runner = RUNNERS[backend.runner]
        if mode == "plan" and mode not in runner.traits.modes:
            raise Refused(f"A {runner.name} agent cannot be held to plan mode. Turn that off, with /plan off.")
        session = self.session(work, now)
        prompt, recalled = self.prompt(work, now, workdir.branch, workdir.instructions, session)
        fallback = (
            self.prompt(work, now, workdir.branch, workdir.instructions, None)[1] if session else ConversationRecap()
        )
        spender = self.spender(work)
        account = account_of(self.scheduler.settings, self.inbox.agent, backend)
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
            trimmed=recalled.trimmed,
            task=task.id if task else None,
            mode=mode,
            guide=workdir.instructions,
            continues=session.runs[-1] if session else None,
            account=account.name,
            project=str(workdir.checkout or workdir.path),
            work_origin=spender.origin,
        )
        cut_off = self._run_to_resume(work)
        request_text: Text | None = None
        if isinstance(work, Turn):
            request_text = work.message.text
        elif task and not task.issue:
            request_text = task.spec.title
        return RunPlan(
            started=started,
            runner=backend.runner,
            settings=agent_settings,
            spender=replace(spender, run=started.run),
            account=account,
            is_agents_doing=counts_against_origin(work if isinstance(work, Turn) else self._task(work)),
            window=context_window(self.scheduler.settings, agent_settings, backend),
            thread=self._thread(work),
            session=session,
            resumes=cut_off if runner.resumes_steps and cut_off == started.continues else None,
            recap=fallback,
            earlier_runs=self.earlier_runs(work),
            attachments=self._attachments(work, recalled.pastes),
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
        """Return the events of a run's start: itself, its count, what it resumes, and what it has heard."""
        started = plan.started
        resumed = [RunResumed(run=started.run, earlier=plan.resumes)] if plan.resumes else []
        task = self.scheduler.board.tasks.get(started.task or "")
        heard = remarks.hear_all(task, started.run) if task and not plan.handed_in else []
        origin = started.work_origin
        counted = [RunCounted(run=started.run, origin=origin.id)] if origin and plan.is_agents_doing else []
        return [started, *counted, *resumed, *heard]

    def spender(self, work: Turn | Job) -> RunSpender:
        if isinstance(work, Turn):
            return spender_for_turn(work)
        return spender_for_task(self.scheduler.board, self._task(work), self.inbox.agent)

    def _task(self, job: Job) -> Task:
        return self.scheduler.board.tasks[job.assigned.task]

    def steers_for(self, work: Turn | Job) -> list[PendingSteer]:
        """Return what has been said since an open run began, and that it has not taken in."""
        if isinstance(work, Job):
            task = self.scheduler.board.tasks.get(work.assigned.task)
            return [PendingSteer(each.seq, remark_parts(WORDING, each)) for each in (task.unheard if task else ())]
        zone = ZoneInfo(self.scheduler.settings.timezone)
        waiting = (turn for turn in self.inbox.turns.values() if turn.seq not in self.scheduler.control.held)
        steers = (turn for turn in waiting if turns.run_to_join(self.inbox, turn) is work)
        return [PendingSteer(turn.seq, steer_parts(WORDING, turn, zone), turn.message.attachments) for turn in steers]

    def _thread(self, work: Turn | Job) -> str:
        return work.message.conversation if isinstance(work, Turn) else task_thread(work.assigned.task)

    def session(self, work: Turn | Job, now: datetime) -> RunnerSession | None:
        """Return the session that a run is to resume. Each time of a repeating task has its own."""
        session = self.inbox.sessions.of(self._thread(work), self.backend(work).runner)
        if not session or not session.is_worth_resuming(self.scheduler.settings.history, now):
            return None
        if isinstance(work, Turn):
            return None if self.inbox.is_before_clearing(work) else session
        task = self._task(work)
        return session if task.is_sent_back or session.started > task.round_began else None

    def earlier_runs(self, work: Turn | Job) -> tuple[str, ...]:
        if isinstance(work, Turn):
            turns_before = [(each.seq, each.attempts) for each in self._recent(work) if each.attempts]
            attempts = (*turns_before, (work.seq, work.attempts))
            return tuple(run_id(seq, number + 1) for seq, count in attempts for number in range(count))
        task = self._task(work)
        runs = self.inbox.sessions.task_runs.get(task_thread(task.id), ())
        return tuple(run for seq, run in runs if task.is_sent_back or seq > task.round_began)

    def _attachments(
        self, work: Turn | Job, pastes: Sequence[tuple[int, Text]]
    ) -> tuple[tuple[int, tuple[Attachment, ...]], ...]:
        messages = (work, *self.inbox.joined_to(work)) if isinstance(work, Turn) else ()
        pasted = ((seq, (Attachment(PASTE_FILE, text),)) for seq, text in dict(pastes).items())
        return (*((each.seq, each.message.attachments) for each in messages), *pasted)

    def _recent(self, turn: Turn) -> Sequence[HistoryMessage]:
        history = self.inbox.history.get(turn.message.conversation, [])
        return recent_history(history, self.scheduler.settings.history, turn.time)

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

    def prompt(
        self, work: Turn | Job, now: datetime, branch: str | None, guide: Text | None, session: RunnerSession | None
    ) -> tuple[Prompt, ConversationRecap]:
        """Return the run's prompt, and the part of it that recalls what its session, if it has one, does not know."""
        task = self.task_of(work)
        system = system_prompt(WORDING, self.inbox.agent, self.files)
        system += tuple(guide_and_mode_rules(WORDING, guide, self.mode(work)))
        zone = ZoneInfo(self.scheduler.settings.timezone)
        if isinstance(work, Turn):
            return self._message_prompt(work, system, now, zone, session)
        assert task
        if task.spec.script:
            prompt = Prompt(system=(), user=(task.spec.notes,) if task.spec.notes else ())
        elif task.issue:
            prompt = issue_prompt(WORDING, system, task, task.issue, branch)
        else:
            prompt = task_prompt(WORDING, system, self.scheduler.board, task, now, zone, branch)
        return prompt, ConversationRecap()

    def _message_prompt(
        self, turn: Turn, system: tuple[Text, ...], now: datetime, zone: ZoneInfo, session: RunnerSession | None
    ) -> tuple[Prompt, ConversationRecap]:
        agent, settings, backend = self.inbox.agent, self.scheduler.settings, self.backend(turn)
        tokens = context_window(settings, self.settings_for(turn), backend) * RUNNERS[backend.runner].prompt_share
        room = int(tokens) * BYTES_PER_TOKEN - size_of(system)
        is_too_long = turn.message.text.size > max(room, _LONGEST_PLAIN_MESSAGE_BYTES)
        is_paste = is_too_long and RUNNERS[backend.runner].traits.has_sessions
        team = teammates(settings, agent, turn.message.conversation)
        request = message_request(WORDING, turn, self.inbox.joined_to(turn), zone, team, is_paste=is_paste)
        room -= size_of(request)
        day = own_day(WORDING, self.scheduler.board, agent, session.started if session else 0, now, zone)
        day = day if size_of(day) < room // 2 else []
        history = self.inbox.history.get(turn.message.conversation, [])
        if session:
            missed = [each for each in history if each.added > session.started and each.run != session.runs[-1]]
            shown, heading = missed[max(len(missed) - settings.history.max_messages, 0) :], WORDING.missed
        else:
            missed, shown, heading = history, list(self._recent(turn)), WORDING.history
        recalled = recap(WORDING, heading, shown, room - size_of(day), has_older=len(shown) < len(missed))
        pastes = (*recalled.pastes, *([(turn.seq, turn.message.text)] if is_paste else []))
        recalled = ConversationRecap((*day, *recalled.parts), recalled.trimmed, pastes)
        return Prompt(system=system, user=(*recalled.parts, *request)), recalled

    def _run_to_resume(self, work: Turn | Job) -> str | None:
        """Return the earlier attempt whose steps this run can go on from, if there is one."""
        if isinstance(work, Turn):
            return run_id(work.seq, work.attempts) if work.attempts else None
        # Another agent's steps were taken with other permissions, and may be in another folder.
        task = self._task(work)
        agent, run = task.cut_off or (None, None)
        return run if agent == self.inbox.agent and not task.unheard else None

    def task_of(self, work: Turn | Job) -> Task | None:
        return self._task(work) if isinstance(work, Job) else None

    def settings_for(self, work: Turn | Job | Task) -> AgentSettings:
        task = work if isinstance(work, Task) else self.task_of(work)
        agent_settings = settings_of(self.scheduler, self.inbox.agent, task)
        assert agent_settings, "the work of a removed agent is closed, and not started"
        return agent_settings
