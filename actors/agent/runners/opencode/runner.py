"""OpenCode: how it is started, and its spec."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.agent.runners.acp.output import AcpOutputParser
from fleetlog.actors.agent.runners.assets import LONGEST_ARGUMENT, is_opencode_name, normalize_tool_names
from fleetlog.actors.agent.runners.gate import StepGate
from fleetlog.actors.agent.runners.opencode.login import LOGIN_FILE, opencode_login
from fleetlog.actors.agent.runners.opencode.output import OpenCodeOutputParser
from fleetlog.actors.agent.runners.opencode.session import export_session, import_session
from fleetlog.actors.agent.runners.opencode.usage import SETTINGS, opencode_tariff
from fleetlog.actors.agent.runners.probe import InstalledAgentCli
from fleetlog.actors.agent.runners.program import scratch_folder
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.spec import (
    ANTHROPIC_HOSTS,
    OPENAI_HOSTS,
    CommandLine,
    McpRegistration,
    RunnerSpec,
)
from fleetlog.actors.host.sandbox.home.cli_files import CliHomeFiles, json_with_comments, under
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.instance.assets.prompt_assets import SubagentDefinition
from fleetlog.actors.instance.assets.runner_settings import Table, merge_tables
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.runners import AGENT_CLIS

_READ_ONLY_PERMISSIONS = {"*": "deny", **dict.fromkeys(("read", "glob", "grep", "list", "webfetch"), "allow")}
_SCHEMA = "https://opencode.ai/config.json"
# Keys of a subagent's front matter that are not handed on as they are.
_NOT_PASSED_ON = ("name", "model", "tools", "disallowedTools", "color", *AGENT_CLIS)


def _run(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    with scratch_folder(request) as folder, closing(StepGate(folder)) as gate:
        (program, *options), env = _command_line(request, folder, gate)
        argv = [program, "run", "--format", "json", "--pure", *options]
        opencode = OpenCodeOutputParser(request, report, cancel, gate)
        opencode.session.must_fit_the_cli(cancel)
        if request.session:
            import_session(request, folder, env, cancel)
            opencode.session_id = request.session.name
        result = _converse(opencode, argv, env)
        if opencode.session_id:
            export_session(request, opencode.session_id, env, opencode.session)
        return result


def _converse(opencode: OpenCodeOutputParser, argv: list[str], env: dict[str, str]) -> RunResult:
    """Run OpenCode to its answer. It reads no input once it runs, so a steer starts it again in the same session."""
    request = opencode.request
    deadline = time.monotonic() + request.timeout.total_seconds()
    said = request.user
    while True:
        # A title spares the model call that would make one up.
        session = ["--session", opencode.session_id] if opencode.session_id else ["--title", request.run]
        opencode.launched_ms = int(time.time() * 1000)
        result = opencode.follow([*argv, *session], said, env)
        if not opencode.steers or opencode.result or opencode.cancel.reason:
            return result
        opencode.given, opencode.steers = opencode.steers, []
        opencode.request = replace(request, timeout=timedelta(seconds=deadline - time.monotonic()))
        said = "\n\n".join(steer.text for steer in opencode.given)


class _OpenCodeOverAcp(AcpOutputParser):
    login_file = LOGIN_FILE
    login_hint = "Run `opencode auth login`, or give the agent a key in its env."

    def restore_session(self) -> None:
        messages = self.request.session.lines[1:] if self.request.session else ()
        self.counter.usd_before_turn = sum(json.loads(each)["info"].get("cost") or 0 for each in messages)

    def save_session(self) -> None:
        """Save nothing yet: the session is exported once OpenCode has ended."""


def _run_over_acp(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    with scratch_folder(request) as folder:
        opencode = _OpenCodeOverAcp(request, report, cancel)
        if request.session:
            import_session(request, folder, {}, cancel)
        result = opencode.converse(request.command)
        if opencode.session_id:
            export_session(request, opencode.session_id, {}, opencode.session)
        return result


def _command_line(request: RunRequest, folder: Path, gate: StepGate | None = None) -> CommandLine:
    """Build the arguments and variables that a run and a shell have in common. Its files go in `folder`."""

    def written(name: str, text: str) -> Path:
        (folder / name).write_text(text, encoding="utf-8")
        return folder / name

    assets, catalogue = request.assets, request.assets.catalogue
    for_run: dict[str, Any] = {
        "instructions": [*assets.settings.get("instructions", ()), str(written("system.md", request.system))],
        "mcp": _mcp_config(request.servers),
        "agent": {
            name: subagent_config(each, written(f"agent-{name}.md", each.body))
            for name, each in catalogue.subagents.items()
        },
    }
    if gate:
        for_run["instructions"].append(str(gate.file))
    if catalogue.model_skills:
        for_run["skills"] = {"paths": [str(skill.file.parent) for skill in catalogue.model_skills.values()]}
    if request.is_interactive:
        for name, command in catalogue.commands.items():
            template = f"{{file:{written(f'command-{name}.md', command.body)}}}"
            for_run = merge_tables(
                for_run, {"command": {name: {"description": command.description, "template": template}}}
            )
    unattended = {} if request.is_interactive else {"permission": {"*": "allow", "question": "deny"}}
    # Merged over the operator's own config, which keeps its providers and models.
    config = merge_tables(merge_tables(unattended, assets.settings), for_run)
    if request.mode == "plan":
        config = config | {"permission": _READ_ONLY_PERMISSIONS}
    argv = ["opencode"]
    if request.model:
        argv.append(f"--model={request.model}")
    # It would otherwise read the skills of two layers itself, with those that a later one disables.
    return argv, _config_variables(config, request, folder) | {"OPENCODE_DISABLE_EXTERNAL_SKILLS": "1"}


def _config_variables(config: Table, request: RunRequest, folder: Path) -> dict[str, str]:
    """Put the config in a variable. If it is too long for one, the assets go in a config folder of the run's own."""
    if len(whole := json.dumps(config)) <= LONGEST_ARGUMENT:
        return {"OPENCODE_CONFIG_CONTENT": whole}
    if request.env.get("OPENCODE_CONFIG_DIR"):
        raise Refused("So many skills and subagents need OPENCODE_CONFIG_DIR, which is set. Unset it, or remove some.")
    assets = {key: config[key] for key in ("agent", "command", "skills") if key in config}
    (own := folder / "config").mkdir()
    (own / "opencode.json").write_text(json.dumps({"$schema": _SCHEMA, **assets}), encoding="utf-8")
    (own / ".gitignore").touch()  # it would write this and `$schema`, and a sandbox does not let it
    rest = {key: value for key, value in config.items() if key not in assets}
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(rest), "OPENCODE_CONFIG_DIR": str(own)}


