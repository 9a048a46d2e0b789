from fleetlog.actors.host.git import git, repository_around


def test_an_empty_git_folder_makes_no_repository(tmp_path):
    (inner := tmp_path / "shop/src").mkdir(parents=True)
    (inner / ".git").mkdir()
    assert repository_around(inner) is None
    git(inner.parent, "init", "-q")
    assert repository_around(inner) == inner.parent
