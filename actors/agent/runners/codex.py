"""Codex. Its quota, and its usage before the end, are only in the session file that it writes."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomlkit

from fleetlog.actors.agent import kit as kits
from fleetlog.actors.agent.runners.mcp_config import as_options, for_codex
from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.agent.runners.protocol import Halt, Report, Request, Result
from fleetlog.actors.agent.runners.transcript import Json, Transcript, from_epoch
from fleetlog.actors.instance.assets.runner_settings import merged
from fleetlog.events.budget import WINDOW_LENGTHS
from fleetlog.events.runs import Outcome, Usage

_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search")
_OFFLINE_TRIES = 3


def run_codex(request: Request, report: Report, halt: Halt) -> Result:
    with TemporaryDirectory(dir=request.scratch) as folder:
        (codex, *options), _ = opened(request, Path(folder))
        # A separate system prompt would have to go on the command line, or into the operator's own config.toml.
        prompt = request.system + _skills(request) + request.user
        return Codex(request, report, halt).follow(
            [codex, "exec", "--json", "--skip-git-repo-check", *options, "-"], prompt
        )


def opened(request: Request, folder: Path) -> tuple[list[str], dict[str, str]]:
    """What a run and a shell have in common: the arguments, and variables. Its files go in `folder`."""
    # Its own sandbox cannot be set up inside another.
    sandbox = (
        "danger-full-access" if request.is_sandboxed else "read-only" if request.mode == "plan" else "workspace-write"
    )
    settings: dict[str, Any] = (
        {"developer_instructions": _skills(request)} if request.is_interactive and _skills(request) else {}
    )
    for name, subagent in request.kit.assets.subagents.items():
        (file := folder / f"{name}.toml").write_text(tomlkit.dumps(kits.for_codex(subagent)), encoding="utf-8")
        role = {"description": subagent.description, "config_file": str(file)}
        settings = merged(settings, {"agents": {re.sub(r"\W", "_", name): role}})
    argv = ["codex", "-s", sandbox, *as_options(merged(request.kit.settings, settings)), *for_codex(request.servers)]
    argv += [f"--model={request.model}"] if request.model else []
    if request.git_folder and sandbox == "workspace-write":
        # Its sandbox keeps the git folder that a worktree points to read-only, unless that is named too.
        own = request.git_folder / "worktrees" / request.workdir.name
        argv += [f"--add-dir={folder}" for folder in (request.git_folder, own)]
    return argv, {}


def _skills(request: Request) -> str:
    """It cannot be given another folder of skills, so it is told of them."""
    index = request.kit.skill_index()
    return index and f"# Skills\n\nBefore work that one of these fits, read its file.\n\n{index}\n\n"


class Codex(Transcript):
    backend = "codex"

    def __init__(self, request: Request, report: Report, halt: Halt) -> None:
        super().__init__(request, report, halt)
        self._thread = ""
        self._session: Path | None = None
        self._session_read = 0
        self._begun: set[str] = set()
        self._reply = ""
        self._failure: str | None = None
        self._spent = False
        self._offline = 0
        self._retry_at: datetime | None = None

    def take(self, line: Json) -> None:
        match line:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._reply = text
                self.wrote(text)
            case {"type": "item.started" | "item.completed", "item": item} if item["type"] in _TOOLS:
                self._tool(item, is_over=line["type"] == "item.completed")
            case {"type": "turn.completed"}:
                self.result = Result(outcome="ok", reply=self._reply)
                self._count(line.get("usage"))
            case {"type": "error", "message": str(message)} if "waiting for network" in message:
                # It would wait for ever, and these lines keep it from counting as silent.
                self._offline += 1
                if self._offline >= _OFFLINE_TRIES:
                    self.halt("overload", "codex cannot reach its server. Check the network.")
                return
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._failure = message
                self.result = self._failed(message)
        self._offline = 0
        self._read_session()

    def conclude(self) -> None:
        self._read_session()
        if self._failure is not None:
            self.result = self._failed(self._failure)

    def _tool(self, item: Json, *, is_over: bool) -> None:
        call, kind = item["id"], item["type"]
        if call not in self._begun:
            self._begun.add(call)
            if kind == "mcp_tool_call":
                self.called(call, f"{item['server']}.{item['tool']}", item.get("arguments"))
            else:
                self.called(call, kind, {key: item[key] for key in ("command", "changes", "query") if key in item})
        if is_over:
            error, result = item.get("error") or {}, item.get("result") or {}
            output = error.get("message") or result.get("content") or item.get("aggregated_output")
            self.returned(call, output, is_error=item.get("status") in ("failed", "declined"))
            if self.request.max_turns and len(self._begun) >= self.request.max_turns:
                self.halt("capped", f"It reached --max-turns {self.request.max_turns} with no answer.")

    def _count(self, totals: Json | None) -> None:
        if totals and totals["input_tokens"] + totals["output_tokens"] >= (self.usage.tokens or 0):
            inputs, cached = totals["input_tokens"], totals.get("cached_input_tokens")
            self.used(Usage(input_tokens=inputs, cached_tokens=cached, output_tokens=totals["output_tokens"]))

    def _read_session(self) -> None:
        if not self._session and re.fullmatch(r"[\w-]+", self._thread):
            cell = self.request.cell
            env = {"HOME": str(cell.home)} if cell else self.request.env
            home = self.request.workdir / (env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))
            self._session = next(home.glob(f"sessions/*/*/*/rollout-*-{self._thread}.jsonl"), None)
        if not self._session:
            return
        with suppress(OSError), self._session.open("rb") as session:
            session.seek(self._session_read)
            while (line := session.readline()).endswith(b"\n"):
                self._session_read += len(line)
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    self._noted(json.loads(line))

    def _noted(self, line: Json) -> None:
        match line["payload"]:
            case {"type": "token_count"} as counted:
                self._count((counted.get("info") or {}).get("total_token_usage"))
                limits = counted.get("rate_limits") or {}
                for limit in filter(None, (limits.get("primary"), limits.get("secondary"))):
                    self._limit(limit)
            case {"error": {"codex_error_info": "usage_limit_exceeded"}}:
                self._spent = True
            case {"model": str(model)} if line["type"] == "turn_context":
                self.model = model

    def _limit(self, limit: Json) -> None:
        # `primary` may be either window, so they are told apart by length.
        for window, length in WINDOW_LENGTHS.items():
            if abs(timedelta(minutes=limit["window_minutes"]) - length) < length / 20:
                self.read(window, limit["used_percent"], limit.get("resets_at"))
        if limit["used_percent"] >= 100 and (reset := from_epoch(limit.get("resets_at"))):
            self._retry_at = max(reset, self._retry_at or reset)

    def _failed(self, message: str) -> Result:
        status = re.search(r"status:? (\d{3})", message)
        outcome: Outcome = outcome_of_status(int(status[1]) if status else None)
        if self._spent or re.search(r"usage limit|quota exceeded", message, re.IGNORECASE):
            outcome = "quota"
        elif not status and re.search(r"log ?in|sign in|token .*refresh|environment variable", message, re.IGNORECASE):
            outcome = "login"
        elif not status and re.search(
            r"disconnected|connection|high demand|overloaded|capacity", message, re.IGNORECASE
        ):
            outcome = "overload"
        way_out = " Run `codex login`, or give the agent a key in its env." if outcome == "login" else ""
        return Result(outcome=outcome, error=f"codex: {message.rstrip('.')}.{way_out}", retry_at=self._retry_at)
