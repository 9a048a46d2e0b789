"""What one check of `doctor` found."""

from collections.abc import Callable

from msgspec import Struct

from fleetlog.events.errors import Refused

# Returns a description of what is in order, or raises Refused with the fault and its fix.
Check = Callable[[], str]


class DoctorFinding(Struct, frozen=True):
    """The result of one check."""

    check: str
    ok: bool
    detail: str


def finding(name: str, check: Check) -> DoctorFinding:
    """Run a check, and turn a refusal or an OS error into a failed finding."""
    try:
        return DoctorFinding(name, True, check())
    except (Refused, OSError) as fault:
        return DoctorFinding(name, False, str(fault))
