"""Whatever an agent does with git, and wherever Fleetlog is killed, all that the agent wrote can be found."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from fleetlog.actors.host.git import git
from fleetlog.actors.operations.changes.accepting import accept_change
from fleetlog.actors.operations.changes.review import discard_change, revise_change, waiting_changes
from fleetlog.actors.operations.runs.receipts import diff_of, receipt
from fleetlog.actors.operations.tasks.editing import remove_tasks
from fleetlog.actors.operations.workflows.cleanup import clean_up_plan
from fleetlog.actors.operations.workflows.cycle import PlanRunOptions, open_plan
from fleetlog.actors.operations.workflows.progress import latest_plan
from fleetlog.events.errors import Refused
from tests.support.cued import SteppedFleet
from tests.support.live import fleet_processes, records
from tests.support.repository import Repository
from tests.support.terminal import eventually

# `$T` is a word that no other action writes. None of these overwrites or deletes what is uncommitted.
ACTIONS = {
    "write": "echo $T > $T.txt",
    "edit": "echo $T >> shared.txt",
    "write ignored": "mkdir -p out/deep; echo $T > out/deep/$T",
    "write among dependencies": "mkdir -p deps; echo $T > deps/$T",
    "write a secret": "echo $T > .env.$T",
    "commit": "git add -A; git commit -qm Work",
    "amend": "git add -A; git commit -q --amend -m Again",
    "detach": "git checkout -q --detach",
    "go back": "git checkout -q --detach HEAD~1",
    "return": "git checkout -q -",
    "reset": "git reset -q --keep HEAD~1",
    "stash": "git stash -q --include-untracked",
    "rename the branch": "git branch -m named-$T",
    "new branch": "git checkout -qb new-$T",
    "orphan": "git checkout -q --orphan orphan-$T",
    "nest a repository": "git init -q in-$T; echo $T > in-$T/file",
    "break the worktree": "rm -f .git",
}


def in_a_process(work):
    """Do the work in a process of its own, which may be killed."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)


