"""One run, from its recorded start to the event that ends it. It goes on beside the agent's loop."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.agent.approval_gate import ApprovalGate
from fleetlog.actors.agent.attachments import images_among, parse_reply, write_attachments
from fleetlog.actors.agent.control_words import signals_in
from fleetlog.actors.agent.environment.run_environment import RunEnvironmentBuilder
from fleetlog.actors.agent.run_plan import WORDING, RunPlan
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, Runner, RunRequest, RunResult
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.slash_commands import expand_slash_command
from fleetlog.actors.agent.workflow_step import WorkflowTaskContext
from fleetlog.actors.host.diffs import changes_since
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.actors.instance.run_tokens import await_gateway, gateway_url
from fleetlog.actors.operations.runs.receipts import steps_of_all_attempts, usage_so_far
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.errors import Refused, StaleActorError
from fleetlog.events.live import TextDelta, TextDeltaPosition
from fleetlog.events.log.codec import with_texts
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.chat.replies import ReplyContent
from fleetlog.events.rules.fleet.models import backend_name
from fleetlog.events.rules.parsing.control_words import ResolvedControlWord
from fleetlog.events.rules.scheduling.jobs import says_done
from fleetlog.events.runs import (
    ModelTextWritten,
    ReplyNoticeAdded,
    RunDiffRecorded,
    RunFinished,
    RunStepEvent,
    SlashCommandExpanded,
    ToolCalled,
    Usage,
    UsageReported,
    WorktreeCheckedOut,
)
from fleetlog.events.settings import OWN_SERVER
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkDeliveryAttempted, WorkHandedIn

_GATEWAY_TIMEOUT_S = 20


class RunConclusion(Struct, frozen=True):
    """A run's last event, with the facts that the rules need to close its message or task."""

    finished: RunFinished
    backend: str | None = None  # None where the outcome says nothing about a backend
    retry_at: datetime | None = None
    signals: tuple[ResolvedControlWord, ...] = ()
    progressed: bool = False  # whether it made a commit in its worktree
    reply_content: ReplyContent | None = None
    delivered: WorkDeliveryAttempted | None = None


