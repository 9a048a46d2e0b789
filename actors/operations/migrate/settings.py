"""Adding settings to fleet.toml, each checked by itself, and none over the operator's own."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from fleetlog.actors.instance.secrets import without_secrets
from fleetlog.actors.instance.settings_file import Table, preview_settings, put, spelling
from fleetlog.actors.instance.settings_values import BadSetting, Key, settings_from
from fleetlog.actors.operations.fleet.settings import change_settings
from fleetlog.actors.operations.migrate.migration import DataImport
from fleetlog.events.errors import Refused
from fleetlog.events.settings import Settings

WantedSettings = dict[Key, Any]

_JOINED = {("telegram", "allowed_chat_ids"), ("telegram", "owner_user_ids")}


def import_settings(
    migration: DataImport, wanted_settings: WantedSettings, secrets: Mapping[str, str], guessed: set[Key]
) -> Settings:
    """Add settings to fleet.toml, and return the result.

    An empty table asks for an agent. What `init` only `guessed` is replaced.
    """
    document: dict[str, Any] = {}
    preview_settings(migration.caller.instance.settings_file, document.update)
    changes: WantedSettings = {}
    keys = []
    for key, wanted in wanted_settings.items():
        name = ".".join(key)
        current = _value_at(document, key)
        is_agent = key[:-1] == ("agents",)
        has_no_agent = key[0] == "agents" and not is_agent and _value_at(document, key[:2]) is None
        if has_no_agent or migration.was_imported(name, repr(wanted)):
            continue
        runner_key = (*key[:2], "runner")
        if key[2:] in (("model",), ("fallback",)) and _value_at(document, runner_key) != wanted_settings[runner_key]:
            continue  # they belong to a runner that was not taken
        value = wanted
        if is_agent:
            value = current if current is not None else {}
        elif key in _JOINED:
            value = list(dict.fromkeys((*getattr(settings_from(document).telegram, key[1]), *wanted)))
        elif not (
            current in (None, value) or key in guessed or migration.was_imported(name, repr(current), from_here=True)
        ):
            migration.leave_out(f"{name} is set already, and stays as it is. `fleetlog config set {name}` changes it.")
            continue
        if value != current:
            try:
                document = _checked_change(document, key, value, secrets)
            except (BadSetting, Refused) as fault:
                migration.leave_out(str(fault) if isinstance(fault, BadSetting) else f"{name} holds a secret.")
                continue
            changes[key] = value
            migration.adds("agent" if is_agent else "setting")
        keys.append(migration.key(name, repr(wanted)))

    def change(table: Table) -> None:
        for key, value in changes.items():
            put(table, key, value)

    if changes and not migration.dry_run:
        change_settings(migration.caller, change)
    migration.remember(keys)
    return settings_from(document)


def _checked_change(document: dict[str, Any], key: Key, value: object, secrets: Mapping[str, str]) -> dict[str, Any]:
    changed = deepcopy(document)
    put(changed, key, deepcopy(value))
    without_secrets(settings_from(changed), secrets, {})
    return changed


def _value_at(document: Table, key: Key) -> Any:
    found: Any = document
    for depth in range(1, len(key) + 1):
        found = found.get(spelling(found, key[:depth])) if isinstance(found, Mapping) else None
    return found
