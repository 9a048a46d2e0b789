"""Whether the checks of a commit pass."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

_PASSED = ("success", "neutral", "skipped")
_FAILED = ("failure", "error", "timed_out")


class GitHubCheck(Struct, frozen=True):
    """A check run or a commit status. GitHub keeps the two apart."""

    name: str
    result: str | None  # None until it ends


def overall_status(checks: Sequence[GitHubCheck]) -> Literal["green", "red", "pending"]:
    """Return the overall status of a commit's checks.

    No checks at all is pending, since they start a moment after a push. So is a result that is not known here.
    """
    if any(check.result in _FAILED for check in checks):
        return "red"
    has_passed = any(check.result == "success" for check in checks)
    return "green" if has_passed and all(check.result in _PASSED for check in checks) else "pending"


def failed_checks(checks: Sequence[GitHubCheck]) -> list[str]:
    """Return the names of the checks that failed."""
    return [check.name for check in checks if check.result in _FAILED]


def abandoned_checks(checks: Sequence[GitHubCheck]) -> list[str]:
    """Return the names of the checks that ended with no verdict, such as cancelled ones. No new commit fixes those."""
    return [check.name for check in checks if check.result not in (None, "pending", *_PASSED, *_FAILED)]
