"""Which origin a message or a task has, and so at which tier it passes the gate and who pays for it."""

from datetime import datetime, timedelta

from fleetlog.events.event import Event
from fleetlog.events.origins import PayingTask, WorkOrigin
from fleetlog.events.rules.budget.caps import RunSpender
from fleetlog.events.rules.budget.gate import CRITICAL, FACTORS
from fleetlog.events.rules.chat.inbox import Turn
from fleetlog.events.rules.fleet.control import FleetControlState, raise_alert
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task


def tier_of(task: Task) -> str:
    """Return the budget gate's tier for a task: critical if it is starred, otherwise its source and priority.

    One that a task's run made has that task's tier, unless it was given a lower priority.
    """
    spec = task.spec
    own = CRITICAL if spec.starred else f"{'linear' if task.issue else '2do'}:{spec.priority}"
    if not (inherited := spec.work_origin and spec.work_origin.tier):
        return own
    return inherited if spec.priority == "unset" else min(inherited, own, key=rank_of)


def rank_of(tier: str) -> float:
    """Return a number that is larger for a tier that the gate holds later."""
    return FACTORS.get(tier, float("inf"))


def counts_against_origin(work: Turn | Task) -> bool:
    """Say whether its next run is one more by agents' own doing. One that resumes a suspended run is not."""
    if isinstance(work, Turn):
        return bool(work.message.work_origin) and work.last != "suspended"
    return bool(work.spec.work_origin) and not (work.cut_off and work.last == "suspended")


def origin_of_turn(turn: Turn) -> WorkOrigin:
    return turn.message.work_origin or WorkOrigin(id=f"m{turn.seq}")


def spender_for_turn(turn: Turn) -> RunSpender:
    return RunSpender(agent=turn.message.agent, origin=origin_of_turn(turn))


def spender_for_task(board: Board, task: Task, agent: str) -> RunSpender:
    """Return a task's run as the caps see it. The task pays, unless another led to it or it is a subagent's."""
    spec, inherited = task.spec, task.spec.work_origin
    family = board.workflows.family_of(spec)
    itself = PayingTask(task=task.id, round=task.round, agent=agent, max_usd=spec.max_usd, max_tokens=spec.max_tokens)
    origin = WorkOrigin(
        id=inherited.id if inherited else task.round,
        tier=tier_of(task),
        payer=inherited.payer if inherited and (inherited.payer or family) else itself,
    )
    return RunSpender(agent=agent, origin=origin, task=task.id, family=family.first.family if family else None)


def describe_origin(origin: WorkOrigin) -> str:
    """Name an origin as `why` takes it: `message 42`, or a task's id."""
    return origin.id.partition("/")[0] if "/" in origin.id else f"message {origin.id.removeprefix('m')}"


def hop_alert(control: FleetControlState, origin: WorkOrigin, limit: int, now: datetime) -> list[Event]:
    """Tell the operator, once a day for each origin, that agents were stopped from handing its work on."""
    text = (
        f"Agents have handed on the work of {describe_origin(origin)} {limit} times, which is the limit (fleet.hops),"
        " so the last was refused. Write to them yourself to go on."
    )
    return raise_alert(control, f"hops/{origin.id}", text, now, now + timedelta(days=1))
