import shutil

import pytest
from msgspec.structs import replace

from fleetlog.actors.host.git import git
from fleetlog.actors.host.worktrees.worktree import Worktree
from tests.support.programs import program

COMMIT = ("-c", "user.name=Ada", "-c", "user.email=ada@example.invalid", "commit", "--allow-empty", "--message")


@pytest.fixture
def workspace(tmp_path):
    program("git")
    git(tmp_path, "init", "shop")
    git(tmp_path / "shop", *COMMIT, "Begin")
    (made := Worktree(tmp_path / "issues/OPS-1", "fleetlog/ops-1", tmp_path / "trash", tmp_path / "shop")).prepare({})
    return made


def test_commits_on_no_branch_outlast_the_worktree(workspace):
    git(workspace.folder, "checkout", "--detach")
    git(workspace.folder, *COMMIT, "Adrift")
    workspace.remove()
    assert not workspace.folder.exists()
    assert "Adrift" in git(workspace.repository, "log", "--branches", "--format=%s")


def test_a_repository_inside_a_worktree_goes_to_the_trash_whole(workspace):
    git(workspace.folder, "init", "vendor")
    git(workspace.folder / "vendor", *COMMIT, "Only here")
    workspace.remove()
    assert not workspace.folder.exists()
    assert git(workspace.trash / "vendor", "log", "--format=%s") == "Only here"


def test_the_operators_worktree_on_a_disk_that_is_away_is_not_forgotten(workspace, tmp_path):
    git(workspace.repository, "worktree", "add", str(tmp_path / "disk/mine"))
    (tmp_path / "disk").rename(tmp_path / "away")
    workspace.remove()
    workspace.prepare({})
    git(workspace.folder, "checkout", "--detach")
    workspace.discard()
    (tmp_path / "away").rename(tmp_path / "disk")
    assert git(tmp_path / "disk/mine", "branch", "--show-current") == "mine"
    assert "OPS-1" not in git(workspace.repository, "worktree", "list")


def test_work_goes_on_where_the_instance_was_restored_to(workspace, tmp_path):
    git(workspace.folder, *COMMIT, "Half done")
    shutil.rmtree(workspace.folder.parent)
    (moved := replace(workspace, folder=tmp_path / "restored/OPS-1")).prepare({})
    assert git(moved.folder, "log", "-1", "--format=%s") == "Half done"
