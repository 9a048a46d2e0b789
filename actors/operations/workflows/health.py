"""A project's health. Whatever cannot be shown to be in order counts as a fault."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.git import git
from fleetlog.actors.instance.workspaces import target_branch_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.findings import Check, DoctorFinding, finding
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.workflows.drift import coverage, merged_commit
from fleetlog.actors.operations.workflows.progress import latest_plan
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.tasks.board import Board

# Runs the tests on a commit and says what passed, or raises Refused.
RunTests = Callable[[Caller, str, str], str]
_NAMED = 10


class ProjectDoctorReport(Struct, frozen=True):
    """The findings of a project's checks, and whether all of them passed."""

    project: str
    healthy: bool
    checks: list[DoctorFinding]


def recorded_tests(fleet: OpenInstance, project: str, commit: str) -> str:
    """Check in the log that the tests passed on a commit, without running them."""
    merged = latest_plan(fleet, project).last_merged
    if not merged or not merged.tested or merged.commit != commit:
        raise Refused(f"The tests are not known to pass on {commit[:10]}. `fleetlog doctor --project` runs them.")
    return f"They passed on {commit[:10]}, when {merged.task} was merged."


def project_health(caller: Caller, project: str, run_tests: RunTests = recorded_tests) -> ProjectDoctorReport:
    """Check a project's tasks, merges, tests and drift."""
    checks: dict[str, Check] = {
        "tasks": lambda: _check_tasks(caller, project),
        "merges": lambda: _check_merges(caller, project),
        "tests": lambda: run_tests(caller, project, merged_commit(caller, project)),
        "drift": lambda: _check_drift(caller, project),
    }
    findings = [finding(name, check) for name, check in checks.items()]
    return ProjectDoctorReport(project, all(each.ok for each in findings), findings)


def _check_tasks(fleet: OpenInstance, project: str) -> str:
    plan = latest_plan(fleet, project)
    board = fold(fleet.log, Board())
    if parked := [name for name in plan.open_tasks if board.tasks[name].parked]:
        raise Refused(f"Parked: {', '.join(parked[:_NAMED])}. `fleetlog why {parked[0]}` tells why.")
    if left := plan.open_tasks:
        raise Refused(f"{len(left)} of {len(plan.members)} are open. `fleetlog run` works them.")
    checked = sum(member.role.kind == "verify" for member in plan.members.values())
    return f"{len(plan.builds)} built, {checked} verified{', and shipped' if plan.ended else ''}."


def _check_merges(fleet: OpenInstance, project: str) -> str:
    if not (target_branch := target_branch_of(latest_plan(fleet, project))):
        raise Refused("Nothing has been merged. `fleetlog run` works the plan.")
    changes = fold(fleet.log, Board()).changes.open
    if waiting := [name for name in latest_plan(fleet, project).members if name in changes]:
        raise Refused(
            f"The changes of {', '.join(waiting[:_NAMED])} are not accepted yet. `fleetlog review` lists them."
        )
    head_commits = target_branch.heads()
    if git(Path(project), "rev-list", "-1", *head_commits, "--not", f"refs/heads/{target_branch.target}"):
        raise Refused(f"Work waits on {target_branch.waiting}. Take it with `git merge {target_branch.waiting}`.")
    return f"All work is on {target_branch.target}."


def _check_drift(fleet: OpenInstance, project: str) -> str:
    drift = coverage(fleet, project)
    if drift.coverage is None:
        raise Refused(f"{drift.spec} has no list items to count. `fleetlog drift --agent NAME` judges it.")
    if drift.coverage < 1:
        raise Refused(f"Only {int(drift.coverage * 100)}% of {drift.spec} is built. `fleetlog drift` shows the rest.")
    return f"All of {drift.spec} is built."
