"""A wall clock that a test can set. Each setting is a time zone of its own making, so real time goes on beneath it."""

import struct
import zoneinfo
from datetime import UTC, datetime, timedelta

_HOUR = timedelta(hours=1)


class WallClock:
    def __init__(self, folder):
        self.folder = folder
        (folder / "Day").mkdir(parents=True)
        # A zone is less than a day from UTC, which from this midnight reaches from 04:00 to 02:00 of the next day.
        self.midnight = (datetime.now(UTC) - 3 * _HOUR).replace(hour=0, minute=0, second=0, microsecond=0)

    def __enter__(self):
        self._path = zoneinfo.TZPATH
        zoneinfo.reset_tzpath([str(self.folder), *self._path])
        return self

    def __exit__(self, *_):
        zoneinfo.reset_tzpath(self._path)
        zoneinfo.ZoneInfo.clear_cache()

    def zone(self, time, *, tomorrow=False, goes_back=None):
        """The name of a zone in which it is `time` now, and whose clocks go back an hour at `goes_back`."""
        hours, minutes = map(int, time.split(":"))
        wall = self.midnight + timedelta(days=tomorrow, hours=hours, minutes=minutes)
        offset = wall - datetime.now(UTC).replace(second=0, microsecond=0)
        (self.folder / (name := f"Day/{hours:02}{minutes:02}")).write_bytes(_tzif(offset, goes_back))
        return name


def _tzif(offset, goes_back):
    """Version 1 of RFC 8536: a header, the transitions, the offsets, and their one abbreviation."""
    offsets = [offset, offset - _HOUR] if goes_back else [offset]
    header = struct.pack(">4s16x6l", b"TZif", 0, 0, 0, len(offsets) - 1, len(offsets), 4)
    transitions = struct.pack(">lB", int(goes_back.timestamp()), 1) if goes_back else b""
    kinds = b"".join(struct.pack(">lBB", int(each.total_seconds()), 0, 0) for each in offsets)
    return header + transitions + kinds + b"DAY\0"
