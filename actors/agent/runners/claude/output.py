"""What the lines that Claude Code prints mean."""

import re
import time
from datetime import datetime

from fleetlog.actors.agent.runners.claude.account import WINDOWS
from fleetlog.actors.agent.runners.claude.input import ClaudeStdinWriter
from fleetlog.actors.agent.runners.claude.login import LOGIN_FILE
from fleetlog.actors.agent.runners.claude.usage import ClaudeUsageCounter
from fleetlog.actors.agent.runners.cli_sessions import SessionFile
from fleetlog.actors.agent.runners.output_parser import CliOutputParser, Json, from_epoch, reading_of
from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.operations.budget.prices import Tariff
from fleetlog.events.runs import Outcome

_ERRORS: dict[str, Outcome] = {
    "authentication_failed": "login",
    "billing_error": "quota",
    "rate_limit": "quota",
    "server_error": "overload",
}
_LOG_IN = "Run `claude` and log in, or give the agent a key in its env."
_CONFIG_FOLDER = EnvOverridablePath(".claude", "", moved_by="CLAUDE_CONFIG_DIR")
_COST_LINE = re.compile(rb'\{"type": ?"cost-state"')
_SUBAGENTS_EVERY_S = 0.25
_MOST_REFUSALS = 3  # the first two can be of a token that has just been replaced


