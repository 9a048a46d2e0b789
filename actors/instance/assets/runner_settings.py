"""An agent CLI's own settings, from the org's and the instance's layers. Each CLI reads the other two by itself."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fleetlog.actors.instance.assets.layers import ConfigLayer
from fleetlog.actors.instance.assets.reading import read_definition
from fleetlog.events.errors import Refused

Table = dict[str, Any]


def runner_settings(layers: Sequence[ConfigLayer], file: str | None) -> Table:
    """Merge the settings that the layers have in this file. A runner that names no file has none."""
    found: Table = {}
    for layer in layers:
        if file and layer.name in ("org", "instance"):
            found = merge_tables(found, read_table(layer.root / file))
    return found


def read_table(file: Path) -> Table:
    """Read a JSON or TOML file as a table. A missing file is empty."""
    try:
        text = read_definition(file).strip()
        return {**(tomllib.loads(text) if file.suffix == ".toml" else json.loads(text or "{}"))}
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(f"{file} cannot be read: {error}. Correct it.") from None


def merge_tables(lower: Table, upper: Table) -> Table:
    """Merge two tables, key by key at every depth. Any other value of `upper` replaces that of `lower`."""

    def both(below: object, above: object) -> object:
        if isinstance(below, dict) and isinstance(above, dict):
            return merge_tables(below, above)
        return above

    return lower | {key: both(lower.get(key), value) for key, value in upper.items()}