def _mcp_config(servers: Sequence[McpServerConfig]) -> dict[str, Any]:
    """Write the MCP servers in OpenCode's form, which names the variable of each secret."""

    def entry(server: McpServerConfig) -> dict[str, Any]:
        if server.url:
            headers = {header: f"{{env:{name}}}" for header, name in server.headers.items()}
            return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}
        return {"type": "local", "command": server.command}

    return {server.name: entry(server) for server in servers}


def subagent_config(subagent: SubagentDefinition, prompt: Path) -> Table:
    """Translate a subagent into an entry of OpenCode's `agent` table."""
    # It would send a key that it does not know, as most of Claude Code's are, to the model's provider.
    written = {} if subagent.is_claudes else subagent.front
    front = {key: value for key, value in written.items() if key not in _NOT_PASSED_ON and value is not None}
    tools = normalize_tool_names(subagent.tools)
    permissions = {name: "allow" if on else "deny" for name, on in tools.items() if not on or "*" in tools}
    # One permission there covers writing and editing.
    if permissions.get("write") == "deny":
        permissions["edit"] = "deny"
    model = {"model": subagent.model} if "/" in (subagent.model or "") else {}
    found = {
        **front,
        "description": subagent.description,
        **model,
        **({} if subagent.temperature is None else {"temperature": subagent.temperature}),
        "mode": str(front.get("mode") or "subagent").lower(),
        "prompt": f"{{file:{prompt}}}",
        "permission": permissions | normalize_tool_names(subagent.permission),
    }
    return merge_tables(json.loads(json.dumps(found, default=str)), subagent.opencode)


def _check_model(cli: InstalledAgentCli) -> str:
    """Check for `doctor` that the model is on offer. OpenCode lists those of the providers that it is logged in to."""
    models = (cli.ask("models") or "").split()
    if not models or (cli.model and cli.model not in models):
        hint = did_you_mean(cli.model or "", models) or " Run `opencode auth login`."
        raise Refused(f"It does not offer {cli.model or 'any model'}.{hint}")
    return f"{cli.summary}."


SPEC = RunnerSpec(
    name="opencode",
    run=_run,
    over_acp=_run_over_acp,
    command_line=_command_line,
    login=LoginSpec(file=LOGIN_FILE, login_command="opencode auth login", sharing=opencode_login),
    check_access=_check_model,
    model_hosts=(*ANTHROPIC_HOSTS, *OPENAI_HOSTS, "generativelanguage.googleapis.com"),
    tariff=opencode_tariff,
    settings=SETTINGS,
    # It has no command that removes a server. This file is read beside opencode.json, which is left as it was written.
    mcp_registration=McpRegistration(
        file=EnvOverridablePath(".config", "opencode/config.json", moved_by="XDG_CONFIG_HOME"), table="mcp"
    ),
    home_files=CliHomeFiles(
        settings=under(".config/opencode", "opencode.json opencode.jsonc"),
        instructions=(".config/opencode/AGENTS.md", ".claude/CLAUDE.md"),
        authored=under(".config/opencode", "agent agents command commands skill skills"),
        parse_json=json_with_comments,
    ),
    project_instructions=("AGENTS.md",),
    can_deny_tool=lambda _subagent, tool: is_opencode_name(tool),
    needs_plain_skills=True,
)
