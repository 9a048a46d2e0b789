"""Whether the fleet may begin work, and what it has had to go on without."""

from datetime import datetime

from msgspec import Struct, field

from fleetlog.events.control import CONTROL, EventSetAside, FleetStarted, FleetStopped, FleetStopping
from fleetlog.events.event import Record

_SET_ASIDE_KEPT = 20


class Control(Struct):
    stopping_since: datetime | None = None
    paused: bool = False
    set_aside: list[EventSetAside] = field(default_factory=list)

    streams = (CONTROL,)

    def apply(self, record: Record) -> None:
        match record.event:
            case FleetStarted() | FleetStopped():
                self.stopping_since = None
            case FleetStopping():
                self.stopping_since = record.time
            case EventSetAside() as event:
                self.set_aside = [*self.set_aside, event][-_SET_ASIDE_KEPT:]
