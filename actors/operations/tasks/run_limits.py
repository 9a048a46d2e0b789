"""What a run may not do to the board, since it would get more runs by it, or earlier ones."""

from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.tasks.drafts import has_new_series
from fleetlog.events.budget import RunCounted
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.budget.caps import cap_on_runs
from fleetlog.events.rules.budget.origins import rank_of, tier_of
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TaskSpec


def must_not_gain_by(caller: Caller, task: Task, new: TaskSpec, *, restarted: bool) -> None:
    """Refuse a change by a run that no person has just spoken to, if it lifts work above that run's own terms."""
    if not (origin := caller.work_origin) or caller.answers_a_person:
        return
    is_own = task.id in (origin.payer.task if origin.payer else None, getattr(caller.trigger, "task", None))
    if (is_own or not task.spec.work_origin) and (restarted or has_new_series(task.spec, new)):
        caller.must_be_operator(f"make {task.id} repeat, or move its series")
    old_rank, new_rank = rank_of(tier_of(task)), rank_of(tier_of(replace(task, spec=new)))
    if new_rank > old_rank and (is_own or (origin.tier and new_rank > rank_of(origin.tier))):
        caller.must_be_operator(f"raise the priority of {task.id} above that of this run")


def count_series(caller: Caller, scheduler: SchedulerState, old: TaskSpec | None, new: TaskSpec) -> list[Event]:
    """Count a repeat that a run sets up for a person as one of their message's runs. Raises Refused at its limit."""
    is_new = has_new_series(old, new) if old else new.repeat
    if not is_new or new.work_origin or new.reminder or not (origin := caller.work_origin):
        return []
    if (cap := cap_on_runs(origin, scheduler.board, scheduler.settings)).is_reached:
        raise Refused(f"This run can set up no more repeats, since {cap.reason}. Ask the person to write again.")
    return [RunCounted(run=str(caller.principal.run), origin=origin.id)]
