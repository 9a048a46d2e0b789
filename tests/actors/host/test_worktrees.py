import pytest

from fleetlog.actors.host.git import git
from fleetlog.actors.host.worktrees import Workspace
from fleetlog.events.errors import Refused
from tests.support.programs import program

COMMIT = ("-c", "user.name=Ada", "-c", "user.email=ada@example.invalid", "commit", "--allow-empty", "--message")


@pytest.fixture
def workspace(tmp_path):
    program("git")
    git(tmp_path, "init", "shop")
    git(tmp_path / "shop", *COMMIT, "Begin")
    (made := Workspace(tmp_path / "issues/OPS-1", "fleetlog/ops-1", tmp_path / "shop")).prepare({})
    return made


def test_commits_on_no_branch_outlast_the_worktree(workspace):
    git(workspace.folder, "checkout", "--detach")
    git(workspace.folder, *COMMIT, "Adrift")
    workspace.remove()
    assert not workspace.folder.exists()
    assert "Adrift" in git(workspace.repository, "log", "--branches", "--format=%s")


def test_a_worktree_with_a_repository_inside_stays(workspace):
    git(workspace.folder, "init", "vendor")
    git(workspace.folder / "vendor", *COMMIT, "Only here")
    with pytest.raises(Refused, match="repository of its own"):
        workspace.remove()
    assert git(workspace.folder / "vendor", "log", "--format=%s") == "Only here"
