"""Tells a run that is stuck in a loop from one that works, or that polls and sleeps."""

import json
import re
from collections import Counter
from datetime import datetime, timedelta
from hashlib import sha256

from msgspec import Struct, field

from fleetlog.events.runs import ToolCalled, ToolReturned

_SLEEPS = re.compile(r"sleep[ (]+[\"'\\]*(?:\$|0*\.?0*[1-9])|\"wait_seconds\": ?[1-9]", re.IGNORECASE)
_WAITING_TOOLS = re.compile(r"sleep|wait", re.IGNORECASE)
_PICTURE = re.compile(r"screenshot|\[image\b", re.IGNORECASE)  # of which the log has nothing to compare
_LONG_WAIT = timedelta(seconds=20)


class RepeatedCallDetector(Struct):
    """Counts how often each call has given the same result since the run last learnt anything new, or waited.

    So it also finds a cycle of several calls, and tests that are run again between edits never add up.
    """

    open: dict[str, tuple[ToolCalled, datetime]] = field(default_factory=dict)
    known: set[bytes] = field(default_factory=set)
    counts: Counter[bytes] = field(default_factory=Counter)

    def called(self, call: ToolCalled, now: datetime) -> None:
        self.open[call.call] = call, now

    def returned(self, result: ToolReturned, now: datetime) -> tuple[str, int]:
        """Return the tool's name, and how often it has now given this result for these arguments."""
        if result.call not in self.open:
            return "", 0
        call, began = self.open.pop(result.call)
        arguments = call.arguments.content
        digest = sha256(json.dumps((call.name, _essence(arguments), result.output.content)).encode()).digest()
        took = max(now - began, timedelta(seconds=result.seconds or 0))
        has_waited = took >= _LONG_WAIT or _WAITING_TOOLS.search(call.name) or _SLEEPS.search(arguments)
        if has_waited or digest not in self.known or _PICTURE.search(f"{call.name} {result.output.content[:1000]}"):
            self.counts.clear()
        self.known.add(digest)
        self.counts[digest] += 1
        return call.name, self.counts[digest]


def _essence(arguments: str) -> str:
    """Return a call's arguments without the description of a command, which a model words anew each time."""
    return re.sub(r'"description": ?"(?:[^"\\]|\\.)*+"', "", arguments) if '"command"' in arguments else arguments
