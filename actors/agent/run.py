"""One run, from its recorded start to the event that ends it. It goes on beside the agent's loop."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.agent.approval_gate import Asking
from fleetlog.actors.agent.attachments import enclosed_in, images_among, unpack
from fleetlog.actors.agent.control_words import words_in
from fleetlog.actors.agent.environment.run_environment import Outfitter
from fleetlog.actors.agent.run_plan import WORDING, Opening
from fleetlog.actors.agent.runners.protocol import Halt, Report, Request, Result, Runner
from fleetlog.actors.agent.slash_commands import expansion
from fleetlog.actors.agent.workflow_step import Duty
from fleetlog.actors.host.diffs import changes_since
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.mcp_servers import Server
from fleetlog.actors.instance.run_tokens import await_gateway, gateway_url
from fleetlog.actors.operations.runs.receipts import steps_through, usage_so_far
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.actors.runtime.run_inputs import Briefing
from fleetlog.events.budget import ReadingRecorded
from fleetlog.events.errors import Refused, Replaced
from fleetlog.events.live import Delta, Ordinal
from fleetlog.events.log.codec import with_texts
from fleetlog.events.log.protocol import string
from fleetlog.events.rules.chat.replies import Enclosed
from fleetlog.events.rules.fleet.models import backend_name
from fleetlog.events.rules.parsing.control_words import Said
from fleetlog.events.rules.scheduling.jobs import says_done
from fleetlog.events.runs import (
    CheckedOut,
    CommandExpanded,
    Noted,
    RunFinished,
    Step,
    TextWritten,
    ToolCalled,
    Usage,
    UsageReported,
    WorkChanged,
)
from fleetlog.events.settings import OWN_SERVER
from fleetlog.events.text import Text
from fleetlog.events.workflows import Delivered, WorkHandedIn

_GATEWAY_PATIENCE_S = 20


class Ended(Struct, frozen=True):
    finished: RunFinished
    backend: str | None = None  # None where the outcome says nothing of one
    retry_at: datetime | None = None
    words: tuple[Said, ...] = ()
    progressed: bool = False  # whether it made a commit in its worktree
    enclosed: Enclosed | None = None
    delivered: Delivered | None = None


class Run(Struct):
    seq: int  # of its start
    opening: Opening
    briefing: Briefing
    instance: Instance
    halt: Halt = field(default_factory=Halt)
    # The agent keeps these two up to date.
    delegated: Usage = Usage()  # what its subagents have spent
    is_wanted: bool = True  # whether its task is still on the board

    def perform(
        self, runner: Runner, consumer: Consumer, relay: Callable[[Delta, Ordinal], None], zone: tzinfo
    ) -> Ended:
        started, report = self.opening.started, self._reporter(consumer, relay)
        duty, tip, delivered = self.opening.duty, None, None
        setting = (consumer.setup.settings, self.opening.settings, started.runner, self.briefing.layers)
        outfitter = Outfitter(self.instance, *setting, consumer.log, consumer.name, self.seq)
        try:
            tip, began = self._prepare(consumer, outfitter, report), time.time()
            with outfitter.around(self._request(consumer), report, self.halt) as request:
                result = self._answer(runner, request, consumer, report, zone)
                self._record_changes(consumer, tip or started.commit, began)
                if duty and result.outcome == "ok":
                    delivered = self._deliver(duty, result.reply, request, consumer, report, zone)
        except Replaced:
            raise
        except Refused as refusal:
            outcome, error = self.halt.reason or ("missing", str(refusal))
            result = Result(outcome=outcome, error=error, usage=usage_so_far(consumer.log, started.run))
        except Exception as fault:  # noqa: BLE001 - the run must be closed whatever went wrong
            structlog.get_logger().exception("the runner failed")
            usage = usage_so_far(consumer.log, started.run)
            result = Result(outcome="crash", error=f"Fleetlog could not finish the run: {fault}", usage=usage)
        if duty:
            with suppress(Refused, OSError):  # then the worktree stays, and nothing is lost
                duty.clear_up(result, delivered, is_wanted=self.is_wanted)
        return self._ended(result, delivered, tip, consumer.now(), zone)

    def _reporter(self, consumer: Consumer, relay: Callable[[Delta, Ordinal], None]) -> Report:
        """It records each step, and halts a run that has overspent."""
        overspent, goes_on = None, False
        block, ordinal = -1, Ordinal(0, 0)

        def report(step: Step | ReadingRecorded | Delta) -> None:
            nonlocal overspent, goes_on, block, ordinal
            if isinstance(step, Delta):
                ordinal = (
                    Ordinal(ordinal.series, ordinal.number + 1)
                    if step.block == block
                    else Ordinal(ordinal.series + 1, 0)
                )
                block = step.block
                return relay(step, ordinal)
            consumer.append([step], self.seq)
            if isinstance(step, UsageReported):
                overspent = self.opening.allowance.passed_by(step.usage + self.delegated)
            elif isinstance(step, TextWritten | ToolCalled):
                goes_on = isinstance(step, ToolCalled)
            # An answer that is paid for is not thrown away: only a run that would ask the model again is ended.
            return self.halt("capped", overspent) if overspent and goes_on else None

        return report

    def _prepare(self, consumer: Consumer, outfitter: Outfitter, report: Report) -> str | None:
        """Its folder. Returns the commit that its worktree is at, if it has one."""
        if self.briefing.problem:
            raise Refused(self.briefing.problem)
        started, message, workspace = self.opening.started, self.opening.message, self.opening.workspace
        if message and (workdir := Path(started.workdir)).is_dir():
            unpack(consumer.log, workdir, started.trigger, message.attachments)
        if not workspace:
            return None
        if self.opening.duty:
            self.opening.duty.prepare()
        else:
            workspace.prepare({name: outfitter.resolve(value) for name, value in self.briefing.env.items()})
        if tip := workspace.tip():
            report(CheckedOut(run=started.run, branch=workspace.branch, commit=tip))
        return tip

    def _record_changes(self, consumer: Consumer, commit: str | None, began: float) -> None:
        started = self.opening.started
        with suppress(Refused, OSError):
            if commit and (diff := changes_since(Path(started.workdir), commit, began)):
                consumer.append([WorkChanged(run=started.run, diff=Text.of(diff))], self.seq)

    def _ended(
        self, result: Result, delivered: Delivered | None, tip: str | None, now: datetime, zone: tzinfo
    ) -> Ended:
        opening, started, is_ok = self.opening, self.opening.started, result.outcome == "ok"
        reached = result.outcome == "capped" and opening.allowance.passed_by(result.usage + self.delegated)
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
        is_posted = is_ok and opening.message and opening.message.origin
        return Ended(
            finished,
            backend=None if opening.duty and opening.duty.handed_in else backend_name(started.runner, started.model),
            retry_at=result.retry_at,
            words=words_in(result.reply, started.task, opening.issue, now, zone),
            progressed=bool(opening.workspace and not opening.duty and opening.workspace.tip() != tip),
            enclosed=enclosed_in(result.reply, Path(started.workdir)) if is_posted else None,
            delivered=delivered,
        )

    def _answer(self, runner: Runner, request: Request, consumer: Consumer, report: Report, zone: tzinfo) -> Result:
        if (duty := self.opening.duty) and duty.handed_in:
            report(Noted(run=request.run, text=Text.of("The work was finished before, so no model is asked.")))
            return Result(outcome="ok", reply=string(consumer.log, duty.handed_in))
        if duty and duty.role.duty == "ship":
            return duty.ship(consumer.log, consumer.now().astimezone(zone).date())
        return runner(self._with_command(request, consumer, report), report, self.halt)

    def _deliver(
        self, duty: Duty, reply: str, request: Request, consumer: Consumer, report: Report, zone: tzinfo
    ) -> Delivered | None:
        """None unless the agent says that it is done."""
        words = words_in(reply, duty.task, None, consumer.now(), zone)
        if not says_done(words, expects_signal=self.opening.expects_signal):
            return None

        def hand_in() -> str:
            handed_in = WorkHandedIn(workflow=duty.role.workflow, task=duty.task, reply=Text.of(reply))
            [stored] = consumer.append([handed_in], self.seq)
            assert isinstance(stored.event, WorkHandedIn)
            # As it is stored, with its secrets masked, since a plan's paths become facts.
            return string(consumer.log, stored.event.reply)

        report(found := duty.deliver(hand_in, consumer.log, request, report, self.halt))
        return found

    def _with_command(self, request: Request, consumer: Consumer, report: Report) -> Request:
        """A run that goes on from another's steps keeps what that one's shell blocks printed."""
        asked, assets = self.opening.asked, request.kit.assets
        step = next((step for step in request.earlier if isinstance(step, CommandExpanded)), None)
        may_be_one = not step and (assets.commands or assets.skills)
        if may_be_one and asked and (found := expansion(string(consumer.log, asked), request, self.halt)):
            text = Text.of(WORDING.command.format(name=found[0]) + found[1])
            report(step := CommandExpanded(run=request.run, name=found[0], text=text))
        return replace(request, user=request.user + step.text.said) if step else request

    def _request(self, consumer: Consumer) -> Request:
        opening, started, message = self.opening, self.opening.started, self.opening.message
        place = message.origin.place if message and message.origin else None
        token, url = self.briefing.token, gateway_url(self.instance)
        if token and started.runner != "command":
            url = await_gateway(self.instance, _GATEWAY_PATIENCE_S)
        own = (
            [Server(OWN_SERVER, f"{url}/mcp", {"Authorization": "FLEETLOG_MCP_AUTHORIZATION"})] if token and url else []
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
            "FLEETLOG_CLAIM": opening.claim,
            # Claude Code would otherwise load every connector of the operator's claude.ai account.
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
        }
        return Request(
            run=started.run,
            system=self.briefing.system,
            user=self.briefing.user,
            workdir=Path(started.workdir),
            env=self.briefing.env | {name: value for name, value in marks.items() if value},
            scratch=self.instance.runtime,
            timeout=opening.settings.timeout,
            silence=opening.settings.silence,
            model=started.model,
            command=opening.settings.command,
            max_turns=(message.max_turns if message else None) or opening.settings.max_turns,
            # An agent CLI cannot be held to a server's reading tools.
            servers=() if started.mode == "plan" and started.runner != "api" else (*own, *self.briefing.servers),
            max_usd=opening.allowance.usd,
            mode=started.mode,
            endpoint=self.briefing.endpoint,
            window=opening.window,
            images=images_among(Path(started.workdir), started.trigger, message.attachments if message else ()),
            earlier=with_texts(consumer.log, steps_through(consumer.log, opening.resumes)) if opening.resumes else (),
            owner=Asking(consumer, started.agent, started.run, self.seq, place, self.instance.root),
        )
