"""Which skills, commands, subagents and sidecars count where."""

from pathlib import Path

from fleetlog.actors.instance.assets.catalogue import Catalogue, catalogue
from fleetlog.actors.instance.assets.layers import Layer, with_workspace
from fleetlog.actors.operations.caller import Caller


def layers_at(caller: Caller, workdir: Path) -> list[Layer]:
    return with_workspace(caller.recorder.layers(), workdir)


def assets_of(caller: Caller, agent: str, workdir: Path | None = None) -> Catalogue:
    own = caller.settings.agents.get(agent)
    return catalogue(layers_at(caller, workdir or caller.instance.workdir(agent, own.workdir if own else None)))


def purposes(assets: Catalogue) -> dict[str, str]:
    """Of all that can be typed after a slash."""
    return {name: " ".join(each.description.split())[:100] for name, each in (assets.skills | assets.commands).items()}
