"""Time travel: any read, of the log as it was."""

import re
from dataclasses import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.log.past import PastEventLog
from fleetlog.events.log.protocol import record_at


def as_of(caller: Caller, typed: str | None) -> Caller:
    """Return a caller that sees the log as of a seq or a time.

    A future time shows what holds then if nothing more happens.
    """
    if typed is None:
        return caller
    if not re.fullmatch(r"\d{1,9}", typed.strip()):
        time = caller.past_time(typed)
        return replace(caller, log=PastEventLog(caller.log, caller.log.seq_at(time), time))
    if not (record := record_at(caller.log, int(typed))):
        raise Refused(
            f"The log's events are 1 to {caller.log.head_seq()}. Give one of those, or a time such as 2027-01-31."
        )
    return replace(caller, log=PastEventLog(caller.log, record.seq, record.time))
