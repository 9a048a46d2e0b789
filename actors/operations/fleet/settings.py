"""Reading and changing one setting."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from fleetlog.actors.instance.settings_alert import mark_as_intended
from fleetlog.actors.instance.settings_file import Table, drop, edit_settings, put
from fleetlog.actors.instance.settings_values import BadSetting, Key, resolve
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.log.codec import enc_hook
from fleetlog.events.rules.chat.routing import default_agent_of
from fleetlog.events.settings import Settings


def get_setting(fleet: OpenInstance, key: str | None = None) -> Any:
    """Return a setting's value in force, with secrets as references. With no key, return all of them."""
    value = msgspec.to_builtins(fleet.settings, enc_hook=enc_hook())
    if not key:
        return value
    parts, _ = known_key(tuple(key.split(".")))
    for part in _of_known_agent(fleet, parts):
        if part not in value:
            raise Refused(f"{key} is not set. `fleetlog config set {key} VALUE` sets it.")
        value = value[part]
    return value


def set_setting(caller: Caller, dotted: str, typed: str) -> None:
    key, value = parse_setting(caller, dotted, typed)
    change_settings(caller, lambda document: put(document, key, value))


def parse_setting(fleet: OpenInstance, dotted: str, typed: str) -> tuple[Key, object]:
    """Parse a dotted key and its value. `typed` is a TOML value or a bare string."""
    key, is_text = known_key(tuple(dotted.split(".")))
    if len(key) > 2 and not fleet.recorder.problem:
        _of_known_agent(fleet, key)
    value: object = typed
    with suppress(ValueError, RecursionError):
        parsed = tomllib.loads(f"value = {typed}")
        # As text, 4.10 is not the number 4.1.
        if len(parsed) == 1 and (isinstance(parsed["value"], str) or not is_text):
            value = parsed["value"]
    if key == ("budget", "hard_cap_pct") and isinstance(value, float) and 0 < value < 1:
        raise Refused(
            f"{value:g} is ambiguous: it could be {value * 100:g}% or {value:g}%. Write the one that you mean."
        )
    return key, value


def unset_setting(caller: Caller, dotted: str) -> None:
    key = tuple(dotted.split("."))
    if not caller.recorder.problem:  # else it may be the unknown key that is to go
        key, _ = known_key(key)
    change_settings(caller, lambda document: drop(document, key))


def set_settings(caller: Caller, values: Mapping[Key, object]) -> None:
    """Set several keys, all or none. A value of None removes its key."""

    def change(document: Table) -> None:
        for key, value in values.items():
            if value is None:
                drop(document, key)
            else:
                put(document, key, value)

    change_settings(caller, change)


def change_settings(caller: Caller, change: Callable[[Table], None]) -> None:
    """Edit fleet.toml, and record the new settings in the log."""
    caller.must_be_operator("change the settings")

    def check(typed: Settings) -> None:
        mark_as_intended(caller.log, caller.settings, caller.recorder.settings_for_log(typed))

    edit_settings(caller.instance.settings_file, change, check)
    caller.recorder.record_settings()  # unlike a refresh, this fails on a full disk


def known_key(typed: Key) -> tuple[Key, bool]:
    """Return a key as the settings spell it, and whether its value is text. Raises Refused for an unknown one."""
    try:
        return resolve(typed)
    except BadSetting as bad:
        raise Refused(str(bad)) from None


def _of_known_agent(fleet: OpenInstance, key: Key) -> Key:
    if key[0] == "agents" and len(key) > 1:
        fleet.known_agent(key[1])
    return key


def default_agent(fleet: OpenInstance) -> str:
    return default_agent_of(fleet.settings)