class ClaudeOutputParser(CliOutputParser):
    """Claude Code's output. A background task that ends starts another turn, so a run can have several results."""

    backend = "claude"
    login_file = LOGIN_FILE

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken) -> None:
        super().__init__(request, report, cancel)
        self._counter = ClaudeUsageCounter(self.meter)
        self._subagents_read_at: float | None = None  # None until it has had one
        self._limited_model: str | None = None
        self._error = ""
        self._retry_at: datetime | None = None
        self.input = ClaudeStdinWriter(request)
        # Without these lines, the totals of a resumed session begin at nought, and so are the run's own.
        self.file = SessionFile(self.session, request, _CONFIG_FOLDER, lambda line: not _COST_LINE.match(line))
        self._can_steer = False  # until it shows that it reports on each message
        self._steers: dict[str, int] = {}  # that it has not taken in, by id
        self._state: str | None = None  # of its session, where it reports that
        self._tasks: dict[str, Json] = {}  # in the background now, by id
        self._waited_since: dict[str, float] = {}
        self._refusals = 0  # of its login, in a row
        self._has_new_login = False

    def handle_line(self, line: Json) -> None:
        match line:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model = model
                self.session.note_version(str(line.get("claude_code_version", "")))
                if line.get("apiKeySource") not in (None, "none"):  # as from a project's settings
                    self._begin_billing()
                self._turn_began()
            case {"type": "system", "subtype": "task_started"}:
                self._subagents_read_at = 0
            case {"type": "command_lifecycle", "command_uuid": str(message), "state": str(state)}:
                self._on_message_state(message, state)
            case {"type": "system", "subtype": "session_state_changed", "state": str(state)}:
                self._state_changed(state)
            case {"type": "system", "subtype": "background_tasks_changed", "tasks": list(tasks)}:
                self._tasks = {task["task_id"]: task for task in tasks}
            case {"type": "system", "subtype": "api_retry", "error_status": 401}:
                self._on_login_refused()
            case {"type": "system", "subtype": "api_retry"}:
                self.report_retry(f"HTTP {status}" if (status := line.get("error_status")) else "no connection")
            case {"type": "control_request", "request_id": str(request_id), "request": {"subtype": "hook_callback"}}:
                self._before_request(request_id)
            case {"type": "control_request", "request_id": str(request_id), "request": dict(control)}:
                self.input.answer(request_id, control)
            case {"type": "control_response", "response": {"response": {"state": {"rules": list(rules)}}}}:
                self.input.note_rules(rules)
            case {"type": "control_cancel_request", "request_id": str(request_id)}:
                self.input.requests.cancel(request_id)
            case {"type": "stream_event", "event": event} if not line.get("parent_tool_use_id"):
                self._on_stream_event(event)
            case {"type": "assistant", "error": str(error)}:
                self._error = error  # its text is the CLI's own error message, and not the model's
            case {"type": "assistant", "message": message}:
                self._on_message(message, by_subagent=bool(line.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        self.report_result(
                            block["tool_use_id"], block.get("content"), is_error=bool(block.get("is_error"))
                        )
            case {"type": "rate_limit_event", "rate_limit_info": info}:
                self._on_rate_limits(info)
            case {"type": "result"}:
                self._on_result(line)

    def is_finished(self) -> bool:
        has_work = bool(self._tasks or self._steers)
        return self.result is not None and (self.result.outcome != "ok" or (self._is_idle() and not has_work))

    def poll(self) -> None:
        self.file.save_if_due()
        if self._subagents_read_at is not None and time.monotonic() > self._subagents_read_at + _SUBAGENTS_EVERY_S:
            self._read_subagents()
        if self._can_steer and not self.is_finished():
            self._steers |= {self.input.say(steer.text): steer.seq for steer in self.request.mailbox.take()}

    def _before_request(self, request_id: str) -> None:
        """Let it ask its model again, unless a cap is reached. Its last request's usage came before this line."""
        self._read_subagents()
        self.request.check_caps()
        if not self.cancel.reason:
            self.input.let_go_on(request_id)

    def _read_subagents(self) -> None:
        if self._subagents_read_at is not None and (folder := self.file.side_folder):
            self._subagents_read_at = time.monotonic()
            self._counter.read_subagents(folder)

    def _begin_billing(self) -> None:
        if self.meter.tariff.kind == "subscription":
            self.meter.tariff = Tariff(self.meter.tariff.provider, "billed")
            self._counter.count_again()

    def _on_message_state(self, message: str, state: str) -> None:
        self._can_steer = True
        if state == "queued" or (seq := self._steers.pop(message, None)) is None:
            return
        if state == "started":
            if self.result and self.result.outcome == "ok":  # no tool call followed it, so it is a further turn
                self.earlier_replies.append(self.result.reply)
                self._turn_began()
            self.request.mailbox.confirm(seq)
        elif self.is_finished():
            self.input.stdin.close()

    def is_waiting(self) -> bool:
        return self.input.requests.is_asking() or self._awaits_commands()

    def is_over(self) -> bool:
        if not self._awaits_commands():
            return super().is_over()
        now = time.monotonic()
        newest = max(self._waited_since.setdefault(task, now) for task in self._tasks)
        return now - newest >= self.request.background_wait.total_seconds()

    def conclude(self) -> None:
        self._read_subagents()
        if self.cancel.reason and self._tasks and self.result and self.result.outcome == "ok":
            self.result = None  # it was stopped before its final answer
        self.note_killed_commands([str(task.get("description") or name) for name, task in self._tasks.items()])

    def _is_idle(self) -> bool:
        return self.result is not None and self._state in (None, "idle")

    def _awaits_commands(self) -> bool:
        """Whether only background commands keep the run open.

        A subagent counts as work, so no ceiling applies to it.
        """
        kinds = {task.get("task_type") for task in self._tasks.values()}
        is_delegating = bool(kinds & {"local_agent", "local_workflow"})
        return bool(kinds) and not is_delegating and self._is_idle() and not self.is_finished()

    def _turn_began(self) -> None:
        self.result = None
        self._error = ""

    def _state_changed(self, state: str) -> None:
        self._state = state
        if self.is_finished():
            self.input.stdin.close()

    def _on_login_refused(self) -> None:
        """Count a refusal of the login, and cancel the run after a few. Claude Code would retry for three minutes."""
        self._refusals += 1
        if self._refusals == 1:
            self._has_new_login = self.renew_refused_login()
        elif self._refusals >= _MOST_REFUSALS + (1 if self._has_new_login else 0):
            self.cancel("login", f"claude: Its login or key was refused (HTTP 401). {_LOG_IN}")

    def _on_stream_event(self, event: Json) -> None:
        match event:
            case {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}:
                self.report_delta(text)
            case {"type": "message_start", "message": message}:
                self._counter.begin(message)
            case {"type": "message_delta"}:
                calls_tool = (event.get("delta") or {}).get("stop_reason") == "tool_use"
                tokens = self._counter.add(event.get("usage"), "goes_on" if calls_tool else "answered")
                self.session.context_tokens = tokens.input + tokens.output

    def _on_message(self, message: Json, *, by_subagent: bool) -> None:
        self._refusals = 0
        self._has_new_login = False
        if message.get("id") and message.get("model") != "<synthetic>":
            self._counter.note(message)
        for block in message["content"]:
            if block["type"] == "tool_use":
                self.report_call(block["id"], block["name"], block.get("input"))
            elif block["type"] == "text" and not by_subagent:
                self.report_text(block["text"])

    def _on_rate_limits(self, info: Json) -> None:
        if info.get("isUsingOverage"):  # past the subscription, and paid for
            self._begin_billing()
        if info.get("status") == "rejected":
            self._retry_at = from_epoch(info.get("resetsAt"))
            self._limited_model = WINDOWS.get(info.get("rateLimitType", ""), (None, None))[1]
        for name, (window, model) in WINDOWS.items():
            if (found := (info.get("unifiedWindows") or {}).get(name)) and found.get("utilization") is not None:
                for reading in reading_of(
                    self.backend, window, found["utilization"] * 100, found.get("resetsAt"), model
                ):
                    self.report_reading(reading)

    def _on_result(self, line: Json) -> None:
        self._read_subagents()
        self._counter.take_total(line)
        result = self._result_of(line)
        if result.outcome == "login" and self._has_new_login:  # it gave up before the new token reached it
            self._has_new_login = False
            self.input.say("Go on.")
            return
        self.result = result
        self.is_session_suspect = (
            line.get("api_error_status") in (400, 413) or line.get("subtype") == "error_during_execution"
        )
        if self.is_finished():
            self.input.stdin.close()

    def _result_of(self, line: Json) -> RunResult:
        text = str(line.get("result") or "; ".join(line.get("errors") or ()))
        if not line.get("is_error") and line.get("subtype") == "success":
            if line.get("num_turns") != 0:
                return RunResult(outcome="ok", reply=text)
            why = text.partition("\nOriginal prompt:")[0].strip().rstrip(".") or "It gave no reason"
            return RunResult(outcome="crash", error=f"claude asked no model: {why}. Check its hooks and settings.")
        if line.get("subtype") in ("error_max_budget_usd", "error_max_turns"):
            return RunResult(outcome="capped", error=f"claude: {text or line['subtype']}.")
        outcome = _ERRORS.get(self._error) or outcome_of_status(line.get("api_error_status"))
        if outcome == "crash" and line.get("terminal_reason") == "api_error" and not line.get("api_error_status"):
            outcome = "overload"  # no server answered at all
        hint = f" {_LOG_IN}" if outcome == "login" else ""
        error = f"claude: {(text or str(line.get('subtype'))).rstrip('.')}.{hint}"
        return RunResult(outcome=outcome, error=error, retry_at=self._retry_at, limited_model=self._limited_model)
