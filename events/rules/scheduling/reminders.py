"""Posting the reminders whose time has come. No run is needed, so no gate, pause or slot holds one back."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from fleetlog.events.event import Event
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.targets import add_to_history
from fleetlog.events.rules.parsing.times import format_resolved
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.ready import is_ready, ready_at
from fleetlog.events.tasks import REMINDERS

_LATE = timedelta(minutes=5)


def post_due_reminders(scheduler: SchedulerState, now: datetime) -> list[Event]:
    """Post and complete each reminder that is due. One append does both, so a crash neither loses nor repeats one."""
    settings = scheduler.settings
    events: list[Event] = []
    for task in scheduler.board.tasks.values():
        text, target = task.spec.reminder, task.spec.reports_to
        if not (text and target and is_ready(task, settings, now)):
            continue
        late = []
        if task.due and now - ready_at(task, settings) > _LATE:
            late = [f"\n\nIt was due {format_resolved(task.due, ZoneInfo(settings.timezone))}."]
        events += [
            *scheduler.transition(task, REMINDERS, now).complete(),
            *post_to(target.place, text, *late, agent=target.agent),
            *add_to_history(target, text, task=task.id),
        ]
    return events
