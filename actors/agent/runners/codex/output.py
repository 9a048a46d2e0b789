"""What the lines that Codex's app server prints mean, and which call each leads to."""

import re
import time
from datetime import datetime

from fleetlog.actors.agent.runners.cli_sessions import SessionFile
from fleetlog.actors.agent.runners.codex.account import READ_LIMITS, limited_model, readings_in
from fleetlog.actors.agent.runners.codex.hook import CodexGateHook
from fleetlog.actors.agent.runners.codex.input import CodexStdinWriter
from fleetlog.actors.agent.runners.codex.login import CODEX_HOME, LOGIN_FILE
from fleetlog.actors.agent.runners.codex.usage import CodexUsageCounter, is_usage_record
from fleetlog.actors.agent.runners.output_parser import CliOutputParser, Json
from fleetlog.actors.agent.runners.program import max_turns_message, outcome_of_status
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.events.release import RELEASE
from fleetlog.events.runs import Outcome, RequestStage

# By Codex's name for each kind of item.
_TOOLS = {
    "commandExecution": "command_execution",
    "fileChange": "file_change",
    "mcpToolCall": "mcp_tool_call",
    "webSearch": "web_search",
}
_LIMITS_EVERY_S = 30
_PAUSES_S = (1, 2, 4, 8, 16, 32)
_OFFLINE_TRIES = 3
_USAGE_WAIT_S = 10  # after a call, since an answer that breaks off there has no usage
_SAVED_CALL = re.compile(rb'"payload":\{"type":"(?:function|custom_tool)_call"')
_NO_REFRESH = "Failed to refresh token"
_OVERLOADED = re.compile(r"disconnected|connection|high demand|overloaded|capacity", re.IGNORECASE)
_NOT_LOGGED_IN = re.compile(r"log ?in|sign in|token .*refresh|environment variable", re.IGNORECASE)
_THREAD = re.compile(r"([0-9a-f-]{36})\.jsonl$")


