"""Who may hold a task, and for how long."""

from datetime import datetime, timedelta

from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import ClaimRenewed, TaskClaimed, TaskSpec


class TaskFileLocks:
    """The locks on the files of every claimed task. A folder's lock covers all that is in it.

    A task that works in place also locks its project against the others that do.
    """

    def __init__(self, board: Board, now: datetime) -> None:
        self._held = [
            (path, shown, claim)
            for task in board.tasks.values()
            if task.claim and (claim := task.live_claim(now))
            for path, shown in _paths(task.spec)
        ]

    def against(self, task: Task) -> str | None:
        """Describe the lock that keeps a task from being claimed, or return None if there is none."""
        for wanted, _ in _paths(task.spec) if self._held else ():
            for path, shown, claim in self._held:
                if claim.task != task.id and (wanted.startswith(path) or path.startswith(wanted)):
                    return f"{shown} is locked by {claim.task} ({claim.agent})"
        return None


def _paths(spec: TaskSpec) -> list[tuple[str, str]]:
    # Absolute paths, so that two projects clash only if one lies inside the other. The last slash tells src from src2.
    base = spec.project.rstrip("/")
    paths = [(f"{base}/" if file == "." else f"{base}/{file.rstrip('/')}/", file) for file in spec.files]
    return [*paths, (f"in place:{base}/", "the checkout")] if spec.in_place else paths


def claim(board: Board, name: str, agent: str, now: datetime, lease: timedelta, *, served: bool = False) -> TaskClaimed:
    """Claim a task for an agent, or refuse if it is held, parked, waiting for another, or locked out of its files."""
    task = board.task(name)
    if held := task.live_claim(now):
        raise Refused(f"{task.id} is held by {held.agent}. Wait, or run `fleetlog task release {task.id}`.")
    if task.spec.reminder:
        raise Refused(f"{task.id} is a reminder, which is posted by itself. Claim another task.")
    if task.parked:
        raise Refused(f"{task.id} is parked. `fleetlog task release {task.id}` makes it ready again.")
    if task.waits_for:
        raise Refused(f"{task.id} waits for {', '.join(task.waits_for)}. Finish that first.")
    if lock := TaskFileLocks(board, now).against(task):
        raise Refused(f"{lock}. Wait for that task, or release it.")
    claim_id = f"{task.id}.{task.claims + 1}"
    return TaskClaimed(task=task.id, agent=agent, claim=claim_id, until=now + lease, served=served)


def holds(task: Task, claim: str, now: datetime) -> bool:
    """Return whether this claim is the task's live one."""
    held = task.live_claim(now)
    return held is not None and held.claim == claim


def must_hold(task: Task, now: datetime, claim: str | None, agent: str | None) -> None:
    """Refuse whoever presents a claim, or a name, that is not the live holder's."""
    held = task.live_claim(now)
    holder = f"{held.agent} holds it now, as {held.claim}" if held else "nobody holds it now"
    if claim is not None and not holds(task, claim.upper(), now):
        raise Refused(f"The claim {claim} on {task.id} has ended, and {holder}. Claim the task again once it is free.")
    if agent is not None and task.claims and (not held or held.agent != agent):
        raise Refused(f"{agent} does not hold {task.id}: {holder}. Claim the task once it is free.")
    if agent in task.lapsed and claim is None:
        raise Refused(
            f"An earlier claim of {agent} on {task.id} ran out. Give the id of this one as `claim` (--claim)."
        )


def renew(task: Task, claim: str, now: datetime, lease: timedelta) -> list[Event]:
    must_hold(task, now, claim, None)
    return [ClaimRenewed(task=task.id, claim=claim.upper(), until=now + lease)]