def killed_at(step, work):
    """Do the work in a process that is killed before its nth program, move or deletion."""
    steps = count()

    def dying(function):
        def call(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    def doomed():
        for module, name in ((subprocess, "run"), (os, "rename"), (os, "replace"), (shutil, "rmtree")):
            setattr(module, name, dying(getattr(module, name)))
        work()

    in_a_process(doomed)


def words_in(fleet, shop):
    """Every word on a branch, in the stash, in the trash or in the checkout. A reflog does not count."""
    stashes = shop.git("stash", "list", "--format=%H").split()
    found = shop.git("log", "--branches", *stashes, "-p", "-m", "--format=")
    files = (each for folder in (fleet.instance.trash, shop.folder) for each in folder.rglob("*") if each.is_file())
    found += "".join(f"\n+{each.read_text()}" for each in files if ".git" not in each.parts).replace(
        "\nword", "\n+word"
    )
    return set(re.findall(r"(?m)^\+(word\d+)$", found))


def settle(fleet, task, verdict):
    with fleet.operator() as caller, suppress(Refused):
        if verdict == "revise":
            revise_change(caller, task, "Again")
        elif verdict == "accept":
            accept_change(caller, task, None)
        else:
            discard_change(caller, task)


@pytest.mark.long
@settings(
    max_examples=int(os.environ.get("STRESS_WORKTREES", 8)),
    suppress_health_check=list(HealthCheck),
    phases=list(Phase)[:3],
)
@given(
    actions=st.lists(st.sampled_from(list(ACTIONS)), min_size=4, max_size=12),
    verdict=st.sampled_from(["accept", "discard", "revise", "plan"]),
    kills=st.tuples(st.integers(0, 150), st.integers(0, 60), st.integers(0, 90)),
)
@example(["write a secret", "write", "commit", "go back", "edit"], "accept", (999, 999, 999))
@example(["write", "break the worktree", "write ignored", "nest a repository"], "discard", (999, 999, 999))
@example(["write"], "accept", (999, 999, 45))  # in the trial merge
def test_no_content_is_lost(actions, verdict, kills):
    with TemporaryDirectory() as name, SteppedFleet(folder := Path(name)) as fleet:
        fleet.init()
        fleet.cued_agent("ada")
        shop = Repository(fleet, folder / "shop")
        shop.commit({".gitignore": "out/\ndeps/\n", "shared.txt": "1\n"})
        fleet.set("projects.shop", f'{{path = "{shop.folder}", setup = "mkdir -p deps; touch deps/lib"}}')
        dirt = shop.make_dirty()
        script = "; ".join(f"T=word{number}; {ACTIONS[action]}" for number, action in enumerate(actions))
        task = fleet.add(shop, "Act", f"if mkdir '{folder}/acted'; then {script}; fi >&2; true")
        if verdict == "plan":
            with fleet.operator() as caller:
                open_plan(caller, str(shop.folder), PlanRunOptions(with_others=True))
        for step in kills[:2]:
            killed_at(step, fleet.work)
        fleet.work()
        shop.shell("git commit -q --allow-empty --only -m Meanwhile")
        killed_at(kills[2], lambda: (settle(fleet, task, verdict), fleet.work()))
        fleet.work()
        settle(fleet, task, "discard")
        with fleet.operator() as caller:
            remove_tasks(caller, [task])
            assert waiting_changes(caller) == []
            if plan := verdict == "plan" and latest_plan(caller, str(shop.folder)):
                clean_up_plan(caller, plan)
        fleet.work()

        written = {f"word{number}" for number, action in enumerate(actions) if "echo $T" in ACTIONS[action]}
        assert (folder / "acted").exists()
        assert written - words_in(fleet, shop) == set()
        assert (shop.uncommitted, git(shop.folder, "worktree", "list").count("\n")) == (dirt, 0)
        assert ".env." not in shop.git("log", "--name-only", "main")


def test_after_a_kill_the_diff_has_what_the_run_did_and_not_what_came_later(fleet, shop, monkeypatch):
    in_a_process(lambda: fleet.chat(shop, f"echo 1 > by-run.txt; kill -9 {os.getpid()}"))
    [snapshot] = (fleet.instance.workdir_snapshots / "open").iterdir()
    eventually(lambda: not fleet_processes(fleet))
    os.utime(snapshot)
    monkeypatch.setattr("fleetlog.actors.host.snapshots.store._DYING_NS", 0)
    eventually(
        lambda: (
            (shop / "later.txt").write_text("1\n")
            and (shop / "later.txt").stat().st_ctime_ns > snapshot.stat().st_mtime_ns
        )
    )
    fleet.cue({})
    fleet.work()
    cut_off = records(fleet, "run.finished")[0].event
    with fleet.operator() as caller:
        diff = diff_of(caller.log, receipt(caller, cut_off.run))
    assert (cut_off.outcome, "+++ b/by-run.txt" in diff, "+++ b/later.txt" in diff) == ("interrupted", True, False)
    shop("undo", cut_off.run, "--yes")
    assert shop.git("status", "--porcelain") == "?? later.txt"


@pytest.mark.parametrize("when", ["! test -e work", "test -e work"])
def test_what_a_killed_test_run_left_is_no_part_of_the_change_and_the_agent_is_asked_once(fleet, shop, when):
    task = fleet.add(shop, "Work", "touch work")

    def die_in_the_tests():
        shop(
            "project",
            "set",
            "--test",
            f"if {when} && mkdir '{fleet.folder}/once'; then touch litter; kill -9 {os.getpid()}; fi",
        )
        fleet.work()

    in_a_process(die_in_the_tests)
    fleet.work()
    assert (shop.git("diff", "--name-only", "main", fleet.change(task).branch), fleet.answers) == ("work", 1)
    assert [record.event.outcome for record in records(fleet, "run.finished")] == ["interrupted", "ok"]
