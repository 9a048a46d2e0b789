"""Plans each agent's MCP servers, with their secrets moved to .env."""

import re
from functools import partial
from itertools import pairwise
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct, field

from fleetlog.actors.instance.identity import agent_variable
from fleetlog.actors.operations.migrate.agentforge.config import AgentForgeImportFile
from fleetlog.actors.operations.migrate.agentforge.folder import name_for, resolve_source_path
from fleetlog.actors.operations.migrate.agentforge.plan import ImportPlan
from fleetlog.actors.operations.migrate.secrets import name_for_secret
from fleetlog.events.errors import Refused
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.secret_variables import evident_secrets_in, secrets_in

_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class AgentForgeMcpEntry(Struct):
    """One entry of `mcpServers` in an agent's MCP file."""

    type: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str | int] = field(default_factory=dict)


def plan_servers(plan: ImportPlan, agent: str, config: AgentForgeImportFile) -> None:
    has_linear = ("agents", agent, "linear", "enabled") in plan.wanted_settings
    for typed in config.take_all(str, "claude", "mcp_config"):
        file = (
            resolve_source_path(plan.folder.root, plan.folder.env, typed)
            if typed[:1] == "/"
            else config.file.parent / typed
        )
        with plan.migration.tolerating_damage():
            if not (servers := AgentForgeImportFile.read(file).take(dict, "mcpServers")):
                plan.migration.leave_out(f"{agent}'s MCP file {file} is missing, or declares no server.")
            for name, declared in (servers or {}).items():
                if name == "agentforge" or (name == "linear" and has_linear):
                    continue  # a run gets both without asking
                try:
                    table = _server(plan, agent, name_for(name), msgspec.convert(declared, AgentForgeMcpEntry))
                    plan.want_setting(table, "agents", agent, "mcp", name_for(name))
                except (Refused, msgspec.ValidationError) as fault:
                    plan.migration.leave_out(f"{agent}'s MCP server {name}, in {file}: {fault}")


def _server(plan: ImportPlan, agent: str, name: str, declared: AgentForgeMcpEntry) -> dict[str, object]:
    def extract_secrets(label: str, value: str) -> str:
        for secret in evident_secrets_in(label, value):
            if (bare := secret.removeprefix("Bearer ")) in value:  # else it was a part of the one before
                place = agent_variable(agent, f"{name}_{re.sub(r'[^A-Za-z0-9]+', '_', label).strip('_')}")
                kept = name_for_secret(place, bare, plan.variables.placed)
                plan.variables.placed[kept] = bare
                value = value.replace(bare, f"${{{kept}}}")
        return value

    def fields(given: dict[str, str] | dict[str, str | int]) -> dict[str, str]:
        referred = {key: _REFERENCE.sub(partial(_reference, plan, agent), str(each)) for key, each in given.items()}
        return {key: extract_secrets(key, value) for key, value in referred.items()}

    words = [part for word in declared.args for part in word.split("=", 1)]
    options = [(flag, value) for flag, value in pairwise(words) if flag.startswith("-") and value[:1] != "-"]
    # First, so that the secrets of a server that is left out are masked too.
    for label, value in (
        *(("url", each) for each in (declared.url, *words)),
        *parse_qsl(declared.url.partition("?")[2]),
        *(option for option in options if len(option[1]) > 15),
        *declared.headers.items(),
        *declared.env.items(),
    ):
        extract_secrets(label, str(value))
    if declared.type == "sse":
        raise Refused("it uses the old SSE transport. Add its HTTP address with `fleetlog agent mcp add`.")
    url, *command = (
        _REFERENCE.sub(partial(_value, plan), word) for word in (declared.url, declared.command, *declared.args)
    )
    table = {"url": url, "headers": fields(declared.headers), "command": command, "env": fields(declared.env)}
    table = {key: value for key, value in table.items() if value not in ("", {}, [""])}
    hidden = (secret for pair in plan.variables.for_env_file.items() for secret in secrets_in(*pair))
    if SecretMasker(hidden).knows_any_in(msgspec.json.encode(table)):
        raise Refused("a secret would reach the log or a command line. Pass it as ${VAR} in a header or in its env.")
    return dict(table)


def _reference(plan: ImportPlan, agent: str, found: re.Match[str]) -> str:
    if found[1] == "AGENT_LINEAR_AUTH" and (agent_key := agent_variable(agent, "LINEAR_AUTH")) in plan.variables.placed:
        return f"${{{agent_key}}}"
    if found[1] in plan.variables.settings or not (name := plan.variables.use(found[1])):
        return _value(plan, found)
    return f"${{{name}}}"


def _value(plan: ImportPlan, found: re.Match[str]) -> str:
    places = dict.fromkeys(("HOME", "AGENTFORGE_ROOT"), str(plan.folder.root))
    if (value := (plan.folder.env | places).get(found[1], found[2])) is None:
        raise Refused(f"it needs {found[1]}, which .env lacks. Add that, and run this again.")
    if found[1] in plan.folder.env and secrets_in(found[1], value):
        raise Refused(f"{found[1]} would reach the log or a command line. Pass it in a header or in its env.")
    return value
