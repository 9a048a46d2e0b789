"""Setting caps from values as a person types them."""

from collections.abc import Mapping

from fleetlog.actors.instance.settings_values import Key
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import known_key, set_settings
from fleetlog.events.errors import Refused
from fleetlog.events.quantities import parse_count, parse_money

TypedCaps = dict[str, int | float | str | None]  # by name. None, or an empty text, removes a cap


def set_fleet_caps(caller: Caller, typed: Mapping[str, object]) -> None:
    """Write these caps of the `[caps]` table, all or none."""
    set_settings(caller, parse_caps(typed))


def parse_caps(typed: Mapping[str, object]) -> dict[Key, float | None]:
    """Return each cap's key, which begins with `caps`, and its value."""
    return {known_key(("caps", name))[0]: parse_cap(name, value) for name, value in typed.items()}


def parse_cap(name: str, typed: object) -> float | None:
    """Return the value of a cap on tokens or on dollars, as its name says, or None if nothing was typed."""
    if typed is None or not str(typed).strip():
        return None
    try:
        amount = parse_count(typed) if name.lower().endswith("tokens") else parse_money(typed)
    except ValueError as error:
        raise Refused(f"{error}.") from None
    if amount <= 0:
        raise Refused(f"A cap cannot be {amount:g}. Give a number above zero.")
    return int(amount) if amount == int(amount) else amount
