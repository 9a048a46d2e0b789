"""The errors that all layers share."""

from collections.abc import Iterable
from difflib import get_close_matches

HOW_TO_SALVAGE = "Run `fleetlog down`, then `fleetlog audit salvage`."


class Refused(Exception):
    """An error that is shown to a person as it is: one line that names the cause and how to fix it."""


class NotFound(Refused):
    """A refusal because the thing that was named does not exist."""


class StorageError(Refused):
    """A failed read or write of the disk. The same call may succeed later.

    A failed append is not in the log, unless its sync failed and a crash followed: then it may be there, whole.
    """


class LogDamaged(Refused):
    """A refusal because a part of the log's file cannot be read."""


class VersionConflict(Exception):
    """A rejected append: a stream grew after the decision read it."""


class StaleActorError(Exception):
    """A rejected append: a newer incarnation of the actor holds this consumer's epoch."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with its leading space, that offers the closest choice, or "" if none is close."""
    close = get_close_matches(word[:200].lower(), list(choices), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
