"""Claude Code."""

import json
import shutil
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from fleetlog.actors.agent import kit as kits
from fleetlog.actors.agent.runners.mcp_config import for_claude
from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.agent.runners.protocol import Halt, Report, Request, Result
from fleetlog.actors.agent.runners.transcript import Json, Transcript, checked, from_epoch
from fleetlog.events.budget import WINDOW_LENGTHS
from fleetlog.events.runs import Outcome, Usage

# Bypassing permissions is refused for root, and this list works for every user.
_TOOLS = "Bash,Read,Edit,Write,Glob,Grep,NotebookEdit,WebFetch,WebSearch,Agent,Task,TodoWrite,Skill"
_READING_TOOLS = "Read,Glob,Grep,WebFetch,WebSearch"
_ERRORS: dict[str, Outcome] = {
    "authentication_failed": "login",
    "billing_error": "quota",
    "rate_limit": "quota",
    "server_error": "overload",
}


def run_claude(request: Request, report: Report, halt: Halt) -> Result:
    with TemporaryDirectory(dir=request.scratch) as folder:
        argv, env = opened(request, Path(folder))
        tools = ",".join((_TOOLS, *(f"mcp__{server.name}" for server in request.servers)))
        argv += ["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
        argv += ["--no-session-persistence", "--permission-mode", "dontAsk", "--allowedTools", tools]
        options = {"max-turns": request.max_turns, "max-budget-usd": request.max_usd}
        argv += [f"--{name}={value}" for name, value in options.items() if value]
        # Left to itself, it retries a refused login for three minutes.
        return Claude(request, report, halt).follow(argv, request.user, env | {"CLAUDE_CODE_MAX_RETRIES": "2"})


def opened(request: Request, folder: Path) -> tuple[list[str], dict[str, str]]:
    """What a run and a shell have in common: the arguments, and variables. Its files go in `folder`."""
    kit, subagents = request.kit, {name: kits.for_claude(each) for name, each in request.kit.assets.subagents.items()}
    files = {"append-system-prompt-file": request.system, "mcp-config": for_claude(request.servers)}
    files |= {
        name: json.dumps(table, default=str)
        for name, table in (("settings", kit.settings), ("agents", subagents))
        if table
    }
    # Only a run that prints can name a file of subagents.
    argv = ["claude", *([f"--agents={files.pop('agents')}"] if request.is_interactive and subagents else [])]
    for option, text in files.items():
        (folder / option).write_text(text, encoding="utf-8")
        argv.append(f"--{option}={folder / option}")
    commands = kit.assets.commands if request.is_interactive else {}
    if kit.assets.skills or commands:
        skills = kit.linked_skills(folder / "assets/.claude/skills")
        for name in commands.keys() - kit.assets.skills.keys():  # to Claude Code, a command is a skill
            (skills / name).mkdir()
            shutil.copyfile(commands[name].file, skills / name / "SKILL.md")
        argv.append(f"--add-dir={folder / 'assets'}")
    argv += [f"--tools={_READING_TOOLS}", "--strict-mcp-config"] if request.mode == "plan" else []
    return argv + ([f"--model={request.model}"] if request.model else []), {}


class Claude(Transcript):
    backend = "claude"

    def __init__(self, request: Request, report: Report, halt: Halt) -> None:
        super().__init__(request, report, halt)
        self._requests: dict[str, Json] = {}  # the usage of each, which every one of its blocks repeats
        self._streaming = ""
        self._error = ""
        self._retry_at: datetime | None = None

    def take(self, line: Json) -> None:
        match line:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model = model
            case {"type": "stream_event", "event": event} if not line.get("parent_tool_use_id"):
                self._streamed(event)
            case {"type": "assistant", "error": str(error)}:
                self._error = error  # its text is the CLI's own complaint, and no step of the model's
            case {"type": "assistant", "message": message}:
                self._said(message, by_subagent=bool(line.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        self.returned(block["tool_use_id"], block.get("content"), is_error=bool(block.get("is_error")))
            case {"type": "rate_limit_event", "rate_limit_info": info}:
                self._limits(info)
            case {"type": "result"}:
                self._ended(line)

    def _streamed(self, event: Json) -> None:
        match event:
            case {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}:
                self.delta(text)
            case {"type": "message_start", "message": {"id": request, "usage": usage}}:
                self._streaming, self._requests[request] = request, usage
            case {"type": "message_delta", "usage": usage}:
                self._requests[self._streaming] |= {name: count for name, count in usage.items() if count}
                self._count()

    def _said(self, message: Json, *, by_subagent: bool) -> None:
        for block in message["content"]:
            if block["type"] == "tool_use":
                self.called(block["id"], block["name"], block.get("input"))
            elif block["type"] == "text" and not by_subagent:
                self.wrote(block["text"])
        if message.get("usage") and message["id"] not in self._requests:
            self._requests[message["id"]] = message["usage"]
            self._count()

    def _count(self) -> None:
        def total(*names: str) -> int:
            return sum(usage.get(name) or 0 for usage in self._requests.values() for name in names)

        inputs = total("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        cached = total("cache_read_input_tokens")
        self.used(Usage(input_tokens=inputs, cached_tokens=cached, output_tokens=total("output_tokens")))

    def _limits(self, info: Json) -> None:
        for window in WINDOW_LENGTHS:
            if (found := (info.get("unifiedWindows") or {}).get(window)) and found.get("utilization") is not None:
                self.read(window, found["utilization"] * 100, found.get("resetsAt"))
        if info.get("status") == "rejected":
            self._retry_at = from_epoch(info.get("resetsAt"))

    def _ended(self, line: Json) -> None:
        # No session is ever resumed, so the totals are this run's own.
        models = (line.get("modelUsage") or {}).values()

        def total(*names: str) -> int:
            return sum(model.get(name) or 0 for model in models for name in names)

        totals = Usage(
            input_tokens=total("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"),
            cached_tokens=total("cacheReadInputTokens"),
            output_tokens=total("outputTokens"),
            cost_usd=line.get("total_cost_usd"),
        )
        self.usage = checked(totals)
        said = str(line.get("result") or "; ".join(line.get("errors") or ()))
        if not line.get("is_error") and line.get("subtype") == "success":
            self.result = Result(outcome="ok", reply=said)
        elif line.get("subtype") in ("error_max_budget_usd", "error_max_turns"):
            self.result = Result(outcome="capped", error=f"claude: {said or line['subtype']}.")
        else:
            outcome = _ERRORS.get(self._error) or outcome_of_status(line.get("api_error_status"))
            if outcome == "crash" and line.get("terminal_reason") == "api_error" and not line.get("api_error_status"):
                outcome = "overload"  # no server answered at all
            way_out = " Run `claude` and log in, or give the agent a key in its env." if outcome == "login" else ""
            error = f"claude: {(said or str(line.get('subtype'))).rstrip('.')}.{way_out}"
            self.result = Result(outcome=outcome, error=error, retry_at=self._retry_at)
