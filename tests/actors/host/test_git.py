from fleetlog.actors.host.git import enclosing_repository, git


def test_an_empty_git_folder_makes_no_repository(tmp_path):
    (inner := tmp_path / "shop/src").mkdir(parents=True)
    (inner / ".git").mkdir()
    assert enclosing_repository(inner) is None
    git(inner.parent, "init", "-q")
    assert enclosing_repository(inner) == inner.parent
