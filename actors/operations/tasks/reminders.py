"""Setting a reminder: a task that the heartbeat posts at its time, with no model."""

import re
from datetime import datetime, time, timedelta

from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec, with_title_as_reminder
from fleetlog.actors.operations.tasks.editing import add_spec
from fleetlog.actors.operations.tasks.placing import asked_from
from fleetlog.events.errors import Refused
from fleetlog.events.messages import MAIN, PostTarget
from fleetlog.events.rules.chat.routing import default_address, default_agent_of
from fleetlog.events.rules.chat.targets import target_in, targets_at
from fleetlog.events.rules.parsing.reminders import TypedReminder
from fleetlog.events.rules.parsing.repeats import parse_repeat
from fleetlog.events.rules.parsing.times import format_resolved, parse_time
from fleetlog.events.rules.tasks.repeats import is_cron, next_time

_MORNING = 9  # the hour of a reminder that names only a day
_NAMES_MIDNIGHT = re.compile(r"midnight|12 ?am|\d:\d|\b0+\b|^(?:in |\+)", re.IGNORECASE)


def add_reminder(caller: Caller, typed: TypedReminder, target: PostTarget | None = None, key: str | None = None) -> str:
    """Add a reminder, and return its task's id. With no `target`, it is posted where the calling run was asked."""
    if not typed.text.strip():
        raise Refused("The reminder is empty. Say what to remind of.")
    if not (typed.when or typed.repeat):
        raise Refused("The reminder has no time. Give one such as `in 50 minutes`, or a repeat.")
    target = target or asked_from(caller) or _default_target(caller)
    due = _due(caller, typed.when) if typed.when else None
    repeat = typed.repeat or None
    if repeat and not due and (phrase := parse_repeat(repeat)) and phrase.days and not phrase.clocks:
        repeat += f" at {_MORNING}am"
    draft = TaskDraft(title=typed.text.strip(), agent=target.agent, due=due, repeat=repeat)
    spec = apply_draft(caller, replace(blank_spec(caller, None), reports_to=target), draft, None)
    if spec.repeat and not spec.due and not is_cron(spec.repeat):
        spec = replace(spec, due=next_time(spec.repeat, caller.now(), caller.now(), caller.zone))
    return add_spec(caller, with_title_as_reminder(spec), key)


def _due(caller: Caller, when: str) -> datetime:
    now = caller.now()
    due = parse_time(when, now, caller.zone, "future")
    if (local := due.astimezone(caller.zone)).time() == time() and not _NAMES_MIDNIGHT.search(when):
        due = local.replace(hour=_MORNING).astimezone(due.tzinfo)
    if due < now - timedelta(minutes=1):
        raise Refused(f"{format_resolved(due, caller.zone)} has passed. Give a time in the future.")
    return due


def _default_target(caller: Caller) -> PostTarget:
    settings = caller.settings
    agent = caller.principal.agent
    place = default_address(settings, agent)
    there = targets_at(settings, place) if place else []
    return there[0] if there else target_in(agent or default_agent_of(settings), MAIN, place)
