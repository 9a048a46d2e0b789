"""One run, from its recorded start to the event that ends it. It goes on beside the agent's loop."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.agent.approval_gate import ApprovalGate
from fleetlog.actors.agent.attachments import images_among, parse_reply, write_attachments
from fleetlog.actors.agent.control_words import signals_in
from fleetlog.actors.agent.environment.run_environment import RunEnvironmentBuilder
from fleetlog.actors.agent.project_checks import ProjectChecks, WorktreeNotReady
from fleetlog.actors.agent.run_plan import WORDING, RunPlan
from fleetlog.actors.agent.run_snapshots import recording_changes
from fleetlog.actors.agent.run_workspace import RunWorkspace
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, Runner, RunRequest, RunResult
from fleetlog.actors.agent.runners.registry import RUNNERS, runner_of
from fleetlog.actors.agent.sessions.mailbox import RunMailbox
from fleetlog.actors.agent.sessions.resuming import SessionResumer
from fleetlog.actors.agent.slash_commands import expand_slash_command
from fleetlog.actors.agent.spending.guard import SpendGuard
from fleetlog.actors.agent.spending.meter import NOTHING_SPENT
from fleetlog.actors.agent.streamed_text import StreamedText
from fleetlog.actors.host.worktrees.worktree import WorktreeImpossible
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.actors.instance.run_tokens import await_gateway, gateway_url
from fleetlog.actors.operations.runs.receipts import steps_of_all_attempts, usage_so_far
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.errors import Refused, StaleActorError
from fleetlog.events.event import Event
from fleetlog.events.live import TextDelta, TextDeltaPosition
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.budget.availability import AccountOutcome
from fleetlog.events.rules.budget.ledger import SpendingCap
from fleetlog.events.rules.chat.replies import ReplyContent
from fleetlog.events.rules.chat.sessions import progress_after
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.scheduling.jobs import Setback, must_go_on, says_done
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.runs import (
    ModelTextWritten,
    ReplyNoticeAdded,
    RunFinished,
    RunStarted,
    RunStepEvent,
    SessionProgress,
    SlashCommandExpanded,
    Usage,
)
from fleetlog.events.settings import OWN_SERVER
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkDeliveryAttempted, WorkHandedIn

_GATEWAY_TIMEOUT_S = 20


def leftovers_list(instance: Instance, run: str) -> Path:
    return instance.runtime / f"{run}.leftovers"


class RunConclusion(Struct, frozen=True):
    """A run's last event, with the facts that the rules need to close its message or task."""

    finished: RunFinished
    of_account: AccountOutcome | None = None  # None where the outcome says nothing about one
    cap: SpendingCap | None = None  # that it was ended at
    signals: tuple[ResolvedControlWord, ...] = ()
    progressed: bool = False  # whether it made a commit in its worktree
    reply_content: ReplyContent | None = None
    delivered: WorkDeliveryAttempted | None = None
    setback: Setback | None = None
    of_worktree: Sequence[Event] = ()  # what became of its change and its other files


