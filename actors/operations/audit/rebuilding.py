"""Rebuilding the views and the snapshots from the log."""

from fleetlog.actors.operations import views
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.chat.inbox import Inbox


def rebuild(caller: Caller, on_progress: views.OnProgress | None = None) -> int:
    """Make the views and the snapshots anew, and return how many events that took in.

    The views come first. They read every event, so a damaged log is refused while all that still works is in place.
    """
    count = views.rebuild(caller, on_progress)
    caller.log.snapshots.clear()
    folds = StateTracker(caller.log)
    for agent in fold_scheduler_state(folds).settings_state.ever:
        folds.add(Inbox(agent))
    return count
