"""Adding and removing agents, and changing several of their settings at once."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from fleetlog.actors.host.sandbox.home.caches import remove_caches
from fleetlog.actors.host.sandbox.path_policy import resolve_path
from fleetlog.actors.instance.seed import seed_agent
from fleetlog.actors.instance.settings_file import Table, drop, put, spelling
from fleetlog.actors.instance.settings_values import Key
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import change_settings, known_key, set_settings
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import AgentReset
from fleetlog.events.rules.budget.accounts import OPERATORS_TOKEN
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.runners import traits_of


def create_agent(caller: Caller, name: str, settings: Mapping[str, object]) -> str:
    """Add an agent, and return its name as fleet.toml spells it. `settings` are the keys of its table there."""
    key, _ = known_key(("agents", name))
    settings = {"env": _needed_key(caller, str(settings.get("runner"))), **settings}

    def add(document: Table) -> None:
        agents = document.get(spelling(document, key[:1]), {})
        if spelling(agents, key) in agents:
            raise Refused(f"There is an agent {key[1]} already. `fleetlog config set agents.{key[1]}.KEY` changes it.")
        put(document, key, {setting: value for setting, value in settings.items() if value is not None})

    caller.must_be_operator("change the settings")
    known = fold(caller.log, SettingsState())
    if key[1] in known.ever and key[1] not in known.settings.agents:
        caller.log.append(AppendRequest([AgentReset(agent=key[1], stops_work=True)], caller.by))
    change_settings(caller, add)
    seed_agent(caller.instance, key[1])
    return key[1]


def _needed_key(caller: Caller, runner: str) -> dict[str, str] | None:
    """Return the grant of the fleet's key to a CLI that has no login, and so could not run without it."""
    traits = traits_of(runner)
    if not (traits.keyless_login and traits.home_folder):
        return None
    folder = Path(os.environ.get(traits.home_variable or "") or Path.home() / traits.home_folder)
    keys = [name for name in traits.key_variables if caller.recorder.secret(name)]
    if not keys or (folder / traits.keyless_login).exists():
        return None
    # A subscription comes before paid use, and its token is never sent to another server.
    names = [OPERATORS_TOKEN] if OPERATORS_TOKEN in keys else [keys[0], traits.url_variable]
    return {name: f"${{{name}}}" for name in names if name and caller.recorder.secret(name)}


def set_keys(caller: Caller, agent: str, values: Mapping[Key, object]) -> None:
    """Set several keys of an agent's table at once. A value of None removes its key."""
    set_settings(caller, {("agents", agent, *subkey): value for subkey, value in values.items()})


def allow_folder(caller: Caller, agent: str, typed: str) -> Path:
    """Let an agent's built-in tools use a folder without asking, from now on."""
    caller.must_be_owner("allow a folder")
    typed = typed.strip().strip("'\"")
    folder = resolve_path(caller.principal.cwd or Path("/"), typed)
    if not (caller.principal.cwd or typed.startswith(("/", "~/"))) or not os.path.isdir(folder):  # noqa: PTH112
        raise Refused(f"{typed[:200]} is not a folder. Give the whole path of one.")
    allowed = caller.settings.agents[caller.known_agent(agent)].allow_dirs
    set_keys(caller, agent, {("allow_dirs",): list(dict.fromkeys((*allowed, str(folder))))})
    return folder


def remove_agent(caller: Caller, name: str, *, keep_files: bool = False) -> Path | None:
    """Remove an agent from the settings, and return where its vault folder went. Its history stays in the log."""
    agent = caller.known_agent(name)

    def remove(document: Table) -> None:
        drop(document, ("agents", agent))
        if caller.settings.default_agent == agent:
            drop(document, ("default_agent",))
        for name, topic in caller.settings.telegram.topics.items():
            if agent in topic.agents:
                put(document, ("telegram", "topics", name, "agents"), [each for each in topic.agents if each != agent])
            if topic.default_agent == agent:
                drop(document, ("telegram", "topics", name, "default_agent"))

    change_settings(caller, remove)
    caller.log.append(AppendRequest([AgentReset(agent=agent)], caller.by))
    remove_caches(caller.instance.caches(agent))
    shutil.rmtree(caller.instance.mcp_logins(agent), ignore_errors=True)
    if keep_files or not (folder := caller.instance.agent_vault(agent)).exists():
        return None
    # This is Obsidian's trash folder, so that removing an agent by mistake loses none of its memory.
    trash = caller.instance.vault / ".trash"
    trash.mkdir(exist_ok=True)
    return folder.rename(trash / f"{agent}-{caller.log.head_seq()}")
