"""A file of the 2Do store: a gzipped property list, as Apple's keyed archiver writes it."""

import gzip
import plistlib
import zlib
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from fleetlog.actors.operations.migrate.migration import DamagedImportSource

_MAX_BYTES = 16 * 2**20
_FAULTS = (
    OSError,
    EOFError,
    zlib.error,
    ExpatError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)


def read_record(file: Path) -> dict[str, str]:
    """Return the fields of a 2Do file that have a value. A field that is a list has the number of its items."""
    try:
        with gzip.open(file) as opened:
            archive = plistlib.loads(opened.read(_MAX_BYTES))
        objects = archive["$objects"]
        top = objects[archive["$top"]["data"].data]
        pairs = zip(top["NS.keys"], top["NS.objects"], strict=True)
        record = {objects[key.data]: _text(objects[value.data]) for key, value in pairs if value.data}
    except _FAULTS as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else "it is damaged"
        raise DamagedImportSource(
            f"Cannot read the 2Do file {file}: {cause}. Put back a copy, and run this again."
        ) from None
    return {name: value for name, value in record.items() if value}


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return str(value.get("NS.string") or len(value.get("NS.objects", ())) or "")
    return str(value)
