"""What the lines that OpenCode prints mean. It prints no result, so the reply is the text of its last step."""

import time

from fleetlog.actors.agent.runners.gate import StepGate
from fleetlog.actors.agent.runners.opencode.login import LOGIN_FILE
from fleetlog.actors.agent.runners.opencode.usage import OpenCodeUsageCounter
from fleetlog.actors.agent.runners.output_parser import CliOutputParser, Json
from fleetlog.actors.agent.runners.program import max_turns_message, outcome_of_status
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult, Steer
from fleetlog.actors.operations.budget.token_counts import whole_number

_SUBAGENTS_EVERY_S = 0.25
_MOST_CUT_ANSWERS = 3  # in a row. It would ask again for ever


class OpenCodeOutputParser(CliOutputParser):
    """OpenCode's output, whose usage is added up step by step."""

    backend = "opencode"
    login_file = LOGIN_FILE

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken, gate: StepGate | None = None) -> None:
        super().__init__(request, report, cancel)
        self.launched_ms = int(time.time() * 1000)  # of its current process
        self._gate = gate
        self._last_finish: object = None  # the id of the latest end of a step that it printed
        self._texts: list[str] = []
        self._steps = 0
        self._cut_answers = 0
        self._counter = OpenCodeUsageCounter(request, self.meter, since_ms=self.launched_ms)
        self._subagents_read_at = 0.0
        self.session_id: str | None = None
        self.steers: list[Steer] = []  # for which it is being ended between two steps
        self.given: list[Steer] = []  # that it was started with

    def handle_line(self, line: Json) -> None:
        self.session_id = self.session_id or line.get("sessionID")
        match line:
            case {"type": "step_start"}:
                while self.given:
                    self.request.mailbox.confirm(self.given.pop(0).seq)
                self._texts = []
                self.result = None
                self._counter.begin((line.get("part") or {}).get("messageID"))
                self.model = self._counter.model
            case {"type": "text", "part": {"text": str(text)}}:
                self._texts.append(text)
                self.report_text(text)
            case {"type": "tool_use", "part": {"callID": call, "tool": tool, "state": state}}:
                self.report_call(call, tool, state.get("input"))
                times = state.get("time") or {}
                seconds = whole_number(times.get("end", 0) - times.get("start", 0)) / 1000
                output = state.get("output", state.get("error"))
                self.report_result(call, output, is_error=state["status"] == "error", seconds=seconds)
            case {"type": "step_finish", "part": step}:
                self._on_step_finished(step)
            case {"type": "error", "error": error}:
                self._on_error(error)

    def _on_step_finished(self, step: Json) -> None:
        self._steps += 1
        self._last_finish = step.get("id")
        goes_on = step.get("reason") in ("tool-calls", "unknown", "error")
        self._read_subagents()
        tokens = self._counter.finish(step, "goes_on" if goes_on else "answered")
        self.session.context_tokens = tokens.input + tokens.output
        self._cut_answers = self._cut_answers + 1 if step.get("reason") == "unknown" and not tokens.output else 0
        if self._cut_answers >= _MOST_CUT_ANSWERS:
            self.cancel("overload", "opencode: Its server's answers keep breaking off. Check that server.")
        elif not goes_on:
            self.result = RunResult(outcome="ok", reply="\n\n".join(self._texts))
        elif self.request.max_turns and self._steps >= self.request.max_turns:
            self.cancel("capped", max_turns_message(self.request.max_turns))
        elif not self.steers:
            self.steers = self.request.mailbox.take()

    def poll(self) -> None:
        if time.monotonic() > self._subagents_read_at + _SUBAGENTS_EVERY_S:
            self._read_subagents()
        if self._gate:
            self._gate.serve(self._may_ask)

    def _may_ask(self) -> bool:
        """Say whether it may make its next request: only once all earlier ones are counted, and no cap is reached."""
        stored = self.session_id and self._counter.last_finish(self.session_id, self.launched_ms)
        if stored and stored != self._last_finish:  # that line is still on its way
            return False
        self._read_subagents()
        self.request.check_caps()
        return not (self.cancel.reason or self.steers)

    def conclude(self) -> None:
        self._read_subagents()

    def _read_subagents(self) -> None:
        self._subagents_read_at = time.monotonic()
        if self.session_id:
            self._counter.read_subagents(self.session_id)

    def is_over(self) -> bool:
        return bool(self.steers) or super().is_over()

    def _on_error(self, error: Json) -> None:
        data = error.get("data") or {}
        outcome = "login" if error.get("name") == "ProviderAuthError" else outcome_of_status(data.get("statusCode"))
        hint = " Run `opencode auth login`, or give the agent a key in its env." if outcome == "login" else ""
        self.is_session_suspect = data.get("statusCode") in (400, 413)
        message = str(data.get("message") or error.get("name")).rstrip(".")
        self.result = RunResult(outcome=outcome, error=f"opencode: {message}.{hint}")
