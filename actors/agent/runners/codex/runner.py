"""Codex: how it is started, and its spec."""

import re
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import tomlkit

from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.agent.runners.assets import model_for
from fleetlog.actors.agent.runners.codex.account import codex_tariff, read_codex_quota
from fleetlog.actors.agent.runners.codex.hook import CodexGateHook
from fleetlog.actors.agent.runners.codex.login import (
    CONFIG_FILE,
    LOGIN_FILE,
    RENEWAL_RECIPE,
    check_key,
    merged_config,
    openai_key,
)
from fleetlog.actors.agent.runners.codex.output import CodexOutputParser
from fleetlog.actors.agent.runners.gate import StepGate
from fleetlog.actors.agent.runners.program import scratch_folder
from fleetlog.actors.agent.runners.protocol import (
    MCP_STARTUP_S,
    MCP_TOOL_TIMEOUT_S,
    CancelToken,
    Report,
    RunRequest,
    RunResult,
)
from fleetlog.actors.agent.runners.spec import (
    OPENAI_HOSTS,
    CliSettingsSources,
    CommandLine,
    McpRegistration,
    RunnerSpec,
)
from fleetlog.actors.host.git import git
from fleetlog.actors.host.sandbox.home.cli_files import CliHomeFiles, under
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.instance.assets.layers import table_in
from fleetlog.actors.instance.assets.prompt_assets import SubagentDefinition
from fleetlog.actors.instance.assets.runner_settings import Table, merge_tables
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.events.errors import Refused
from fleetlog.events.runners import RUNNER_TRAITS
from fleetlog.events.secret_variables import evident_secrets_in
from fleetlog.events.settings import OWN_SERVER

_LOCAL_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}


def _run(request: RunRequest, report: Report, cancel: CancelToken) -> RunResult:
    with scratch_folder(request) as folder, closing(StepGate(folder)) as gate:
        config = merged_config(request.env, request.assets.settings)
        settings = _settings(request, folder)
        hook = CodexGateHook(gate, settings, request.timeout)
        settings["hooks"] = hook.settings()
        if _sandbox_mode(request) == "workspace-write":
            roots = [
                *config.get("sandbox_workspace_write", {}).get("writable_roots", ()),
                *_git_folders(request.workdir),
            ]
            settings = merge_tables(settings, {"sandbox_workspace_write": {"writable_roots": roots}})
        if key := openai_key(request.env, request.assets.settings):
            settings["cli_auth_credentials_store"] = "ephemeral"  # or the key would replace the operator's login
        # A steer would otherwise drop the answer that is being streamed, with its usage.
        argv = ["codex", "--disable", "instant_interrupt", *_as_options(settings), *_mcp_options(request, config)]
        own = config.get("developer_instructions")
        # Only its turns get a `cwd`, since it would then mark that folder as trusted in the operator's config.
        thread = {
            "model": request.model,
            "sandbox": _sandbox_mode(request),
            "approvalPolicy": "never" if request.mode == "plan" else "on-request",
            "developerInstructions": (f"{own}\n\n" if own else "") + request.system + request.assets.skill_section(),
        }
        codex = CodexOutputParser(request, report, cancel, hook)
        codex.session.must_fit_the_cli(cancel)
        with codex.file.in_place():
            codex.begin(thread, key)
            return codex.follow([*argv, "app-server"], codex.input.stdin)


def _command_line(request: RunRequest, folder: Path) -> CommandLine:
    """Build the arguments of a shell. Its files go in `folder`."""
    settings = _settings(request, folder)
    if skills := request.assets.skill_section():
        settings["developer_instructions"] = skills
    config = merged_config(request.env, request.assets.settings)
    argv = ["codex", "-s", _sandbox_mode(request), *_as_options(settings), *_mcp_options(request, config)]
    argv += [f"--model={request.model}"] if request.model else []
    if _sandbox_mode(request) == "workspace-write":
        argv += [f"--add-dir={each}" for each in _git_folders(request.workdir)]
    return argv, {}


def _sandbox_mode(request: RunRequest) -> str:
    if request.is_sandboxed or request.mode == "bypass":  # its own sandbox cannot be set up inside another
        return "danger-full-access"
    return "read-only" if request.mode == "plan" else "workspace-write"


def _settings(request: RunRequest, folder: Path) -> Table:
    """Return the settings that a run and a shell have in common."""
    settings: Table = {}
    for name, subagent in request.assets.catalogue.subagents.items():
        file = folder / f"{name}.toml"
        file.write_text(tomlkit.dumps(subagent_config(subagent)), encoding="utf-8")
        role = {"description": subagent.description, "config_file": str(file)}
        key = re.sub(r"\W", "_", name, flags=re.ASCII)
        while key in settings.get("agents", ()):  # as for `shop:count` and `shop-count`
            key += "_"
        settings = merge_tables(settings, {"agents": {key: role}})
    has_own_sandbox = _sandbox_mode(request) == "workspace-write"
    defaults = {"sandbox_workspace_write": {"network_access": True}} if has_own_sandbox else {}
    return merge_tables(merge_tables(defaults, request.assets.settings), settings)


