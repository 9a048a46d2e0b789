"""The ways in which Fleetlog says no."""

from collections.abc import Iterable
from difflib import get_close_matches


class Refused(Exception):
    """Shown to a person as it is: one line that names the cause and the way out."""


class NotFound(Refused):
    """What was named is not there."""


class StorageFailed(Refused):
    """The disk did not take a read or a write. Nothing was stored, and the same call may pass later."""


class VersionConflict(Exception):
    """A stream moved after a decision read it."""


class ActorReplaced(Exception):
    """A newer actor holds this consumer's epoch."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the closest choice. Empty when none is close."""
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
