"""The property in which 2Do keeps what iCalendar has no word for: percent-encoded JSON between two marks."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from icalendar import Component

_PROPERTY = "X-2DOAPP-METADATA"
_WRAPPED = re.compile(r"(?<=<2Do Meta>).*(?=</2Do Meta>)", re.DOTALL)
STARRED, COUNTS_FROM = "IsStarred", "RecurrenceFrom"
DUE_TIME, COMPLETION = 1, 2


def metadata_of(vtodo: Component) -> dict[str, Any] | None:
    if wrapped := _WRAPPED.search(str(vtodo.get(_PROPERTY, ""))):
        with suppress(ValueError):
            return found if isinstance(found := json.loads(unquote(wrapped[0])), dict) else None
    return None


def set_metadata(vtodo: Component, values: dict[str, int]) -> None:
    """Other keys stay, and so does a property in a form that is not known."""
    if _PROPERTY not in vtodo:
        vtodo.add(_PROPERTY, "<2Do Meta>{}</2Do Meta>\\n", {"SHARE-SCOPE": "GLOBAL"})
    if (known := metadata_of(vtodo)) is not None:
        old, encoded = vtodo.pop(_PROPERTY), quote(json.dumps(known | values, separators=(",", ":")), safe="")
        vtodo.add(_PROPERTY, _WRAPPED.sub(encoded, str(old)), dict(old.params))
