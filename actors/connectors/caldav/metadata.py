"""2Do's own property, for what iCalendar has no field for. It holds percent-encoded JSON between two tags."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from icalendar import Component

_PROPERTY = "X-2DOAPP-METADATA"
_WRAPPED = re.compile(r"(?<=<2Do Meta>).*(?=</2Do Meta>)", re.DOTALL)
STARRED = "IsStarred"
COUNTS_FROM = "RecurrenceFrom"
DUE_TIME, COMPLETION = 1, 2  # the values of COUNTS_FROM


def metadata_of(vtodo: Component) -> dict[str, Any] | None:
    """Return 2Do's metadata, or None if it is missing or in an unknown form."""
    if wrapped := _WRAPPED.search(str(vtodo.get(_PROPERTY, ""))):
        with suppress(ValueError):
            decoded = json.loads(unquote(wrapped[0]))
            return decoded if isinstance(decoded, dict) else None
    return None


def set_metadata(vtodo: Component, values: dict[str, int]) -> None:
    """Set some keys of 2Do's metadata, and keep the others. A property in an unknown form is left as it is."""
    if _PROPERTY not in vtodo:
        vtodo.add(_PROPERTY, "<2Do Meta>{}</2Do Meta>\\n", {"SHARE-SCOPE": "GLOBAL"})
    if (known := metadata_of(vtodo)) is not None:
        old = vtodo.pop(_PROPERTY)
        encoded = quote(json.dumps(known | values, separators=(",", ":")), safe="")
        vtodo.add(_PROPERTY, _WRAPPED.sub(encoded, str(old)), dict(old.params))
