from fleetlog.actors.host.diffs import changes_since
from fleetlog.actors.host.git import AS_FLEETLOG, git


def test_a_runs_diff_runs_no_filter_of_a_repository_that_the_agent_made(work):
    git(work, "init", "-q")
    (work / "a").write_text("1\n")
    git(work, "add", "a")
    git(work, *AS_FLEETLOG, "commit", "-qm", "Start")
    git(work, "config", "filter.own.clean", "touch ran; cat")
    (work / ".gitattributes").write_text("* filter=own\n")
    (work / "a").write_text("2\n")
    assert "+2" in changes_since(work, "HEAD")
    assert not (work / "ran").exists()