def _git_folders(workdir: Path) -> list[str]:
    """Return the folders that a commit writes to. Codex's sandbox keeps each read-only unless it is named."""
    with suppress(Refused):
        found = git(workdir, "rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir")
        return list(dict.fromkeys(found.splitlines()))
    return []


def _mcp_options(request: RunRequest, config: Mapping[str, Any]) -> list[str]:
    """Give the MCP servers as arguments, since config.toml is the operator's own. Each secret stays in its variable."""

    def entry(server: McpServerConfig) -> dict[str, Any]:
        common: dict[str, Any] = {
            "default_tools_approval_mode": "approve",
            "tool_timeout_sec": MCP_TOOL_TIMEOUT_S,
            "startup_timeout_sec": MCP_STARTUP_S,
        }
        if server.enabled_tools is not None:
            common["enabled_tools"] = server.enabled_tools
        if server.disabled_tools:
            common["disabled_tools"] = server.disabled_tools
        if server.url:
            return {"url": server.url, "env_http_headers": server.headers, **common}
        return {"command": server.command[0], "args": server.command[1:], "env_vars": server.variables, **common}

    # Codex would merge two servers of one name, so the operator's own is turned off. It may be this very fleet's.
    own = table_in(config, "mcp_servers")
    taken = sorted(own.keys() & {OWN_SERVER, *(server.name for server in request.servers)})
    settings = [f"mcp_servers.{name}.enabled=false" for name in taken]
    for server in request.servers:
        settings.append(f"mcp_servers.{server.name}{'_run' if server.name in taken else ''}={_toml(entry(server))}")
    # By default it goes ahead, in silence, without a server that is slow to start.
    settings.append(f"mcp_optional_startup_grace_ms={MCP_STARTUP_S * 1000}")
    return [word for setting in settings for word in ("-c", setting)]


def _as_options(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Give settings key by key, so that each table is merged with that of its own config.toml."""
    options = list[str]()
    for key, value in table.items():
        if isinstance(value, dict):
            options += _as_options(value, f"{prefix}{key}.")
        elif isinstance(value, str) and not key.endswith(("env_key", "_env_var")) and evident_secrets_in(key, value):
            raise Refused(
                f"{prefix}{key} in a layer's .codex/config.toml would put a secret on a command line. Remove it."
            )
        else:
            options += ["-c", f"{prefix}{key}={_toml(value)}"]
    return options


def _toml(value: object) -> str:
    """Write a value on one line, as in an inline table."""
    table = tomlkit.inline_table()
    table["value"] = value
    return table.as_string().removeprefix("{value = ").removesuffix("}")


def subagent_config(subagent: SubagentDefinition) -> Table:
    """Translate a subagent into the config file of a role."""
    found: Table = {"developer_instructions": subagent.body}
    if model := model_for(subagent, "openai"):
        found["model"] = model
    return found | subagent.codex


def _local_provider_url(key: str, value: str) -> str | None:
    return _LOCAL_PROVIDERS.get(value) if key.endswith(("model_provider", "oss_provider")) else None


SPEC = RunnerSpec(
    name="codex",
    run=_run,
    command_line=_command_line,
    login=LoginSpec(
        file=LOGIN_FILE,
        login_command="codex login",
        status_command="codex login status",
        key_variables=RUNNER_TRAITS["codex"].key_variables,
        sharing=RENEWAL_RECIPE,
    ),
    check_access=check_key,
    tariff=codex_tariff,
    read_quota=read_codex_quota,
    model_hosts=OPENAI_HOSTS,
    settings=CliSettingsSources(
        layer_file=".codex/config.toml",
        files=(CONFIG_FILE, EnvOverridablePath("/etc/codex", "config.toml")),
        implied_url=_local_provider_url,
    ),
    mcp_registration=McpRegistration(
        file=CONFIG_FILE, table="mcp_servers", add="mcp add NAME --", remove="mcp remove NAME"
    ),
    home_files=CliHomeFiles(
        settings=under(".codex", "config.toml *.config.toml hooks.json"),
        instructions=under(".codex", "AGENTS.md AGENTS.override.md"),
        # It writes its own skills beside the operator's, so those are shown one by one.
        authored=(*under(".codex", "hooks prompts rules agents skills/*"), ".agents/skills"),
        installed=(".codex/plugins/cache",),
    ),
    project_instructions=("AGENTS.md",),
    can_deny_tool=lambda _subagent, _tool: False,  # a role has no list of tools
    keeps_system_prompt=True,
    limits_mcp_tools=True,
)
