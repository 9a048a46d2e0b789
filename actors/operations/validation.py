"""Checks on the short names that are stored in events themselves: labels, file names and model names."""

import re

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused

_LABEL = re.compile(r"\w[\w .:/-]{0,63}")
_MODEL = re.compile(r"\w[\w.:/@\[\]-]{0,99}")


def checked_label(fleet: OpenInstance, kind: str, typed: str) -> str:
    """Return a name in lower case, if it can be a label. `kind` says in the error what it was meant to be."""
    name = checked_free_of_secrets(fleet, typed).strip().lower()
    if not _LABEL.fullmatch(name):
        raise Refused(f"{typed!r} cannot be a {kind}. Use up to 64 letters, digits, spaces and . : / - characters.")
    return name


def model_named(fleet: OpenInstance, typed: str) -> str:
    """Return a model's name, if it has the form of one and holds no secret."""
    model = typed.strip()
    if not _MODEL.fullmatch(model) or fleet.log.masker.mask(model) != model:
        raise Refused("That is not a model's name. Give one such as opus, or a slot such as small.")
    return model


def checked_free_of_secrets(fleet: OpenInstance, typed: str) -> str:
    """Return a name as it is, or refuse it if it holds a secret."""
    # These names are stored in the event itself, where nothing is masked or erased.
    if fleet.log.masker.mask(typed) != typed:
        raise Refused("A tag, list, category or file name holds a secret, or is not valid UTF-8. Leave that part out.")
    return typed
