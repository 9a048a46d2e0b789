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
from fleetlog.actors.agent.attachments import enclosed_in, images_among, unpack
from fleetlog.actors.agent.control_words import words_in
from fleetlog.actors.agent.environment.run_environment import RunEnvironment
from fleetlog.actors.agent.run_plan import WORDING, RunPlan
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, Runner, RunRequest, RunResult
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.slash_commands import expansion
from fleetlog.actors.agent.workflow_step import WorkflowStep
from fleetlog.actors.host.diffs import changes_since
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.actors.instance.run_tokens import await_gateway, gateway_url
from fleetlog.actors.operations.runs.receipts import steps_through, usage_so_far
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.errors import ActorReplaced, Refused
from fleetlog.events.live import DeltaPosition, TextDelta
from fleetlog.events.log.codec import with_texts
from fleetlog.events.log.protocol import string
from fleetlog.events.rules.chat.replies import ReplyContent
from fleetlog.events.rules.fleet.models import backend_name
from fleetlog.events.rules.parsing.control_words import TaskSignal
from fleetlog.events.rules.scheduling.jobs import says_done
from fleetlog.events.runs import (
    CheckedOut,
    CommandExpanded,
    RunFinished,
    RunNoted,
    RunStep,
    TextWritten,
    ToolCalled,
    Usage,
    UsageReported,
    WorkChanged,
)
from fleetlog.events.settings import OWN_SERVER
from fleetlog.events.text import Text
from fleetlog.events.workflows import WorkDelivered, WorkHandedIn

_GATEWAY_PATIENCE_S = 20


class FinishedRun(Struct, frozen=True):
    finished: RunFinished
    backend: str | None = None  # None where the outcome says nothing of one
    retry_at: datetime | None = None
    words: tuple[TaskSignal, ...] = ()
    progressed: bool = False  # whether it made a commit in its worktree
    enclosed: ReplyContent | None = None
    delivered: WorkDelivered | None = None


