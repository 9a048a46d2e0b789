"""Claude Code: how it is started, and its spec."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.agent.runners.assets import LONGEST_ARGUMENT, allowed_tools, model_for, portable_text
from fleetlog.actors.agent.runners.claude.account import SETTINGS_FILE, claude_tariff, read_claude_quota
from fleetlog.actors.agent.runners.claude.home import state_files, without_key_helpers
from fleetlog.actors.agent.runners.claude.login import LOGIN_FILE, RENEWAL_RECIPE
from fleetlog.actors.agent.runners.claude.output import ClaudeOutputParser
from fleetlog.actors.agent.runners.program import scratch_folder
from fleetlog.actors.agent.runners.protocol import CancelToken, Report, RunRequest, RunResult
from fleetlog.actors.agent.runners.spec import (
    ANTHROPIC_HOSTS,
    CliSettingsSources,
    CommandLine,
    McpRegistration,
    RunnerSpec,
)
from fleetlog.actors.host.sandbox.home.cli_files import CliHomeFiles, under
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.instance.assets.adopted import claude_home
from fleetlog.actors.instance.assets.layers import CLAUDE_PROJECT
from fleetlog.actors.instance.assets.prompt_assets import SubagentDefinition, tools_listed
from fleetlog.actors.instance.assets.runner_settings import Table
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.events.errors import Refused
from fleetlog.events.runners import RUNNER_TRAITS
from fleetlog.events.sessions import FLEET_SESSION_PREFIX

_STATE_FILE = EnvOverridablePath("", ".claude.json", moved_by="CLAUDE_CONFIG_DIR")
# Allowed without a request. Claude Code's own mode that bypasses permissions is refused for root.
_TOOLS = "Bash,Read,Edit,Write,Glob,Grep,NotebookEdit,WebFetch,WebSearch,Agent,Task,TodoWrite,Skill"
_READING_TOOLS = "Read,Glob,Grep,WebFetch,WebSearch"
# These need a person at its terminal, or promise something for after the run.
_WITHHELD_TOOLS = "EnterPlanMode,ExitPlanMode,ScheduleWakeup,RemoteTrigger,PushNotification"
# By the name that a subagent's file has for each.
_TOOL_NAMES = {
    "bash": ("Bash",),
    "edit": ("Edit", "NotebookEdit"),
    "write": ("Write",),
    "read": ("Read",),
    "grep": ("Grep",),
    "glob": ("Glob",),
    "webfetch": ("WebFetch",),
    "websearch": ("WebSearch",),
    "todowrite": ("TodoWrite",),
    "task": ("Agent",),
    "skill": ("Skill",),
}
_SUBAGENT_OPTIONS: dict[str, Sequence[object]] = {
    "maxTurns": range(1, 10**6),
    "effort": ("low", "medium", "high", "max"),
    "background": (True, False),
    "isolation": ("worktree",),
}
_RUN_VARIABLES = {
    "CLAUDE_CODE_DISABLE_CRON": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1",
    "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "0",  # none of its own: `background_wait` is the ceiling
}


def _run(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    with scratch_folder(request) as folder:
        argv, env = _command_line(request, folder)
        tools = ",".join((_TOOLS, *(f"mcp__{server.name}" for server in request.servers)))
        argv += ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        argv += ["--include-partial-messages"]
        argv += ["--permission-mode=manual", "--permission-prompt-tool=stdio"]
        argv += [f"--allowedTools={tools}", f"--disallowedTools={_WITHHELD_TOOLS}"]
        options = {"max-turns": request.max_turns, "max-budget-usd": request.max_usd}
        argv += [f"--{name}={value}" for name, value in options.items() if value]
        claude = ClaudeOutputParser(request, report, cancel)
        claude.session.must_fit_the_cli(cancel)
        if request.session:
            argv.append(f"--resume={Path(request.session.name).stem}")
        else:
            session = FLEET_SESSION_PREFIX + str(uuid4()).partition("-")[2]
            argv.append(f"--session-id={session}")
            claude.file.pattern = f"projects/*/{session}.jsonl"
        with claude.file.in_place(), claude.input:
            claude.input.say(request.user)
            return claude.follow(argv, claude.input.stdin, env | _RUN_VARIABLES)


def _command_line(request: RunRequest, folder: Path) -> CommandLine:
    """Build the arguments and variables that a run and a shell have in common. Its files go in `folder`."""
    assets = request.assets
    subagents = {
        name: subagent_config(each)
        for name, each in assets.catalogue.subagents.items()
        if not _loads_subagent(each, request.env)
    }
    files = {"append-system-prompt-file": request.system, "mcp-config": _mcp_config(request.servers)}
    files |= {
        name: json.dumps(table, default=str)
        for name, table in (("settings", assets.settings), ("agents", subagents))
        if table
    }
    argv = ["claude"]
    # Only with `-p` can subagents come from a file, so a shell gets them as an argument.
    if request.is_interactive and subagents:
        del files["agents"]
        argv.append(f"--agents={_as_argument(subagents, request)}")
    for option, text in files.items():
        (folder / option).write_text(text, encoding="utf-8")
        argv.append(f"--{option}={folder / option}")
    commands = assets.catalogue.commands if request.is_interactive else {}
    if assets.catalogue.skills or commands:
        skills = assets.linked_skills(folder / "assets/.claude/skills")
        for name in commands.keys() - assets.catalogue.skills.keys():  # to Claude Code, a command is a skill
            (skills / name).mkdir()
            (skills / name / "SKILL.md").write_text(portable_text(commands[name]), "utf-8")
        argv.append(f"--add-dir={folder / 'assets'}")
    if request.mode == "plan":
        argv += [f"--tools={_READING_TOOLS}", "--strict-mcp-config"]
    if request.model:
        argv.append(f"--model={request.model}")
    return argv, {}


def _as_argument(subagents: Table, request: RunRequest) -> str:
    """Write subagents for a command line. If they are too many, Claude Code is left to load those of its plugins."""
    known = request.assets.catalogue.subagents
    plugins = f"{claude_home(request.env)}/plugins/"
    others = {
        name: each
        for name, each in subagents.items()
        if not known[name].variables.get("CLAUDE_PLUGIN_DATA", "").startswith(plugins)
    }
    for text in (json.dumps(each, default=str) for each in (subagents, others)):
        if len(text) <= LONGEST_ARGUMENT:
            return text
    raise Refused(f"{len(others)} subagents are too long for a shell's command line. Move some to ~/.claude/agents.")


def _mcp_config(servers: Sequence[McpServerConfig]) -> str:
    """Write the MCP servers in Claude Code's form, which names the variable of each secret."""

    def entry(server: McpServerConfig) -> dict[str, Any]:
        if server.url:
            return {"type": "http", "url": server.url, "headers": {h: f"${{{v}}}" for h, v in server.headers.items()}}
        env = {name: f"${{{name}}}" for name in server.variables}
        return {"command": server.command[0], "args": server.command[1:], "env": env}

    return json.dumps({"mcpServers": {server.name: entry(server) for server in servers}})


