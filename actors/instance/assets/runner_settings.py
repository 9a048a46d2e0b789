"""An agent CLI's own settings, from the org's and the instance's layers. Each CLI reads the other two by itself."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fleetlog.actors.instance.assets.layers import AssetLayer
from fleetlog.actors.instance.assets.reading import text_of
from fleetlog.events.errors import Refused

Table = dict[str, Any]


def runner_settings(layers: Sequence[AssetLayer], file: str | None) -> Table:
    """Merge the settings that the layers have in this file. A runner that names no file has none."""
    found: Table = {}
    for layer in layers:
        if file and layer.name in ("org", "instance"):
            found = merged(found, table_in(layer.root / file))
    return found


def table_in(file: Path) -> Table:
    """Read a JSON or TOML file as a table. A missing file is empty."""
    try:
        text = text_of(file).strip()
        return {**(tomllib.loads(text) if file.suffix == ".toml" else json.loads(text or "{}"))}
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(f"{file} cannot be read: {error}. Correct it.") from None


def merged(lower: Table, upper: Table) -> Table:
    """Merge two tables, key by key at every depth. Any other value of `upper` replaces that of `lower`."""

    def both(below: object, above: object) -> object:
        if isinstance(below, dict) and isinstance(above, dict):
            return merged(below, above)
        return above

    return lower | {key: both(lower.get(key), value) for key, value in upper.items()}