class Run(Struct):
    seq: int  # of its start
    plan: RunPlan
    inputs: RunInputs
    instance: Instance
    cancel: CancelToken = field(default_factory=CancelToken)
    # The agent keeps these two up to date.
    delegated: Usage = Usage()  # what its subagents have spent
    is_wanted: bool = True  # whether its task is still on the board

    def perform(
        self, runner: Runner, consumer: Consumer, relay: Callable[[TextDelta, DeltaPosition], None], zone: tzinfo
    ) -> FinishedRun:
        started, report = self.plan.started, self._reporter(consumer, relay)
        workflow_step, tip, delivered = self.plan.workflow_step, None, None
        setting = (consumer.setup.settings, self.plan.settings, RUNNERS[started.runner], self.inputs.layers)
        environment = RunEnvironment(self.instance, *setting, consumer.log, consumer.name, self.seq)
        try:
            tip, began = self._prepare(consumer, environment, report), time.time()
            with environment.around(self._request(consumer), report, self.cancel) as request:
                result = self._answer(runner, request, consumer, report, zone)
                self._record_changes(consumer, tip or started.commit, began)
                if workflow_step and result.outcome == "ok":
                    delivered = self._deliver(workflow_step, result.reply, request, consumer, report, zone)
        except ActorReplaced:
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
                workflow_step.clear_up(result, delivered, is_wanted=self.is_wanted)
        return self._ended(result, delivered, tip, consumer.now(), zone)

    def _reporter(self, consumer: Consumer, relay: Callable[[TextDelta, DeltaPosition], None]) -> Report:
        """It records each step, and halts a run that has overspent."""
        overspent, goes_on = None, False
        block, ordinal = -1, DeltaPosition(0, 0)

        def report(step: RunStep | ReadingRecorded | TextDelta) -> None:
            nonlocal overspent, goes_on, block, ordinal
            if isinstance(step, TextDelta):
                ordinal = (
                    DeltaPosition(ordinal.series, ordinal.number + 1)
                    if step.block == block
                    else DeltaPosition(ordinal.series + 1, 0)
                )
                block = step.block
                return relay(step, ordinal)
            consumer.append([step], self.seq)
            if isinstance(step, UsageReported):
                overspent = self.plan.allowance.passed_by(step.usage + self.delegated)
            elif isinstance(step, TextWritten | ToolCalled):
                goes_on = isinstance(step, ToolCalled)
            # An answer that is paid for is not thrown away: only a run that would ask the model again is ended.
            return self.cancel("capped", overspent) if overspent and goes_on else None

        return report

    def _prepare(self, consumer: Consumer, environment: RunEnvironment, report: Report) -> str | None:
        """Its folder. Returns the commit that its worktree is at, if it has one."""
        if self.inputs.problem:
            raise Refused(self.inputs.problem)
        started, message, workspace = self.plan.started, self.plan.message, self.plan.workspace
        if message and (workdir := Path(started.workdir)).is_dir():
            unpack(consumer.log, workdir, started.trigger, message.attachments)
        if not workspace:
            return None
        if self.plan.workflow_step:
            self.plan.workflow_step.prepare()
        else:
            workspace.prepare({name: environment.resolve(value) for name, value in self.inputs.env.items()})
        if tip := workspace.tip():
            report(CheckedOut(run=started.run, branch=workspace.branch, commit=tip))
        return tip

    def _record_changes(self, consumer: Consumer, commit: str | None, began: float) -> None:
        started = self.plan.started
        with suppress(Refused, OSError):
            if commit and (diff := changes_since(Path(started.workdir), commit, began)):
                consumer.append([WorkChanged(run=started.run, diff=Text.of(diff))], self.seq)

    def _ended(
        self, result: RunResult, delivered: WorkDelivered | None, tip: str | None, now: datetime, zone: tzinfo
    ) -> FinishedRun:
        plan, started, is_ok = self.plan, self.plan.started, result.outcome == "ok"
        reached = result.outcome == "capped" and plan.allowance.passed_by(result.usage + self.delegated)
        finished = RunFinished(
            agent=started.agent,
            run=started.run,
            outcome=result.outcome,
            usage=result.usage,
            model=result.model,
            reply=Text.of(result.reply) if is_ok else None,
            error=Text.of(error) if (error := reached or result.error) else None,
            drained=result.outcome == "interrupted",
        )
        is_posted = is_ok and plan.message and plan.message.origin
        return FinishedRun(
            finished,
            backend=None
            if plan.workflow_step and plan.workflow_step.handed_in
            else backend_name(started.runner, started.model),
            retry_at=result.retry_at,
            words=words_in(result.reply, started.task, plan.issue, now, zone),
            progressed=bool(plan.workspace and not plan.workflow_step and plan.workspace.tip() != tip),
            enclosed=enclosed_in(result.reply, Path(started.workdir)) if is_posted else None,
            delivered=delivered,
        )

    def _answer(
        self, runner: Runner, request: RunRequest, consumer: Consumer, report: Report, zone: tzinfo
    ) -> RunResult:
        if (workflow_step := self.plan.workflow_step) and workflow_step.handed_in:
            report(RunNoted(run=request.run, text=Text.of("The work was finished before, so no model is asked.")))
            return RunResult(outcome="ok", reply=string(consumer.log, workflow_step.handed_in))
        if workflow_step and workflow_step.role.kind == "ship":
            return workflow_step.ship(consumer.log, consumer.now().astimezone(zone).date())
        return runner(self._with_command(request, consumer, report), report, self.cancel)

    def _deliver(
        self,
        workflow_step: WorkflowStep,
        reply: str,
        request: RunRequest,
        consumer: Consumer,
        report: Report,
        zone: tzinfo,
    ) -> WorkDelivered | None:
        """None unless the agent says that it is done."""
        words = words_in(reply, workflow_step.task, None, consumer.now(), zone)
        if not says_done(words, expects_signal=self.plan.expects_signal):
            return None

        def hand_in() -> str:
            handed_in = WorkHandedIn(
                workflow=workflow_step.role.workflow, task=workflow_step.task, reply=Text.of(reply)
            )
            [stored] = consumer.append([handed_in], self.seq)
            assert isinstance(stored.event, WorkHandedIn)
            # As it is stored, with its secrets masked, since a plan's paths become facts.
            return string(consumer.log, stored.event.reply)

        report(found := workflow_step.deliver(hand_in, consumer.log, request, report, self.cancel))
        return found

    def _with_command(self, request: RunRequest, consumer: Consumer, report: Report) -> RunRequest:
        """A run that goes on from another's steps keeps what that one's shell blocks printed."""
        asked, assets = self.plan.asked, request.assets.catalogue
        step = next((step for step in request.earlier if isinstance(step, CommandExpanded)), None)
        may_be_one = not step and (assets.commands or assets.skills)
        if may_be_one and asked and (found := expansion(string(consumer.log, asked), request, self.cancel)):
            text = Text.of(WORDING.command.format(name=found[0]) + found[1])
            report(step := CommandExpanded(run=request.run, name=found[0], text=text))
        return replace(request, user=request.user + step.text.said) if step else request

    def _request(self, consumer: Consumer) -> RunRequest:
        plan, started, message = self.plan, self.plan.started, self.plan.message
        place = message.origin.place if message and message.origin else None
        token, url = self.inputs.token, gateway_url(self.instance)
        spec = RUNNERS[started.runner]
        if token and spec.traits.uses_mcp:
            url = await_gateway(self.instance, _GATEWAY_PATIENCE_S)
        own = (
            [McpServerConfig(OWN_SERVER, f"{url}/mcp", {"Authorization": "FLEETLOG_MCP_AUTHORIZATION"})]
            if token and url
            else []
        )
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
            servers=() if started.mode == "plan" and not spec.filters_mcp_tools else (*own, *self.inputs.servers),
            max_usd=plan.allowance.usd,
            mode=started.mode,
            endpoint=self.inputs.endpoint,
            window=plan.window,
            images=images_among(Path(started.workdir), started.trigger, message.attachments if message else ()),
            earlier=with_texts(consumer.log, steps_through(consumer.log, plan.resumes)) if plan.resumes else (),
            owner=ApprovalGate(consumer, started.agent, started.run, self.seq, place, self.instance.root),
        )
