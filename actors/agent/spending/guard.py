"""Charges a run as it goes, and ends it at a cap, at the hard cap, or in a loop."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import asdict, replace

from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.events.budget import QuotaReadingRecorded
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.live import TextDelta
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.budget.accounts import ModelAccount
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.ledger import amount_of
from fleetlog.events.rules.runs.repetition import RepeatedCallDetector
from fleetlog.events.rules.scheduling import spending
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.scheduling.spending import RunHalt
from fleetlog.events.runs import RunStepEvent, ToolCalled, ToolReturned, Usage, UsageReported
from fleetlog.events.settings import ProviderSettings

_NEAR_REQUESTS = 30  # a cap that so few could reach is near


@dataclass
class SpendGuard:
    """The guard of one run or fork. An answer that is paid for is kept: only a run that would ask again is ended."""

    spender: RunSpender
    account: ModelAccount
    scheduler: SchedulerState
    folds: StateTracker  # which keep `scheduler` up to date
    lock: AbstractContextManager[object]  # held to read `scheduler` or to advance `folds`
    append: Callable[[Sequence[Event]], object]
    now: Callable[[], datetime]
    cancel: CancelToken
    halt: RunHalt | None = None  # that it was ended for
    _repeats: RepeatedCallDetector = field(default_factory=RepeatedCallDetector)
    _provider: str = ""
    _loop: RunHalt | None = None
    _is_behind: bool = True  # the state may lack something of this run's
    _is_near_a_cap: bool = False
    _step: Usage = field(default_factory=Usage)  # about the usage of its costliest request
    _is_streaming: bool = False
    _unchecked: int = 0  # answers since it last looked at the caps

    def watch(
        self, request: RunRequest, runner: RunnerSpec, record: Report, work: Callable[[RunRequest, Report], RunResult]
    ) -> RunResult:
        """Do `work` within the caps, and pass its steps to `record`. Raises Refused if it may spend nothing."""

        def report(step: RunStepEvent | QuotaReadingRecorded | TextDelta) -> None:
            record(replace(step, account=self.account.name) if isinstance(step, QuotaReadingRecorded) else step)
            self._see(step)

        return self._explain(work(self._admit(request, runner), report))

    def _admit(self, request: RunRequest, runner: RunnerSpec) -> RunRequest:
        """Return the request with its tariff and what it may spend. Raises Refused if that is nothing."""
        if not runner.tariff:
            return request
        tariff = runner.tariff(request)
        with self.lock:
            if spending.is_in_overage(self.scheduler, self.spender.agent, self.account, self.now()):
                tariff = replace(tariff, kind="billed")
        self._provider = tariff.provider
        self.spender = replace(self.spender, is_billed=tariff.kind == "billed")
        self._check()
        if self.halt:
            raise Refused(self.halt.error)
        with self.lock:
            caps = self.scheduler.caps_on(self.spender, self.now())
            prices = self.scheduler.settings.providers
        left = min((cap.limit - cap.spent for cap in caps if cap.unit != "tokens"), default=None)
        # A CLI stops itself by its maker's prices, which are not those of a local model or of the operator.
        own = prices.get(tariff.provider, ProviderSettings())
        is_listed = tariff.kind != "local" and own.input_usd is None and own.output_usd is None
        max_usd = left if is_listed else None
        return replace(request, tariff=tariff, own_prices=prices, max_usd=max_usd, check_caps=self._check)

    def _see(self, step: RunStepEvent | QuotaReadingRecorded | TextDelta) -> None:
        """Take in a step that has been recorded, and cancel the run if it must not go on."""
        match step:
            case UsageReported(usage=usage, stage=stage):
                self._note_step(usage)
                self.spender = replace(self.spender, usage=usage)
                if usage.billed_usd and not self.spender.is_billed:  # which even its last answer can show
                    self.spender = replace(self.spender, is_billed=True)
                    with self.lock:
                        self._charge()
                self._is_streaming = stage == "begun"
                self._unchecked += not self._is_streaming
                # Two answers with no call between them: it goes on through something that it does not report.
                goes_on = stage == "goes_on" or bool(self._repeats.open) or self._unchecked > 1
            case ToolCalled():
                self._repeats.called(step, self.now())
                goes_on = True
            case ToolReturned():
                self._note_result(step)
                goes_on = True
            case QuotaReadingRecorded():
                self._is_behind = True
                goes_on = bool(self._repeats.open)
            case _:
                return
        if goes_on and not self._is_streaming:
            self._check()

    def _explain(self, result: RunResult) -> RunResult:
        """Put the cap's own outcome and words in place of a CLI's, which stops by itself at what it was allowed."""
        if result.outcome != "capped" or self.halt or self.cancel.reason:
            return result
        self.spender = replace(self.spender, usage=result.usage)
        with self.lock:
            halt = spending.halt_of(self.scheduler, self.spender, self.account, self.now())
        if not (halt and halt.cap):
            return result
        self.halt = halt
        return replace(result, outcome=halt.outcome, error=halt.error + self._price_hint())

    def _price_hint(self) -> str:
        usage = self.spender.usage
        if not (self.halt and self.halt.cap) or (usage.estimated_usd or 0) <= (usage.cost_usd or 0) / 2:
            return ""
        return (
            " Its cost is an estimate. If its model is cheaper or free, set its price for a million tokens as"
            f" providers.{self._provider or 'NAME'}.input_usd and output_usd."
        )

    def _note_step(self, usage: Usage) -> None:
        """Keep the largest rise in each figure."""
        before, step = asdict(self.spender.usage), asdict(self._step)
        rises = {name: max((now or 0) - (before[name] or 0), step[name] or 0) for name, now in asdict(usage).items()}
        self._step = Usage(**rises)

    def _note_result(self, result: ToolReturned) -> None:
        tool, count = self._repeats.returned(result, self.now())
        if count >= self.scheduler.settings.fleet.repeated_calls:
            self._loop = RunHalt(
                "capped",
                f"It was stopped in a loop: it made the same call of {tool[:80]} {count} times, with the same result."
                " Tell it what to try instead, or raise fleet.repeated_calls.",
            )

    def _charge(self) -> None:
        if events := spending.charge(self.scheduler, self.spender, self.account):
            self.append(events)
        if events or self._is_behind or self._is_near_a_cap:
            self._is_behind = False
            self.folds.catch_up()

    def _check(self) -> None:
        """Charge what has been spent, and then look at what all runs have, so that no two miss each other."""
        self._unchecked = 0
        if self.cancel.reason:
            return
        with self.lock:
            self._charge()
            caps = self.scheduler.caps_on(self.spender, self.now())
            near = (cap.limit - cap.spent <= _NEAR_REQUESTS * amount_of(self._step, cap.unit) for cap in caps)
            self._is_near_a_cap = any(near)
            self.halt = spending.halt_of(self.scheduler, self.spender, self.account, self.now()) or self._loop
        if self.halt:
            self.cancel(self.halt.outcome, self.halt.error + self._price_hint())