class CodexOutputParser(CliOutputParser):
    """Codex's output. A run is one turn of a thread, and a further one after each failure that passes."""

    backend = "codex"
    login_file = LOGIN_FILE

    def __init__(
        self, request: RunRequest, report: Report, cancel: CancelToken, hook: CodexGateHook | None = None
    ) -> None:
        super().__init__(request, report, cancel)
        self._hook = hook
        self._usage_due_at: float | None = None  # while a call has been saved, and its request's usage has not
        self._awaits_usage = True  # until its server turns out to give none
        self.input = CodexStdinWriter(request)
        self.file = SessionFile(self.session, request, CODEX_HOME, on_line=self._on_saved_line)
        self._counter = CodexUsageCounter(self.meter)
        self._limits_read_at = float("-inf")
        self._thread_options: Json = {}
        self._key: str | None = None
        self._thread = ""
        self._turn: str | None = None
        self._items: dict[str, Json] = {}  # the tool calls that have begun
        self._running: dict[str, str] = {}  # the command of each call that has not ended
        self._pauses_s = list(_PAUSES_S)
        self._goes_on_at: float | None = None
        self._has_new_login = False
        self._reply = ""
        self._is_last_word = False  # no tool call has followed that reply
        self._offline_tries = 0
        self._spent: dict[str | None, datetime] = {}  # the reset of each limit that is used up, by its model

    def begin(self, thread_options: Json, key: str | None) -> None:
        """Make the first call. The server takes an API key only through its protocol."""
        self._thread_options, self._key = thread_options, key
        client = {"name": "fleetlog", "version": RELEASE}
        self.input.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})

    def handle_line(self, line: Json) -> None:
        match line:
            case {"id": call, "method": str(method), "params": dict(params)}:
                self.input.answer(call, method, self._items.get(params.get("itemId", ""), {}) | params)
            case {"id": int(call), "result": result}:
                self._on_response(self.input.method_of(call), result)
            case {"id": int(call), "error": {"message": str(message)}}:
                self._on_refusal(self.input.method_of(call), message)
            case {"method": "account/rateLimits/updated", "params": limits}:
                self._on_limits(limits)
                if limited_model(limits["rateLimits"]):  # an update has only the last bucket of an answer
                    self._read_limits()
            case {"method": "thread/started", "params": {"thread": {"id": str(thread), "model": str(model)}}}:
                self._counter.models[thread] = model
            case {"method": "model/rerouted", "params": {"threadId": str(thread), "toModel": str(model)}}:
                self._counter.models[thread] = model
            case {"method": "thread/tokenUsage/updated", "params": {"threadId": thread, "tokenUsage": usage}}:
                self._on_usage(thread, usage)
            case {"method": "serverRequest/resolved", "params": {"requestId": call}}:
                self.input.requests.cancel(call)
            case {"method": "item/started" | "item/completed", "params": {"item": item}} if item["type"] in _TOOLS:
                self._on_tool(item, is_over=line["method"] == "item/completed")
            case {"method": str(method), "params": {"threadId": self._thread} as params}:
                self._on_notification(method, params)

    def _on_response(self, method: str, result: Json) -> None:
        if method == "initialize":
            self.input.notify("initialized")
        if method == "initialize" and self._key:
            self.input.call("account/login/start", type="apiKey", apiKey=self._key)
        elif method in ("initialize", "account/login/start"):
            self.input.call("hooks/list", cwds=[str(self.request.workdir)])
            self._read_limits()
        elif method == "hooks/list":
            listed = [hook for folder in result["data"] for hook in folder["hooks"]]
            self._thread_options["config"] = self._hook and self._hook.trust(listed)
            self._open_thread()
        elif method == READ_LIMITS:
            self._on_limits(result)
        elif method in ("thread/start", "thread/resume"):
            self._thread, self.model = str(result["thread"]["id"]), str(result["model"])
            self._counter.models[self._thread] = self.model
            self.file.pattern = f"sessions/*/*/*/rollout-*-{self._thread}.jsonl"
            self.session.note_version(str(result["thread"]["cliVersion"]))
            self._say(self.request.user)

    def _open_thread(self) -> None:
        if (session := self.request.session) and (found := _THREAD.search(session.name)):
            self.input.call("thread/resume", threadId=found[1], excludeTurns=True, **self._thread_options)
        else:
            self.input.call("thread/start", **self._thread_options)

    def _say(self, text: str) -> None:
        said = [{"type": "text", "text": text}]
        self.input.call("turn/start", threadId=self._thread, cwd=str(self.request.workdir), input=said)

    def _on_refusal(self, method: str, message: str) -> None:
        if method not in ("turn/steer", READ_LIMITS):  # a steer that came too late becomes the next turn
            self.is_session_suspect = method == "thread/resume" and "config" not in message
            self._end(self._failed_result(message, ""))

    def _on_notification(self, method: str, params: Json) -> None:
        match method, params:
            case "turn/started", {"turn": {"id": str(turn)}}:
                self._turn = turn
            case "item/agentMessage/delta", {"delta": str(text)}:
                self.report_delta(text)
            case "item/completed", {"item": {"type": "agentMessage", "text": str(text)}}:
                self._reply, self._is_last_word = text, True
                self.report_text(text)
            case "item/completed", {"item": {"type": "userMessage", "clientId": str(steer)}}:
                if self._is_last_word:
                    self.earlier_replies.append(self._reply)
                    self._reply, self._is_last_word = "", False
                self.request.mailbox.confirm(int(steer))
            case "error", {"error": error}:
                self._on_passing_error(_message_of(error))
                return
            case "turn/completed", {"turn": turn}:
                self._on_turn_completed(turn)
        self._offline_tries = 0

    def _on_passing_error(self, message: str) -> None:
        if _NO_REFRESH in message:
            self._has_new_login = self.renew_refused_login()  # its next tries read the login file again
            return
        self.report_retry(message)
        if "waiting for network" in message:
            # It would wait for ever, and these lines keep it from counting as silent.
            self._offline_tries += 1
            if self._offline_tries >= _OFFLINE_TRIES:
                self.cancel("overload", "codex cannot reach its server. Check the network.")

    def _on_turn_completed(self, turn: Json) -> None:
        self._turn = None
        if turn["status"] == "completed":
            self._end(self._completed_result())
            return
        error = turn.get("error") or {"message": f"Its turn was {turn['status']}"}
        message, kind = _message_of(error), str(error.get("codexErrorInfo"))
        result = self._failed_result(message, kind)
        # Codex retries a server's errors by itself, but gives up at the first 429.
        is_throttled = bool(re.search(r"status:? 429", message)) and not (kind == "usageLimitExceeded" or self._spent)
        if self._pauses_s and (is_throttled or (_NO_REFRESH in message and self._has_new_login)):
            self._goes_on_at = time.monotonic() + self._pauses_s.pop(0)
            self.result = result
        else:
            self.is_session_suspect = "invalid_request" in message or kind in ("badRequest", "contextWindowExceeded")
            self._end(result)

    def _end(self, result: RunResult) -> None:
        self.result = result
        self.input.stdin.close()

    def poll(self) -> None:
        self.file.save_if_due()
        if self._hook:
            self._hook.gate.serve(self._may_call)
        if self._goes_on_at and time.monotonic() >= self._goes_on_at:
            self._goes_on_at = self.result = None
            self._say("Go on.")  # in the same thread, so that no tool runs twice
        for steer in self.request.mailbox.take() if self._turn else ():
            said = [{"type": "text", "text": steer.text}]
            self.input.call(
                "turn/steer",
                threadId=self._thread,
                expectedTurnId=self._turn,
                clientUserMessageId=str(steer.seq),
                input=said,
            )

    def _may_call(self) -> bool:
        """Say whether a tool may run: only once the request that called it is counted, and no cap is reached."""
        now = time.monotonic()
        self.file.save()
        if self._usage_due_at and self._awaits_usage:  # Codex starts a tool while the answer is still streamed
            if now < self._usage_due_at:
                return False
            self._awaits_usage = self.meter.has_counts
        self.request.check_caps()
        return not self.cancel.reason

    def is_finished(self) -> bool:
        return self.result is not None and not self._goes_on_at

    def is_waiting(self) -> bool:
        return self.input.requests.is_asking() or bool(self._goes_on_at)

    def conclude(self) -> None:
        self.input.requests.close()
        self.file.save()
        self._estimate_uncounted(len(self._items) + self._is_last_word)
        if self._goes_on_at and self.cancel.reason:
            self.result = None
        self.note_killed_commands(list(self._running.values()))

    def _completed_result(self) -> RunResult:
        if self._reply or self._items or self.meter.has_counts:
            return RunResult(outcome="ok", reply=self._reply)
        return RunResult(
            outcome="crash", error="codex asked no model. Check whether one of its hooks blocks the prompt."
        )

    def _on_tool(self, item: Json, *, is_over: bool) -> None:
        call = item["id"]
        if self.is_finished() or (item["type"] == "webSearch" and not is_over):
            return  # it ends its commands as it exits, and names a search only at its end
        if "command" in item:
            self._running[call] = str(item["command"])
        if call not in self._items:
            self._items[call] = item
            self._is_last_word = False
            self.file.save()
            self._estimate_uncounted(len(self._items))
            if item["type"] == "mcpToolCall":
                self.report_call(call, f"{item['server']}.{item['tool']}", item.get("arguments"))
            else:
                arguments = {key: item[key] for key in ("command", "changes", "query", "action") if key in item}
                self.report_call(call, _TOOLS[item["type"]], arguments)
        if is_over:
            self._running.pop(call, None)
            error, result = item.get("error") or {}, item.get("result") or {}
            output = error.get("message") or result.get("content") or item.get("aggregatedOutput")
            self.report_result(call, output, is_error=item.get("status") in ("failed", "declined"))
            if self.request.max_turns and len(self._items) >= self.request.max_turns:
                self.cancel("capped", max_turns_message(self.request.max_turns))

    def _on_usage(self, thread: str, usage: Json) -> None:
        is_own = thread == self._thread
        if not self._thread or (is_own and not self._turn and not self._counter.has_seen(thread)):
            self._counter.skip(thread, usage)
        else:
            self._counter.notified(thread, usage, self._stage() if is_own else "goes_on")
        if is_own:
            self.session.context_tokens = usage["last"]["inputTokens"] + usage["last"]["outputTokens"]

    def _on_saved_line(self, line: bytes) -> None:
        if _SAVED_CALL.search(line[:200]):
            self._usage_due_at = time.monotonic() + _USAGE_WAIT_S
        elif is_usage_record(line):
            self._counter.saved(self._thread, line, "goes_on" if self._usage_due_at else self._stage())
            self._usage_due_at = None

    def _stage(self) -> RequestStage:
        return "goes_on" if self._items and not self._is_last_word else "answered"

    def _estimate_uncounted(self, requests: int) -> None:
        """Count one request for each call while none is known, as with a server that gives no usage."""
        for number in range(0 if self.meter.has_counts else requests):
            self.meter.count_unseen(number, self.model)

    def _read_limits(self) -> None:
        if self.request.tariff.kind == "subscription" and time.monotonic() > self._limits_read_at + _LIMITS_EVERY_S:
            self._limits_read_at = time.monotonic()
            self.input.call(READ_LIMITS)

    def _on_limits(self, limits: Json) -> None:
        for reading in readings_in(limits):
            self.report_reading(reading)
            if reading.utilization >= 100 and (reset := reading.resets_at):
                self._spent[reading.model] = max(reset, self._spent.get(reading.model, reset))

    def _failed_result(self, message: str, kind: str) -> RunResult:
        status = re.search(r"status:? (\d{3})", message)
        outcome: Outcome = outcome_of_status(int(status[1]) if status else None)
        if kind == "usageLimitExceeded" or re.search(r"usage limit|quota exceeded", message, re.IGNORECASE):
            outcome = "quota"
        elif _NO_REFRESH in message or (not status and _NOT_LOGGED_IN.search(message)):
            outcome = "login"
        elif not status and _OVERLOADED.search(message):
            outcome = "overload"
        hint = " Run `codex login`, or give the agent a key in its env." if outcome == "login" else ""
        # A model's own limit is the cause only if the run asked for that model.
        limited = next((name for name in self._spent if name and name in str(self.model).lower()), None)
        error = f"codex: {message.rstrip('.')}.{hint}"
        return RunResult(outcome=outcome, error=error, retry_at=self._spent.get(limited), limited_model=limited)


def _message_of(error: Json) -> str:
    details = error.get("additionalDetails")
    return f"{error['message']} ({details})" if details else str(error["message"])
