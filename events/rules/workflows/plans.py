"""Turning a plan's items into tasks on the board, changing only what differs."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from msgspec.structs import replace

from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.fleet.control import FleetControlState, clear_alerts
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.transitions import parked_subject
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.tasks import TEAM_LIST, TaskAdded, TaskRemoved, TaskSpec, TaskUpdated, WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import PlanItem


def topological_order(after: Mapping[str, Sequence[str]], names: Mapping[str, str] | None = None) -> list[str]:
    """Sort keys so that each comes after those that it waits for, and otherwise stays in the given order.

    A cycle is refused, in a message that shows the keys by their `names`.
    """
    keys = list(after)
    ordered: list[str] = []
    ready: list[int] = []
    places = {key: place for place, key in enumerate(keys)}
    sorter = TopologicalSorter({key: [each for each in after[key] if each in places] for key in keys})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " waits for ".join((names or {}).get(key, key) for key in reversed(error.args[1]))
        raise Refused(f"The plan has a cycle: {cycle}. Drop one of those dependencies.") from None
    while sorter.is_active():
        for key in sorter.get_ready():
            heappush(ready, places[key])
        ordered.append(keys[heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


def add_items(
    board: Board, workflow: str, project: str, items: Sequence[PlanItem], known: Mapping[str, str]
) -> list[TaskAdded]:
    """Add a task for each item, in dependency order. `known` maps the keys that already have a task to its id."""
    by_key = {item.key: item for item in items}
    order = topological_order({item.key: item.after for item in items})
    ids = {**known, **{key: board.new_id(number) for number, key in enumerate(order, 1)}}
    blank = TaskSpec(title=Text.of(""), list=TEAM_LIST, project=project, notify_on="never")
    return [TaskAdded(task=ids[key], spec=_spec_from_item(blank, workflow, by_key[key], ids)) for key in order]


def revise(
    board: Board,
    control: FleetControlState,
    plan: OpenWorkflowState,
    items: Sequence[PlanItem],
    reworded: Mapping[str, str],
) -> list[Event]:
    """Add, update and remove tasks so that the board matches a plan's new items.

    `reworded` maps a new key to the open task that it takes over. A task that was removed by hand is not added again.
    """
    before = set(plan.generated.keys if plan.generated else ())
    shipped = board.workflows.project(plan.begun.project).shipped
    ids = {member.role.key: name for name, member in plan.builds.items() if member.role.key} | dict(reworded)
    new = [item for item in items if item.key not in ids and item.key not in before and item.key not in shipped]
    added = add_items(board, plan.id, plan.begun.project, new, ids)
    ids |= {event.spec.role.key: event.task for event in added if event.spec.role}
    updated = []
    for item in items:
        if task := board.tasks.get(ids.get(item.key, "")):
            spec = _spec_from_item(task.spec, plan.id, item, ids)
            # Compare digests, so that what a person has changed on a task stays until its item changes.
            if spec.role and spec.role.digest != plan.members[task.id].role.digest:
                updated.append(TaskUpdated(task=task.id, spec=spec))
    kept = {ids.get(item.key) for item in items}
    gone = [name for name in plan.open_tasks if plan.members[name].role.key in before and name not in kept]
    gone += [name for name in plan.open_tasks if plan.members[name].role.tree in gone]
    changed: list[TaskAdded | TaskUpdated] = [*added, *updated]
    waits = {task.id: task.waits_for for task in board.tasks.values()} | {e.task: e.spec.after for e in changed}
    topological_order({name: after for name, after in waits.items() if name not in gone})  # refuses a cycle
    return [*changed, *remove_tasks(control, gone)]


def remove_tasks(control: FleetControlState, names: Sequence[str]) -> list[Event]:
    """Remove tasks, and clear the alerts on those that were parked."""
    return [*(TaskRemoved(task=name) for name in names), *clear_alerts(control, *map(parked_subject, names))]


def _spec_from_item(spec: TaskSpec, workflow: str, item: PlanItem, ids: Mapping[str, str]) -> TaskSpec:
    after = tuple(ids[key] for key in item.after if key in ids)
    role = WorkflowRole(
        workflow=workflow,
        key=item.key,
        digest=" ".join((item.digest, *after)),
        covers=item.covers,
        criteria=item.criteria,
    )
    return replace(spec, title=item.title, notes=item.notes, files=item.files, after=after, role=role)