class RunExecutor(Struct):
    """One run in progress: it prepares the folder, calls the runner, and delivers the work."""

    seq: int  # of its start
    plan: RunPlan
    inputs: RunInputs
    instance: Instance
    cancel: CancelToken = field(default_factory=CancelToken)
    # The agent keeps these two up to date.
    delegated: Usage = Usage()  # what its subagents have spent
    is_wanted: bool = True  # whether its task is still on the board

    def perform(
        self,
        runner: Runner,
        consumer: EventConsumer,
        relay: Callable[[TextDelta, TextDeltaPosition], None],
        zone: tzinfo,
    ) -> RunConclusion:
        """Carry the run out, and return how it ended. Every failure but StaleActorError becomes its outcome."""
        started = self.plan.started
        workflow_step = self.plan.workflow_step
        report = self._reporter(consumer, relay)
        environment = RunEnvironmentBuilder(
            self.instance,
            consumer.settings_state.settings,
            self.plan.settings,
            RUNNERS[started.runner],
            self.inputs.layers,
            consumer.log,
            consumer.name,
            self.seq,
        )
        tip = None
        delivered = None
        try:
            tip = self._prepare(consumer, environment, report)
            began = time.time()
            with environment.prepare(self._request(consumer), report, self.cancel) as request:
                result = self._answer(runner, request, consumer, report, zone)
                self._record_changes(consumer, tip or started.commit, began)
                if workflow_step and result.outcome == "ok":
                    delivered = self._deliver(workflow_step, result.reply, request, consumer, report, zone)
        except StaleActorError:
            raise
        except Refused as refusal:
            outcome, error = self.cancel.reason or ("missing", str(refusal))
            result = RunResult(outcome=outcome, error=error, usage=usage_so_far(consumer.log, started.run))
        except Exception as fault:  # noqa: BLE001 - the run must be closed whatever went wrong
            structlog.get_logger().exception("the runner failed")
            usage = usage_so_far(consumer.log, started.run)
            result = RunResult(outcome="crash", error=f"Fleetlog could not finish the run: {fault}", usage=usage)
        if workflow_step:
            with suppress(Refused, OSError):  # then the worktree stays, and nothing is lost
                workflow_step.clean_up(result, delivered, is_wanted=self.is_wanted)
        return self._ended(result, delivered, tip, consumer.now(), zone)

    def _reporter(self, consumer: EventConsumer, relay: Callable[[TextDelta, TextDeltaPosition], None]) -> Report:
        """Return the function that records each step, relays streamed text, and cancels a run that has overspent."""
        overspent = None
        will_ask_again = False
        block = -1
        position = TextDeltaPosition(0, 0)

        def report(step: RunStepEvent | QuotaReadingRecorded | TextDelta) -> None:
            nonlocal overspent, will_ask_again, block, position
            if isinstance(step, TextDelta):
                if step.block == block:
                    position = TextDeltaPosition(position.series, position.number + 1)
                else:
                    position = TextDeltaPosition(position.series + 1, 0)
                block = step.block
                relay(step, position)
                return
            consumer.append([step], self.seq)
            if isinstance(step, UsageReported):
                overspent = self.plan.allowance.exceeded_by(step.usage + self.delegated)
            elif isinstance(step, ModelTextWritten | ToolCalled):
                will_ask_again = isinstance(step, ToolCalled)
            # An answer that is paid for is not thrown away: only a run that would ask the model again is ended.
            if overspent and will_ask_again:
                self.cancel("capped", overspent)

        return report

    def _prepare(self, consumer: EventConsumer, environment: RunEnvironmentBuilder, report: Report) -> str | None:
        """Prepare the run's folder. Return the commit that its worktree is at, if it has one."""
        if self.inputs.problem:
            raise Refused(self.inputs.problem)
        started, message, workspace = self.plan.started, self.plan.message, self.plan.workspace
        if message and (workdir := Path(started.workdir)).is_dir():
            write_attachments(consumer.log, workdir, started.trigger, message.attachments)
        if not workspace:
            return None
        if self.plan.workflow_step:
            self.plan.workflow_step.prepare()
        else:
            workspace.prepare({name: environment.resolve(value) for name, value in self.inputs.env.items()})
        if tip := workspace.tip():
            report(WorktreeCheckedOut(run=started.run, branch=workspace.branch, commit=tip))
        return tip

    def _record_changes(self, consumer: EventConsumer, commit: str | None, began: float) -> None:
        started = self.plan.started
        with suppress(Refused, OSError):
            if commit and (diff := changes_since(Path(started.workdir), commit, began)):
                consumer.append([RunDiffRecorded(run=started.run, diff=Text.of(diff))], self.seq)

    def _ended(
        self, result: RunResult, delivered: WorkDeliveryAttempted | None, tip: str | None, now: datetime, zone: tzinfo
    ) -> RunConclusion:
        plan = self.plan
        started = plan.started
        is_ok = result.outcome == "ok"
        cap_reached = result.outcome == "capped" and plan.allowance.exceeded_by(result.usage + self.delegated)
        error = cap_reached or result.error
        finished = RunFinished(
            agent=started.agent,
            run=started.run,
            outcome=result.outcome,
            usage=result.usage,
            model=result.model,
            reply=Text.of(result.reply) if is_ok else None,
            error=Text.of(error) if error else None,
            drained=result.outcome == "interrupted",
        )
        is_posted = is_ok and plan.message and plan.message.origin
        asked_no_model = plan.workflow_step and plan.workflow_step.handed_in
        return RunConclusion(
            finished,
            backend=None if asked_no_model else backend_name(started.runner, started.model),
            retry_at=result.retry_at,
            signals=signals_in(result.reply, started.task, plan.issue, now, zone),
            progressed=bool(plan.workspace and not plan.workflow_step and plan.workspace.tip() != tip),
            reply_content=parse_reply(result.reply, Path(started.workdir)) if is_posted else None,
            delivered=delivered,
        )

    def _answer(
        self, runner: Runner, request: RunRequest, consumer: EventConsumer, report: Report, zone: tzinfo
    ) -> RunResult:
        """Get the run's result: from the runner, unless its workflow step needs no model."""
        workflow_step = self.plan.workflow_step
        if workflow_step and workflow_step.handed_in:
            report(
                ReplyNoticeAdded(run=request.run, text=Text.of("The work was finished before, so no model is asked."))
            )
            return RunResult(outcome="ok", reply=read_string(consumer.log, workflow_step.handed_in))
        if workflow_step and workflow_step.role.kind == "ship":
            return workflow_step.ship(consumer.log, consumer.now().astimezone(zone).date())
        return runner(self._with_command(request, consumer, report), report, self.cancel)

    def _deliver(
        self,
        workflow_step: WorkflowTaskContext,
        reply: str,
        request: RunRequest,
        consumer: EventConsumer,
        report: Report,
        zone: tzinfo,
    ) -> WorkDeliveryAttempted | None:
        """Deliver a workflow step's work. None unless the agent says that it is done."""
        signals = signals_in(reply, workflow_step.task, None, consumer.now(), zone)
        if not says_done(signals, expects_signal=self.plan.expects_signal):
            return None

        def hand_in() -> str:
            handed_in = WorkHandedIn(
                workflow=workflow_step.role.workflow, task=workflow_step.task, reply=Text.of(reply)
            )
            [stored] = consumer.append([handed_in], self.seq)
            assert isinstance(stored.event, WorkHandedIn)
            # The stored text has its secrets masked, and the paths in a plan go into events unmasked.
            return read_string(consumer.log, stored.event.reply)

        delivered = workflow_step.deliver(hand_in, consumer.log, request, report, self.cancel)
        report(delivered)
        return delivered

    def _with_command(self, request: RunRequest, consumer: EventConsumer, report: Report) -> RunRequest:
        """Add the expansion of a slash command to the prompt, if the message or task is one.

        A resumed run keeps the earlier run's expansion, so that its shell blocks do not run again.
        """
        request_text = self.plan.request_text
        assets = request.assets.catalogue
        step = next((step for step in request.earlier if isinstance(step, SlashCommandExpanded)), None)
        may_be_command = not step and (assets.commands or assets.skills)
        typed = read_string(consumer.log, request_text) if may_be_command and request_text else None
        if typed is not None and (found := expand_slash_command(typed, request, self.cancel)):
            name, body = found
            step = SlashCommandExpanded(
                run=request.run, name=name, text=Text.of(WORDING.command.format(name=name) + body)
            )
            report(step)
        return replace(request, user=request.user + step.text.content) if step else request

    def _request(self, consumer: EventConsumer) -> RunRequest:
        plan, started, message = self.plan, self.plan.started, self.plan.message
        place = message.origin.place if message and message.origin else None
        token = self.inputs.token
        url = gateway_url(self.instance)
        spec = RUNNERS[started.runner]
        if token and spec.traits.uses_mcp:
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
            max_usd=plan.allowance.usd,
            mode=started.mode,
            endpoint=self.inputs.endpoint,
            window=plan.window,
            images=images_among(Path(started.workdir), started.trigger, message.attachments if message else ()),
            earlier=with_texts(consumer.log, steps_of_all_attempts(consumer.log, plan.resumes)) if plan.resumes else (),
            approver=ApprovalGate(consumer, started.agent, started.run, self.seq, place, self.instance.root),
        )
