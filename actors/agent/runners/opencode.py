"""OpenCode. It prints no result, so the reply is the text of its last step."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fleetlog.actors.agent.environment import run_assets
from fleetlog.actors.agent.runners.mcp_config import for_opencode
from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.transcript import Json, Transcript
from fleetlog.actors.instance.assets.runner_settings import merged
from fleetlog.events.runs import Usage

_READING = {"*": "deny", **dict.fromkeys(("read", "glob", "grep", "list", "webfetch"), "allow")}


def run_opencode(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    with TemporaryDirectory(dir=request.scratch) as folder:
        (opencode, *options), env = opened(request, Path(folder))
        # A title spares the model call that would make one up.
        argv = [opencode, "run", "--format", "json", "--pure", "--title", request.run, *options]
        return OpenCodeTranscript(request, report, cancel).follow(argv, request.user, env)


def opened(request: RunRequest, folder: Path) -> tuple[list[str], dict[str, str]]:
    """What a run and a shell have in common: the arguments, and variables. Its files go in `folder`."""

    def written(name: str, text: str) -> Path:
        (folder / name).write_text(text, encoding="utf-8")
        return folder / name

    assets, catalogue = request.assets, request.assets.catalogue
    own: dict[str, Any] = {
        "instructions": [*assets.settings.get("instructions", ()), str(written("system.md", request.system))],
        "mcp": for_opencode(request.servers),
        "agent": {
            name: run_assets.for_opencode(each, written(f"agent-{name}.md", each.body))
            for name, each in catalogue.subagents.items()
        },
    }
    own |= (
        {"skills": {"paths": [str(skill.file.parent) for skill in catalogue.skills.values()]}}
        if catalogue.skills
        else {}
    )
    for name, command in catalogue.commands.items() if request.is_interactive else ():
        template = f"{{file:{written(f'command-{name}.md', command.body)}}}"
        own = merged(own, {"command": {name: {"description": command.description, "template": template}}})
    unattended = {} if request.is_interactive else {"permission": {"*": "allow", "question": "deny"}}
    # Merged over the operator's own config, which keeps its providers and models.
    config = merged(merged(unattended, assets.settings), own) | (
        {"permission": _READING} if request.mode == "plan" else {}
    )
    argv = ["opencode", *([f"--model={request.model}"] if request.model else [])]
    return argv, {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


class OpenCodeTranscript(Transcript):
    backend = "opencode"

    def __init__(self, request: RunRequest, report: Report, cancel: CancelToken) -> None:
        super().__init__(request, report, cancel)
        self._texts: list[str] = []
        self._steps = 0

    def take(self, line: Json) -> None:
        match line:
            case {"type": "step_start"}:
                self._texts, self.result = [], None
            case {"type": "text", "part": {"text": str(text)}}:
                self._texts.append(text)
                self.wrote(text)
            case {"type": "tool_use", "part": {"callID": call, "tool": tool, "state": state}}:
                self.called(call, tool, state.get("input"))
                self.returned(call, state.get("output", state.get("error")), is_error=state["status"] == "error")
            case {"type": "step_finish", "part": step}:
                self._finished(step)
            case {"type": "error", "error": error}:
                self._failed(error)

    def _finished(self, step: Json) -> None:
        self._steps += 1
        if step.get("reason") not in ("tool-calls", "unknown", "error"):
            self.result = RunResult(outcome="ok", reply="\n\n".join(self._texts))
        elif self.request.max_turns and self._steps >= self.request.max_turns:
            self.cancel("capped", f"It reached --max-turns {self.request.max_turns} with no answer.")
        tokens = step["tokens"]
        cache = tokens.get("cache") or {}
        usage = Usage(
            input_tokens=tokens["input"] + cache.get("read", 0) + cache.get("write", 0),
            cached_tokens=cache.get("read", 0),
            output_tokens=tokens["output"] + tokens.get("reasoning", 0),
            cost_usd=step.get("cost"),
        )
        self.used(self.usage + usage)

    def _failed(self, error: Json) -> None:
        data = error.get("data") or {}
        outcome = "login" if error.get("name") == "ProviderAuthError" else outcome_of_status(data.get("statusCode"))
        way_out = " Run `opencode auth login`, or give the agent a key in its env." if outcome == "login" else ""
        message = str(data.get("message") or error.get("name")).rstrip(".")
        self.result = RunResult(outcome=outcome, error=f"opencode: {message}.{way_out}")
