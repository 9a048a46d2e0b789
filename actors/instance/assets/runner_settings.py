"""An agent CLI's own settings, from the org's and the instance's layers.

The CLI reads the user's and the project's settings by itself.
"""

from collections.abc import Sequence
from typing import Any

from fleetlog.actors.instance.assets.layers import ConfigLayer
from fleetlog.actors.instance.assets.reading import read_table

Table = dict[str, Any]


def runner_settings(layers: Sequence[ConfigLayer], file: str | None) -> Table:
    """Merge the settings that the layers have in this file. A runner that names no file has none."""
    found: Table = {}
    for layer in layers:
        if file and layer.name in ("org", "instance"):
            found = merge_tables(found, read_table(layer.root / file))
    return found


def merge_tables(lower: Table, upper: Table) -> Table:
    """Merge two tables, key by key at every depth. Any other value of `upper` replaces that of `lower`."""

    def both(below: object, above: object) -> object:
        if isinstance(below, dict) and isinstance(above, dict):
            return merge_tables(below, above)
        return above

    return lower | {key: both(lower.get(key), value) for key, value in upper.items()}
