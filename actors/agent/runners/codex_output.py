"""What the lines that Codex prints mean. Its quota, and its usage before the end, are only in its session file."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.runners.codex_login import LOGIN_FILE
from fleetlog.actors.agent.runners.output_parser import CliOutputParser, Json, from_epoch
from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.events.budget import WINDOW_LENGTHS
from fleetlog.events.runs import Outcome, Usage

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
_OFFLINE_TRIES = 3
_NO_REFRESH = "Failed to refresh token"
_OVERLOADED = re.compile(r"disconnected|connection|high demand|overloaded|capacity", re.IGNORECASE)
_NOT_LOGGED_IN = re.compile(r"log ?in|sign in|token .*refresh|environment variable", re.IGNORECASE)


class CodexOutputParser(CliOutputParser):
    """Codex's output, over one start and any that resume its thread."""

    backend = "codex"
    login_file = LOGIN_FILE

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken) -> None:
        super().__init__(request, report, cancel)
        self._thread = ""
        self._session: Path | None = None
        self._session_offset = 0
        self._begun: set[str] = set()
        self._running: dict[str, str] = {}  # the command of each call that has not ended
        self._resumes = 0
        self._has_new_login = False
        self._reply = ""
        self._failure: str | None = None
        self._is_quota_spent = False
        self._offline_tries = 0
        self._retry_at: datetime | None = None

    def handle_line(self, line: Json) -> None:
        match line:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._reply = text
                self.report_text(text)
            case {"type": "item.started" | "item.completed", "item": item} if item["type"] in _TOOLS:
                self._on_tool(item, is_over=line["type"] == "item.completed")
            case {"type": "turn.completed"}:
                self._report_totals(line.get("usage"))
                self.result = self._completed_result()
            case {"type": "error", "message": str(message)} if _NO_REFRESH in message:
                self._has_new_login = self.renew_refused_login()  # its next tries read the login file again
            case {"type": "error", "message": str(message)} if "waiting for network" in message:
                # It would wait for ever, and these lines keep it from counting as silent.
                self._offline_tries += 1
                if self._offline_tries >= _OFFLINE_TRIES:
                    self.cancel("overload", "codex cannot reach its server. Check the network.")
                return
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._failure = message
                self.result = self._failed_result(message)
        self._offline_tries = 0
        self._read_session()

    def conclude(self) -> None:
        self._read_session()
        if self._failure is not None:
            self.result = self._failed_result(self._failure)
        self.note_killed_commands(list(self._running.values()))

    def may_go_on(self) -> bool:
        """Whether the turn failed on a 429 that names no spent quota, or on a token that has since been replaced."""
        failure = self._failure or ""
        is_throttled = bool(re.search(r"status:? 429", failure)) and not (self._is_quota_spent or self._retry_at)
        is_renewed = _NO_REFRESH in failure and self._has_new_login
        return (is_throttled or is_renewed) and bool(self._thread) and not self.cancel.reason

    def resume(self, argv: Sequence[str], env: Mapping[str, str], time_left: timedelta) -> RunResult:
        """Go on with the same thread, so that no tool runs twice."""
        self.request = replace(self.request, timeout=time_left)
        self.result = None
        self._failure = None
        self._running.clear()
        self._resumes += 1
        return self.follow([*argv, "resume", self._thread, "-"], "Go on.", env)

    def _completed_result(self) -> RunResult:
        if self._reply or self._begun or self.usage.tokens:
            return RunResult(outcome="ok", reply=self._reply)
        return RunResult(
            outcome="crash", error="codex asked no model. Check whether one of its hooks blocks the prompt."
        )

    def _on_tool(self, item: Json, *, is_over: bool) -> None:
        kind = item["type"]
        call = f"{item['id']}-{self._resumes}" if self._resumes else item["id"]  # each start counts from 0
        if "command" in item:
            self._running[call] = item["command"]
        if call not in self._begun:
            self._begun.add(call)
            if kind == "mcp_tool_call":
                self.report_call(call, f"{item['server']}.{item['tool']}", item.get("arguments"))
            else:
                self.report_call(call, kind, {key: item[key] for key in ("command", "changes", "query") if key in item})
        if is_over:
            self._running.pop(call, None)
            error, result = item.get("error") or {}, item.get("result") or {}
            output = error.get("message") or result.get("content") or item.get("aggregated_output")
            self.report_result(call, output, is_error=item.get("status") in ("failed", "declined"))
            if self.request.max_turns and len(self._begun) >= self.request.max_turns:
                self.cancel("capped", f"It reached --max-turns {self.request.max_turns} with no answer.")

    def _report_totals(self, totals: Json | None) -> None:
        if totals and totals["input_tokens"] + totals["output_tokens"] >= (self.usage.tokens or 0):
            inputs, cached = totals["input_tokens"], totals.get("cached_input_tokens")
            self.report_usage(Usage(input_tokens=inputs, cached_tokens=cached, output_tokens=totals["output_tokens"]))

    def _read_session(self) -> None:
        """Read the new lines of Codex's session file, once that exists."""
        if not self._session and re.fullmatch(r"[\w-]+", self._thread):
            sandbox = self.request.sandbox
            env = {"HOME": str(sandbox.home)} if sandbox else self.request.env
            home = self.request.workdir / (env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))
            self._session = next(home.glob(f"sessions/*/*/*/rollout-*-{self._thread}.jsonl"), None)
        if not self._session:
            return
        with suppress(OSError), self._session.open("rb") as session:
            session.seek(self._session_offset)
            while (line := session.readline()).endswith(b"\n"):
                self._session_offset += len(line)
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._on_session_line(json.loads(line))

    def _on_session_line(self, line: Json) -> None:
        match line["payload"]:
            case {"type": "token_count"} as counted:
                self._report_totals((counted.get("info") or {}).get("total_token_usage"))
                limits = counted.get("rate_limits") or {}
                for limit in filter(None, (limits.get("primary"), limits.get("secondary"))):
                    self._on_rate_limit(limit)
            case {"error": {"codex_error_info": "usage_limit_exceeded"}}:
                self._is_quota_spent = True
            case {"model": str(model)} if line["type"] == "turn_context":
                self.model = model

    def _on_rate_limit(self, limit: Json) -> None:
        # `primary` may be either window, so they are told apart by length.
        for window, length in WINDOW_LENGTHS.items():
            if abs(timedelta(minutes=limit["window_minutes"]) - length) < length / 20:
                self.report_reading(window, limit["used_percent"], limit.get("resets_at"))
        if limit["used_percent"] >= 100 and (reset := from_epoch(limit.get("resets_at"))):
            self._retry_at = max(reset, self._retry_at or reset)

    def _failed_result(self, message: str) -> RunResult:
        status = re.search(r"status:? (\d{3})", message)
        outcome: Outcome = outcome_of_status(int(status[1]) if status else None)
        if self._is_quota_spent or re.search(r"usage limit|quota exceeded", message, re.IGNORECASE):
            outcome = "quota"
        elif _NO_REFRESH in message or (not status and _NOT_LOGGED_IN.search(message)):
            outcome = "login"
        elif not status and _OVERLOADED.search(message):
            outcome = "overload"
        hint = " Run `codex login`, or give the agent a key in its env." if outcome == "login" else ""
        return RunResult(outcome=outcome, error=f"codex: {message.rstrip('.')}.{hint}", retry_at=self._retry_at)
