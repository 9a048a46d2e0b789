"""What the lines that OpenCode prints mean. It prints no result, so the reply is the text of its last step."""

from fleetlog.actors.agent.runners.opencode_login import LOGIN_FILE
from fleetlog.actors.agent.runners.output_parser import CliOutputParser, Json
from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult, Steer
from fleetlog.events.runs import Usage


class OpenCodeOutputParser(CliOutputParser):
    """OpenCode's output, whose usage is added up step by step."""

    backend = "opencode"
    login_file = LOGIN_FILE

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken) -> None:
        super().__init__(request, report, cancel)
        self._texts: list[str] = []
        self._steps = 0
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
            case {"type": "text", "part": {"text": str(text)}}:
                self._texts.append(text)
                self.report_text(text)
            case {"type": "tool_use", "part": {"callID": call, "tool": tool, "state": state}}:
                self.report_call(call, tool, state.get("input"))
                self.report_result(call, state.get("output", state.get("error")), is_error=state["status"] == "error")
            case {"type": "step_finish", "part": step}:
                self._on_step_finished(step)
            case {"type": "error", "error": error}:
                self._on_error(error)

    def _on_step_finished(self, step: Json) -> None:
        self._steps += 1
        if step.get("reason") not in ("tool-calls", "unknown", "error"):
            self.result = RunResult(outcome="ok", reply="\n\n".join(self._texts))
        elif self.request.max_turns and self._steps >= self.request.max_turns:
            self.cancel("capped", f"It reached --max-turns {self.request.max_turns} with no answer.")
        elif not self.steers:
            self.steers = self.request.mailbox.take()
        tokens = step["tokens"]
        cache = tokens.get("cache") or {}
        usage = Usage(
            input_tokens=tokens["input"] + cache.get("read", 0) + cache.get("write", 0),
            cached_tokens=cache.get("read", 0),
            output_tokens=tokens["output"] + tokens.get("reasoning", 0),
            cost_usd=step.get("cost"),
        )
        self.session.context_tokens = usage.tokens
        self.report_usage(self.usage + usage)

    def is_over(self) -> bool:
        return bool(self.steers) or super().is_over()

    def _on_error(self, error: Json) -> None:
        data = error.get("data") or {}
        outcome = "login" if error.get("name") == "ProviderAuthError" else outcome_of_status(data.get("statusCode"))
        hint = " Run `opencode auth login`, or give the agent a key in its env." if outcome == "login" else ""
        self.is_session_suspect = data.get("statusCode") in (400, 413)
        message = str(data.get("message") or error.get("name")).rstrip(".")
        self.result = RunResult(outcome=outcome, error=f"opencode: {message}.{hint}")
