"""Counts an ACP agent's requests. Each is a guess, until the agent gives the usage of its turn or its cost."""

from fleetlog.actors.agent.runners.cli_sessions import SessionRecorder
from fleetlog.actors.agent.runners.output_parser import Json
from fleetlog.actors.agent.spending.meter import UsageMeter
from fleetlog.actors.operations.budget.token_counts import RequestTokens, whole_number
from fleetlog.events.rules.runs.prompt import BYTES_PER_TOKEN


class AcpUsageCounter:
    """The requests of one run of an ACP agent. The agent's own cost is a total of its whole session."""

    def __init__(self, meter: UsageMeter, session: SessionRecorder) -> None:
        self.requests = 0  # to its model, as far as they show
        self.usd_before_turn = 0.0
        self.reported_usd: float | None = None  # the latest total that it gave in this run
        self._meter = meter
        self._session = session
        self._context_bytes = 0
        self._turns = 0

    @property
    def session_usd(self) -> float:
        return self.reported_usd or self.usd_before_turn

    def add_to_context(self, text: str) -> None:
        """Take in a prompt, an answer or a tool's output, which each later request carries."""
        self._context_bytes += len(text)

    def count_request(self, model: str | None) -> None:
        """Count a request by the size of the context."""
        self.requests += 1
        tokens = max(self._session.context_tokens or 0, self._context_bytes // BYTES_PER_TOKEN)
        self._meter.guess = RequestTokens(input=max(tokens, 1), output=tokens // 100)
        self._meter.count_unseen(self.requests, model)

    def count_turn(self, usage: Json, model: str | None) -> None:
        """Put the agent's own figures, if it gives any, in place of the guesses."""
        total, output, thoughts, cached, written = (
            whole_number(usage.get(f"{name}Tokens"))
            for name in ("total", "output", "thought", "cachedRead", "cachedWrite")
        )
        # Agents differ in whether `inputTokens` has the cached ones.
        read = max(whole_number(usage.get("inputTokens")), total - output - thoughts)
        usd = self.reported_usd and self.reported_usd - self.usd_before_turn
        if read or usd:
            given = RequestTokens(input=read, output=output + thoughts, cached=cached, written=written)
            tokens = given if read else RequestTokens(input=self._session.context_tokens or 1)
            self._meter.count(("turn", self._turns), model, tokens, runners_usd=usd)

    def end_turn(self) -> None:
        self.usd_before_turn = self.session_usd
        self._turns += 1
