"""Adopts what Claude Code and Codex already have, in place, as the lowest layers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.instance.assets.layers import CLAUDE, ConfigLayer, LeftOutAsset, table_in
from fleetlog.actors.instance.assets.plugins import plugin_layers
from fleetlog.actors.instance.assets.reading import read_table
from fleetlog.events.errors import Refused


def adopted_layers(sources: Sequence[str], environ: Mapping[str, str]) -> list[ConfigLayer]:
    """Return a layer for each adopted agent CLI, and for each of Claude Code's plugins."""
    layers = list[ConfigLayer]()
    if "codex" in sources:
        home = EnvOverridablePath(".codex", "", moved_by="CODEX_HOME").path(environ)
        layers.append(ConfigLayer("codex", home, {"skills": home / "skills", "commands": home / "prompts"}))
    if CLAUDE in sources:
        layers += _claudes_layers(claude_home(environ))
    return layers


def claude_home(environ: Mapping[str, str]) -> Path:
    """Return the folder that Claude Code reads when it is started with these variables."""
    return EnvOverridablePath(".claude", "", moved_by="CLAUDE_CONFIG_DIR").path(environ)


def _claudes_layers(home: Path) -> list[ConfigLayer]:
    folders = {kind: home / kind for kind in ("skills", "commands", "agents")}
    try:
        settings = read_table(home / "settings.json")
        plugins = list(plugin_layers(home, table_in(settings, "enabledPlugins")))
    except Refused as refusal:
        fault = LeftOutAsset(home, f"No plugin of Claude Code's counts: {refusal}", is_fault=True)
        return [ConfigLayer(CLAUDE, home, folders, left_out=(fault,))]
    off = frozenset(name.lower() for name, state in table_in(settings, "skillOverrides").items() if state == "off")
    return [*plugins, ConfigLayer(CLAUDE, home, folders, turned_off=off)]
