"""Time travel: any read, of the log as it was."""

import re
from dataclasses import replace
from datetime import datetime

from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.past import PastLog
from fleetlog.events.log.protocol import record_at
from fleetlog.events.rules.times import parse_time


def at(caller: Caller, typed: str | None) -> Caller:
    """At a seq or a time. A time that is yet to come shows what holds then if nothing more happens."""
    if typed is None:
        return caller
    if not re.fullmatch(r"\d{1,9}", typed.strip()):
        time = parse_time(typed, caller.now(), caller.zone, "past")
        return as_of(caller, caller.log.seq_at(time), time)
    if not (record := record_at(caller.log, int(typed))):
        raise Refused(
            f"The log's events are 1 to {caller.log.head()}. Give one of those, or a time such as 2027-01-31."
        )
    return as_of(caller, record.seq, record.time)


def as_of(caller: Caller, seq: int, time: datetime) -> Caller:
    return replace(caller, log=PastLog(caller.log, seq, time), is_past=True)
