"""Begins a farm: one task, tried on several branches at once."""

import re
from collections.abc import Sequence
from itertools import cycle

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.settings import default_agent
from fleetlog.actors.operations.tasks.drafts import TaskDraft, apply_draft, blank_spec
from fleetlog.actors.operations.validation import checked_label
from fleetlog.actors.operations.workflows.projects import branch_stem, must_have_a_commit
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.tasks import TaskAdded, WorkflowRole
from fleetlog.events.workflows import BranchFarmOptions, WorkflowBegun

MAX_BRANCHES = 16


class CompetingBranchOptions(Struct, frozen=True, kw_only=True):
    """The branches of a farm. Agents and models are assigned to them in turn."""

    branches: int | None = None
    labels: Sequence[str] = ()
    agents: Sequence[str] = ()
    models: Sequence[str] = ()


def begin_farm(
    caller: Caller, project: str, text: str, options: CompetingBranchOptions, farming: BranchFarmOptions
) -> str:
    """Add a farm with one task for each branch, and return its id."""
    caller.must_be_operator("begin a farm")
    count = options.branches or len(options.labels) or max(3, len(options.agents), len(options.models))
    labels = [checked_label(caller, "label", each) for each in options.labels] or [
        f"branch-{n}" for n in range(1, count + 1)
    ]
    if count > MAX_BRANCHES:
        raise Refused(f"A farm has {MAX_BRANCHES} branches at most. Ask for fewer.")
    if len(set(labels)) != count or len(labels) != count or not all(re.fullmatch(r"[\w-]+", each) for each in labels):
        raise Refused(f"Give {count} different labels, one for each branch, of letters, digits and hyphens.")
    base = must_have_a_commit(project)
    blank = replace(blank_spec(caller, None), project=project)
    assignments = zip(labels, cycle(options.agents or [default_agent(caller)]), cycle([*options.models] or [""]))
    specs = {}
    for name, agent, model in assignments:
        draft = TaskDraft(title=text, agent=agent, model=model or None, expects_signal=False, notify_on="never")
        specs[name] = apply_draft(caller, blank, draft, None)
    folds = StateTracker(caller.log)
    board = folds.add(Board())

    def rule() -> list[Event]:
        name = board.workflows.next_id
        title = specs[labels[0]].title
        begun = WorkflowBegun(
            workflow=name,
            kind="farm",
            title=title,
            project=project,
            branch=branch_stem(name),
            base=base,
            farming=farming,
        )
        roles = (replace(spec, role=WorkflowRole(workflow=name, kind="try", key=key)) for key, spec in specs.items())
        return [begun, *(TaskAdded(task=board.new_id(n), spec=spec) for n, spec in enumerate(roles, 1))]

    first = folds.decide(rule, caller.by)[0].event
    assert isinstance(first, WorkflowBegun)
    return first.workflow