class RunExecutor(Struct):
    """One run in progress: it prepares the folder, calls the runner, and delivers the work."""

    seq: int  # of its start
    plan: RunPlan
    inputs: RunInputs
    instance: Instance
    mailbox: RunMailbox
    guard: SpendGuard
    held: ExitStack = field(default_factory=ExitStack)  # the lock on its folder, until its end is recorded
    answered: Usage | None = None  # once its runner has returned
    session: SessionProgress | None = None
    text: StreamedText = field(default_factory=StreamedText)
    is_wanted: bool = True  # whether its task is still on the board, which the agent keeps up to date

    @property
    def cancel(self) -> CancelToken:
        return self.guard.cancel

    def perform(
        self,
        runner: Runner,
        consumer: EventConsumer,
        relay: Callable[[TextDelta, TextDeltaPosition], None],
        zone: tzinfo,
    ) -> RunConclusion:
        """Carry the run out, and return how it ended. Every failure but StaleActorError becomes its outcome."""
        started = self.plan.started
        report = self._reporter(consumer, relay)
        environment = RunEnvironmentBuilder(
            self.instance,
            consumer.settings_state.settings,
            self.plan.settings,
            runner_of(started.runner, self.plan.settings.command),
            self.inputs.layers,
            consumer.log,
            consumer.name,
            self.seq,
        )
        workspace = RunWorkspace(self.instance, self.plan, consumer, self.seq, report, self.cancel)
        delivered = None
        setback: Setback | None = None
        try:
            self._prepare(consumer, environment, workspace)
            with environment.prepare(self._request(consumer), report, self.cancel) as request:
                checks = workspace.checks(request)
                result = self._answer(runner, request, consumer, workspace, checks, zone)
                if (
                    checks
                    and result.outcome == "ok"
                    and (delivered := self._deliver(result.reply, consumer, checks, zone))
                ):
                    report(delivered)
        except StaleActorError:
            raise
        except Refused as refusal:
            outcome, error = self.cancel.reason or ("missing", str(refusal))
            result = RunResult(outcome=outcome, error=error, usage=self._usage(consumer))
            if self.guard.halt and result.usage == Usage():  # before its first request
                result = replace(result, usage=NOTHING_SPENT)
            if not self.cancel.reason and isinstance(refusal, WorktreeImpossible | WorktreeNotReady):
                setback = "lasting" if isinstance(refusal, WorktreeImpossible) else "passing"
        except Exception as fault:  # noqa: BLE001 - the run must be closed whatever went wrong
            structlog.get_logger().exception("the runner failed")
            error = f"Fleetlog could not finish the run: {fault}"
            result = RunResult(outcome="crash", error=error, usage=self._usage(consumer))
        if result.outcome in ("crash", "missing") and not setback and os.strerror(errno.ENOSPC) in result.error:
            # Git and the agent CLIs tell of a full disk only in words. The run's end is recorded once the log has
            # room again, and then the work is tried anew.
            result = replace(result, outcome="interrupted")
        if result.outcome != "ok" and self.text.is_unfinished and (half := self.text.latest()):
            report(ModelTextWritten(run=started.run, text=Text.of(half)))
        leftovers_list(self.instance, started.run).unlink(missing_ok=True)
        of_worktree = workspace.clean_up(result, delivered, is_wanted=self.is_wanted, is_ready=not setback)
        ended = self._ended(result, workspace.tip, consumer.now(), zone)
        return replace(ended, delivered=delivered, setback=setback, of_worktree=of_worktree)

    def _usage(self, consumer: EventConsumer) -> Usage:
        """Return the usage of a run that failed around its runner: as the runner gave it, or else as last reported."""
        return self.answered or usage_so_far(consumer.log, self.plan.started.run)

    def _reporter(self, consumer: EventConsumer, relay: Callable[[TextDelta, TextDeltaPosition], None]) -> Report:
        """Return the function that records each step, and relays streamed text."""

        def report(step: RunStepEvent | QuotaReadingRecorded | TextDelta) -> None:
            if isinstance(step, TextDelta):
                relay(step, self.text.add(step))
                return
            consumer.append([step], self.seq)
            self.session = progress_after(self.session, [step])
            if isinstance(step, ModelTextWritten):
                self.text.finish(step.text.content)

        return report

    def _partial(self, result: RunResult) -> Text | None:
        """Return as much of an answer as a run gave that has no reply."""
        latest = self.text.latest() if result.outcome == "stopped" or self.guard.halt else ""
        text = "\n\n".join(filter(None, (result.answered, "" if result.answered.endswith(latest) else latest)))
        return Text.of(text) if text else None

    def _prepare(self, consumer: EventConsumer, environment: RunEnvironmentBuilder, workspace: RunWorkspace) -> None:
        if self.inputs.problem:
            raise Refused(self.inputs.problem)
        if (workdir := Path(self.plan.started.workdir)).is_dir():
            for seq, attachments in self.plan.attachments:
                write_attachments(consumer.log, workdir, seq, attachments)
        workspace.prepare(
            self.held, lambda: {name: environment.resolve(each) for name, each in self.inputs.env.items()}
        )

    def _ended(self, result: RunResult, tip: str | None, now: datetime, zone: tzinfo) -> RunConclusion:
        plan = self.plan
        started = plan.started
        is_ok = result.outcome == "ok"
        halt = self.guard.halt
        finished = RunFinished(
            agent=started.agent,
            run=started.run,
            outcome=result.outcome,
            usage=result.usage,
            model=result.model,
            reply=Text.of(result.reply) if is_ok else None,
            error=Text.of(result.error) if result.error else None,
            drained=result.outcome == "interrupted" and self.cancel.is_set(),
            retry_at=result.retry_at,
            partial=self._partial(result),
            session=self.session,
        )
        is_posted = is_ok and plan.message and plan.message.origin
        return RunConclusion(
            finished,
            of_account=None
            if plan.handed_in
            else AccountOutcome(plan.account, result.outcome, result.retry_at, result.limited_model),
            cap=halt.cap if halt and not is_ok else None,
            signals=signals_in(result.reply, started.task, plan.issue, now, zone),
            progressed=bool(plan.issue and tip and plan.workspace and plan.workspace.tip() != tip),
            reply_content=parse_reply(result.reply, Path(started.workdir)) if is_posted else None,
        )

    def _answer(
        self,
        runner: Runner,
        request: RunRequest,
        consumer: EventConsumer,
        workspace: RunWorkspace,
        checks: ProjectChecks | None,
        zone: tzinfo,
    ) -> RunResult:
        """Get the run's result: from the runner, unless its work needs no model."""
        report = workspace.report
        if handed_in := self.plan.handed_in:
            report(
                ReplyNoticeAdded(run=request.run, text=Text.of("The work was finished before, so no model is asked."))
            )
            return RunResult(outcome="ok", reply=read_string(consumer.log, handed_in))
        if (step := self.plan.workflow_step) and step.role.kind == "ship":
            return step.ship(consumer.log, consumer.now().astimezone(zone).date())
        stored = self.inputs.records[0].event
        assert isinstance(stored, RunStarted)
        append = partial(consumer.append, cause=self.seq)
        resumer = SessionResumer(self.plan, stored.prompt, consumer.log, append, self.mailbox.hand_back)

        def ask(admitted: RunRequest, guarded: Report) -> RunResult:
            briefing = workspace.set_up(checks) if checks else ""
            with (
                recording_changes(self.instance, admitted, *workspace.folders, workspace.fresh_at, report),
                workspace.guarding_refs(),
            ):
                expanded = self._with_command(admitted, consumer, report)
                return resumer.run(expanded, briefing, lambda briefed: runner(briefed, guarded, self.cancel))

        result = self.guard.watch(request, runner_of(stored.runner, request.command), report, ask)
        self.answered = result.usage
        unsaid = [question for question in self.mailbox.questions if question not in result.reply]
        return replace(result, reply="\n\n".join((result.reply, *unsaid)).lstrip()) if unsaid else result

    def _deliver(
        self, reply: str, consumer: EventConsumer, checks: ProjectChecks, zone: tzinfo
    ) -> WorkDeliveryAttempted | None:
        """Deliver the work of a change or of a workflow's step. None unless the agent says that it is done."""
        plan = self.plan
        signals = signals_in(reply, plan.started.task, None, consumer.now(), zone)
        is_done = says_done(signals, expects_signal=plan.expects_signal)
        with consumer.lock:
            consumer.folds.catch_up()
            task = consumer.folds.add(Board()).tasks.get(plan.started.task or "")
            if task and not plan.handed_in and must_go_on(task, signals):
                return None
        if plan.change_step and (is_done or plan.change_step.is_completed):
            return plan.change_step.deliver(reply, checks, lambda event: consumer.append([event], self.seq))
        if not (is_done and (step := plan.workflow_step)):
            return None

        def hand_in() -> str:
            handed_in = WorkHandedIn(workflow=step.role.workflow, task=step.task, reply=Text.of(reply))
            [stored] = consumer.append([handed_in], self.seq)
            assert isinstance(stored.event, WorkHandedIn)
            # The stored text has its secrets masked, and the paths in a plan go into events unmasked.
            return read_string(consumer.log, stored.event.reply)

        return step.deliver(hand_in, checks)

    def _with_command(self, request: RunRequest, consumer: EventConsumer, report: Report) -> RunRequest:
        """Add the expansion of a slash command to the prompt, if the message or task is one.

        A resumed run keeps the earlier run's expansion, so that its shell blocks do not run again.
        """
        request_text = self.plan.request_text
        assets = request.assets.catalogue
        attempts = steps_of_all_attempts(consumer.log, self.plan.resumes) if self.plan.resumes else []
        expanded = [step for step in attempts if isinstance(step, SlashCommandExpanded)]
        if expanded:
            return replace(request, user=request.user + read_string(consumer.log, expanded[0].text))
        if not (request_text and (assets.commands or assets.skills)):
            return request
        if not (found := expand_slash_command(read_string(consumer.log, request_text), request, self.cancel)):
            return request
        name, body = found
        text = Text.of(WORDING.command.format(name=name) + body)
        report(SlashCommandExpanded(run=request.run, name=name, text=text))
        return replace(request, user=request.user + text.content)

    def _request(self, consumer: EventConsumer) -> RunRequest:
        plan, started, message = self.plan, self.plan.started, self.plan.message
        place = message.origin.place if message and message.origin else None
        token = self.inputs.token
        url = self.inputs.gateway or gateway_url(self.instance)
        spec = RUNNERS[started.runner]
        if token and spec.traits.uses_mcp and not self.inputs.gateway:
            url = await_gateway(self.instance, _GATEWAY_TIMEOUT_S)
        servers = tuple(self.inputs.servers)
        if token and url:
            fleet_server = McpServerConfig(OWN_SERVER, f"{url}/mcp", {"Authorization": "FLEETLOG_MCP_AUTHORIZATION"})
            servers = (fleet_server, *servers)
        marks = {
            "FLEETLOG_MCP_URL": url and f"{url}/mcp",
            "FLEETLOG_MCP_TOKEN": token,
            "FLEETLOG_MCP_AUTHORIZATION": token and f"Bearer {token}",
            FLEET_MARK: self.instance.id,
            "FLEETLOG_ROOT": str(self.instance.root),
            "FLEETLOG_AGENT": started.agent,
            "FLEETLOG_RUN": started.run,
            "FLEETLOG_TASK": started.task,
            "FLEETLOG_CLAIM": plan.claim,
            # Claude Code would otherwise load every connector of the operator's claude.ai account.
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }
        return RunRequest(
            run=started.run,
            system=self.inputs.system,
            user=self.inputs.user,
            workdir=Path(started.workdir),
            env=self.inputs.env | {name: value for name, value in marks.items() if value},
            scratch=self.instance.runtime,
            timeout=plan.settings.timeout,
            silence=plan.settings.silence,
            model=started.model,
            command=plan.settings.command,
            max_turns=(message.max_turns if message else None) or plan.settings.max_turns,
            servers=() if started.mode == "plan" and not spec.filters_mcp_tools else servers,
            mode=started.mode,
            endpoint=self.inputs.endpoint,
            window=plan.window,
            images=images_among(Path(started.workdir), started.trigger, message.attachments if message else ()),
            mailbox=self.mailbox,
            leftovers=leftovers_list(self.instance, started.run),
            thread=f"{started.agent} {plan.thread}",
            approver=ApprovalGate(consumer, started.agent, started.run, self.seq, place, self.instance.root),
        )
