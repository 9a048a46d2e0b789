"""The latest reading of each backend's windows."""

from datetime import datetime

from msgspec import Struct, field

from fleetlog.events.budget import BUDGET, WINDOW_LENGTHS, QuotaReadingRecorded, Window
from fleetlog.events.event import Record


class QuotaReading(Struct, frozen=True):
    """The percentage of one quota window that was used at one time."""

    window: Window
    utilization: float
    resets_at: datetime | None
    time: datetime


class QuotaState(Struct):
    """The latest reading of each window, by backend."""

    readings: dict[str, dict[Window, QuotaReading]] = field(default_factory=dict)

    streams = (BUDGET,)

    def apply(self, record: Record) -> None:
        if isinstance(event := record.event, QuotaReadingRecorded):
            reading = QuotaReading(event.window, event.utilization, event.resets_at, record.time)
            self.readings.setdefault(event.backend, {})[event.window] = reading

    def current(self, backend: str, now: datetime) -> list[QuotaReading]:
        """Return a backend's readings whose windows have not reset since.

        A reading with no known reset time lasts for its window's length.
        """
        known = self.readings.get(backend, {})
        return [
            reading
            for window, length in WINDOW_LENGTHS.items()
            if (reading := known.get(window)) and now < (reading.resets_at or reading.time + length)
        ]
