"""What one check of `doctor` found."""

from collections.abc import Callable

from msgspec import Struct

from fleetlog.events.errors import Refused

# Returns what it found to be well, or raises Refused with the fault and its fix.
Check = Callable[[], str]


class Finding(Struct, frozen=True):
    check: str
    ok: bool
    detail: str


def finding(name: str, check: Check) -> Finding:
    try:
        return Finding(name, True, check())
    except (Refused, OSError) as fault:
        return Finding(name, False, str(fault))
