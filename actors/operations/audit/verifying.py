"""Checking the log against its hash chain."""

import re

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.views import OnProgress
from fleetlog.events.errors import Refused
from fleetlog.events.log.chain import GENESIS
from fleetlog.events.log.verify import Verification, verify


def chain_head(caller: Caller) -> tuple[int, str]:
    seq = caller.log.head()
    return seq, (caller.log.hash_at(seq) or GENESIS).hex()


def verify_log(caller: Caller, known_head: str | None, on_progress: OnProgress) -> Verification:
    total = caller.log.head()
    return verify(caller.log, hash_named(known_head), lambda count: on_progress(count, total))


def hash_named(typed: str | None) -> str | None:
    if typed is not None and not re.fullmatch(r"[0-9a-f]{64}", typed := typed.strip().lower()):
        raise Refused("--head is not a hash. Give the 64 digits that `fleetlog audit head` printed.")
    return typed