def subagent_config(subagent: SubagentDefinition) -> Table:
    """Translate a subagent into an entry of `--agents`."""
    tools = allowed_tools(subagent)
    found = {"description": subagent.description, "prompt": subagent.body or subagent.description}
    on = [tool for name, is_on in tools.items() if is_on for tool in _TOOL_NAMES.get(name, ())]
    off = [tool for name, is_on in tools.items() if not is_on for tool in _TOOL_NAMES.get(name, ())]
    off = list(dict.fromkeys(off + _claude_only_tools(subagent, "disallowedTools")))
    more = {"model": model_for(subagent, "anthropic"), "disallowedTools": off}
    listed = {} if tools.get("*", True) else {"tools": list(dict.fromkeys(on + _claude_only_tools(subagent, "tools")))}
    own = _as_claude_reads_it(subagent.front) if subagent.is_claudes else {}
    if subagent.is_claudes:
        more["disallowedTools"] = list(dict.fromkeys(off + tools_listed(subagent.front, "disallowedTools")))
    return found | {name: value for name, value in more.items() if value} | listed | own | subagent.claude


def _as_claude_reads_it(front: Table) -> Table:
    """Return what a file that was written for Claude Code says in its terms. One wrong value would stop the run."""
    found: Table = {key: listed for key in ("tools", "skills") if (listed := tools_listed(front, key))}
    for key, values in _SUBAGENT_OPTIONS.items():
        if type(value := front.get(key)) is type(values[0]) and value in values:
            found[key] = value
    return found


def _loads_subagent(subagent: SubagentDefinition, env: Mapping[str, str]) -> bool:
    folder = subagent.claude_folder
    return folder is not None and (subagent.layer == CLAUDE_PROJECT or folder == claude_home(env))


def _claude_only_tools(subagent: SubagentDefinition, key: str) -> list[str]:
    """Read the tools that only Claude Code knows from a list in its format. `Bash(ls:*)` would give all of Bash."""
    names = tools_listed(subagent.front, key)
    return [name for name in names if re.fullmatch(r"[\w*-]+", name) and name.lower() not in _TOOL_NAMES]


def _can_deny(subagent: SubagentDefinition, tool: str) -> bool:
    key = "disallowedTools"
    passed_on = tools_listed(subagent.front, key) if subagent.is_claudes else _claude_only_tools(subagent, key)
    return tool in (*_TOOL_NAMES, "*", *map(str.lower, passed_on))


SPEC = RunnerSpec(
    name="claude",
    run=_run,
    command_line=_command_line,
    login=LoginSpec(
        file=LOGIN_FILE,
        login_command="claude auth login",
        status_command="claude auth status",
        key_variables=RUNNER_TRAITS["claude"].key_variables,
        sharing=RENEWAL_RECIPE,
    ),
    tariff=claude_tariff,
    read_quota=read_claude_quota,
    model_hosts=ANTHROPIC_HOSTS,
    settings=CliSettingsSources(
        layer_file=".claude/settings.json",
        files=(
            SETTINGS_FILE,
            _STATE_FILE,
            EnvOverridablePath("/etc/claude-code", "managed-settings.json"),
        ),
    ),
    mcp_registration=McpRegistration(
        file=_STATE_FILE,
        table="mcpServers",
        add="mcp add --scope user NAME --",
        remove="mcp remove --scope user NAME",
    ),
    home_files=CliHomeFiles(
        settings=under(".claude", "settings.json plugins/installed_plugins.json plugins/known_marketplaces.json"),
        instructions=(".claude/CLAUDE.md",),
        authored=under(".claude", "hooks scripts skills commands agents rules output-styles"),
        installed=under(".claude", "plugins/cache plugins/marketplaces local"),
        above_a_project=("CLAUDE.md", "CLAUDE.local.md"),
        trim_settings=without_key_helpers,
        state_files=state_files,
    ),
    can_deny_tool=_can_deny,
    loads_subagent=_loads_subagent,
    needs_plain_skills=True,
    keeps_system_prompt=True,
)
