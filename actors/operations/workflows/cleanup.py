"""Cleans up what a plan leaves in its repository once nothing more of it runs."""

from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.git import delete_branch, has_commit, tip_of
from fleetlog.actors.instance.workspaces import target_branch_of, worktree_in
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.tasks.change_rows import describe_kept
from fleetlog.events.changes import LeftoverWorkKept
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState


def clean_up_plan(caller: Caller, plan: OpenWorkflowState) -> list[str]:
    """Remove a plan's idle worktrees and merged branches.

    Returns warnings about work that is not on the operator's branch.
    """
    warnings = _remove_idle_worktrees(caller, plan)
    try:
        if target_branch := target_branch_of(plan):
            target_branch.catch_up()
            _delete_merged_branches(plan)
    except Refused as refusal:
        warnings.append(str(refusal))
    return warnings


def _remove_idle_worktrees(caller: Caller, plan: OpenWorkflowState) -> list[str]:
    """Remove the worktrees of tasks that were removed, or marked done, between two of their runs."""
    stem = worktree_in(caller.instance, plan.begun.project, str(plan.begun.branch))
    warnings: list[str] = []
    jobs = (job for agent in caller.settings.agents for job in fold(caller.log, Inbox(agent)).jobs.values())
    in_use = {*map(plan.branch_of, plan.open_tasks), *(f"{stem.branch}-{job.assigned.task.lower()}" for job in jobs)}
    for folder in sorted(stem.folder.parent.glob(f"{stem.folder.name}-t-*")):
        task = folder.name.removeprefix(f"{stem.folder.name}-")
        workspace = worktree_in(caller.instance, plan.begun.project, f"{stem.branch}-{task}")
        with suppress(Refused, OSError):  # then it stays, and nothing is lost
            if workspace.branch not in in_use:
                workspace.remove()
                warnings += (_record(caller, each) for each in workspace.what_was_kept(task.upper()))
                if workspace.tip():
                    warnings.append(
                        f"{task.upper()} was ended by hand, so its work on {workspace.branch} is not merged."
                    )
    return warnings


def _record(caller: Caller, kept: LeftoverWorkKept) -> str:
    [record] = caller.log.append(AppendRequest([kept], caller.by))
    assert isinstance(record.event, LeftoverWorkKept)
    return describe_kept(caller.log, record.event)


def _delete_merged_branches(plan: OpenWorkflowState) -> None:
    """Delete merged branches that are left over, as after a crash between a worktree's removal and its branch's."""
    project = Path(plan.begun.project)
    for branch in map(plan.branch_of, plan.members.keys() - {*plan.open_tasks}):
        if (tip := tip_of(project, branch)) and has_commit(project, str(plan.target), tip):
            with suppress(Refused):
                delete_branch(project, branch)
