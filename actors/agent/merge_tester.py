"""The `MergeTester` of whatever accepts changes. Testing loads every runner, so that waits until it is needed."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fleetlog.actors.operations.caller import Caller

if TYPE_CHECKING:
    from fleetlog.actors.host.worktrees.worktree import Worktree
    from fleetlog.actors.instance.projects import ProjectOptions, ProjectTestReport


def merge_tester(
    caller: Caller,
    author: str,
    project: "ProjectOptions",
    worktree: "Worktree",
    base: str,
    announce: Callable[[], None],
) -> "ProjectTestReport | None":
    from fleetlog.actors.agent.environment.trial import test_merge

    return test_merge(caller, author, project, worktree, base, announce)
