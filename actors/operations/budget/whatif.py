"""What the gate and the caps would have done to a past period, under other settings."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import Struct

from fleetlog.actors.instance.settings_file import Table, drop, preview_settings, put
from fleetlog.actors.operations.fleet.settings import parse_setting
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import EventFilter, record_at, scan
from fleetlog.events.money import total_cost
from fleetlog.events.rules.scheduling.whatif import WhatIfRunOutcome, WhatIfSimulation
from fleetlog.events.settings import Settings

UNKNOWNS = (
    "A held run would have run later, and that is not counted. Work that it led to is judged as if it had run.",
    "Work that is let through earlier would have used quota, and may have waited for a slot. Neither is counted.",
    "A rise in use is put down to the run that reported it, so your own use of a plan blurs that.",
    "A task that never ran has no cost, and a run that a lower run cap would have cut short is counted whole.",
)
_SAMPLE_INTERVAL = timedelta(minutes=15)
_MAX_SAMPLES = 2000


class WhatIfReport(Struct, frozen=True, kw_only=True):
    """A past period's runs, judged again under other settings."""

    since: datetime
    until: datetime
    settings: list[str]
    runs: list[WhatIfRunOutcome]
    cost_usd: float  # as it was
    billed_usd: float | None  # of that cost
    estimated_usd: float | None
    held_usd: float
    held_billed_usd: float | None
    held_estimated_usd: float | None
    unknowns: tuple[str, ...] = UNKNOWNS


def what_if(fleet: OpenInstance, since: datetime, until: datetime, changes: Sequence[str]) -> WhatIfReport:
    """Replay a period through the gate and the caps. `changes` are KEY=VALUE, on top of today's settings."""
    until = min(until, fleet.now())
    if since >= until:
        raise Refused("--since is not before --until and now. Give a period that has passed, such as --since 7d.")
    log = fleet.log
    settings = _settings(fleet, changes)
    first = log.seq_at(since)
    simulation = WhatIfSimulation(
        fold_scheduler_state(StateTracker(log, first)), fold_scheduler_state(StateTracker(log, first)), settings
    )
    if oldest := record_at(log, 1):
        since = min(max(since, oldest.time), until)
    moment = since
    step = max(_SAMPLE_INTERVAL, (until - since) / _MAX_SAMPLES)
    for record in scan(log, EventFilter(first, log.seq_at(until))):
        while moment < min(record.time, until):
            simulation.look(moment)
            moment += step
        with suppress(LookupError):  # as the fleet passes over an event that a state cannot take
            simulation.apply(record)
    while moment < until + step:
        simulation.look(min(moment, until))
        moment += step
    runs = sorted((*simulation.judged.values(), *simulation.let_through.values()), key=lambda each: each.time)
    total, held = total_cost(runs), total_cost([run for run in runs if run.change == "held"])
    return WhatIfReport(
        since=since,
        until=until,
        settings=list(changes),
        runs=runs,
        cost_usd=total["cost_usd"] or 0,
        billed_usd=total["billed_usd"],
        estimated_usd=total["estimated_usd"],
        held_usd=held["cost_usd"] or 0,
        held_billed_usd=held["billed_usd"],
        held_estimated_usd=held["estimated_usd"],
    )


def _settings(fleet: OpenInstance, changes: Sequence[str]) -> Settings:
    def change(document: Table) -> None:
        for each in changes:
            dotted, equals, typed = map(str.strip, each.partition("="))
            key, value = parse_setting(fleet, dotted, typed)
            if not equals or not (key[0] in ("budget", "caps") or (key[0], *key[2:3]) == ("agents", "caps")):
                raise Refused(f"{each[:60]!r} sets no key of budget or caps. Write one as budget.hard_cap_pct=80.")
            if typed:
                put(document, key, value)
            else:
                drop(document, key)

    return preview_settings(fleet.instance.settings_file, change)
