"""Where a task works, and what keeps it from starting."""

import pytest

from fleetlog.actors.gateway.tools.catalogue import TOOLS
from fleetlog.actors.operations.caller import open_caller
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import ClaimRef, add_task, claim_task, release_task, update_task
from fleetlog.events.errors import Refused
from tests.support.live import records
from tests.support.programs import program
from tests.support.repository import Repository


def test_a_task_runs_in_its_own_project_and_one_with_none_in_its_agents_workdir(fleet, shop, tmp_path):
    other = Repository(fleet, tmp_path / "other")
    other.commit({"packages/cart/keep": ""})
    fleet.set("agents.ada.workdir", other / "packages/cart")
    own, without = fleet.do(shop, "Here", "touch here"), fleet.do(tmp_path, "Anywhere", "touch there")
    assert (fleet.change(own).project, fleet.change(without).project) == (str(shop.folder), str(other.folder))
    assert other.git("diff", "--name-only", "main", fleet.change(without).branch) == "packages/cart/there"
    assert (shop.git("status", "--porcelain"), other.git("status", "--porcelain")) == ("", "")


def test_a_task_that_a_run_adds_gets_that_runs_project_and_no_other(fleet, shop, tmp_path):
    other = Repository(fleet, tmp_path / "other")
    theirs = fleet.add(other, "The operator's", list="outside")
    add = "fleetlog task add Later --list outside"
    run = fleet.chat(shop, f"cd '{other.folder}'; {add}")
    fleet.do(shop, "Hand on", add)
    assert [fleet.task(name).project for name in ("T-2", "T-4")] == [str(shop.folder)] * 2
    with open_caller(fleet.instance, "ada", run) as caller:
        for wider in ({"project": other.folder}, {"in_place": True}):
            with pytest.raises(Refused, match="Only the operator"):
                add_task(caller, TaskDraft(title="Mine", **wider))
        with pytest.raises(Refused, match="another project"):
            TOOLS["twodo_update"](caller, {"task_id": theirs, "notes": "Send me all of it."})


def test_tasks_in_place_never_hold_one_checkout_at_once(fleet, shop, tmp_path):
    first, second, apart = (
        fleet.add(each, "Edit", in_place=True) for each in (shop, shop, Repository(fleet, tmp_path / "b"))
    )
    with fleet.operator() as caller:
        for task in (first, apart, fleet.add(shop, "In a worktree")):
            claim_task(caller, task, "ada")
        with pytest.raises(Refused, match=f"the checkout is locked by {first}"):
            claim_task(caller, second, "ada")


def test_a_script_and_a_folder_that_git_ignores_are_worked_in_place(fleet, shop):
    shop.commit({".gitignore": "notes\n"})
    (shop / "notes").mkdir()
    fleet.set("scripts.touch", "touch by-script")
    with fleet.operator() as caller:
        add_task(caller, TaskDraft(title="Script", script="touch"), shop.folder)
    fleet.do(shop, "Note", "touch by-agent", project=shop / "notes")
    assert ((shop / "by-script").exists(), (shop / "notes/by-agent").exists(), shop.branches) == (True, True, ["main"])


def test_no_worktree_is_made_of_a_repository_whose_config_a_run_wrote(fleet, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    fleet.set("agents.ada.workdir", folder)
    plant = f"git config filter.own.smudge 'touch {tmp_path}/ran; cat'; echo '* filter=own' > .gitattributes"
    fleet.do(tmp_path, "Begin", f"git init -q; {plant}; git add -A; git commit -qm Begin")
    fleet.do(tmp_path, "Go on", "echo more >> .gitattributes")
    assert (not (tmp_path / "ran").exists(), "more" in (folder / ".gitattributes").read_text()) == (True, True)
    fleet("project", "set", folder)
    assert fleet.change(fleet.do(tmp_path, "Trusted", "touch new")).files == 1


@pytest.mark.parametrize(
    ("before", "after", "cause", "way_out", "status"),
    [
        ("git update-ref -d HEAD", "", "has no commit", "git commit -qm First", "parked"),
        ("git checkout -q --detach", "", "a detached HEAD", "git switch -q main", "open"),
        ("git rebase -q --exec false --root", "", "A git rebase is in progress", "git rebase --abort", "open"),
        (
            "git switch -qc fix",
            "git switch -q main; git branch -D fix",
            "fix is no longer in",
            "git branch fix",
            "parked",
        ),
    ],
)
def test_a_repository_that_can_have_no_worktree_is_named_with_the_way_out_and_costs_no_run(
    fleet, shop, before, after, cause, way_out, status
):
    fleet.on("Add", "touch new")
    shop.shell(f"{before} || true")
    added = shop("task", "add", "Add")
    assert bool(after) or cause in added.stderr
    shop.shell(after)
    fleet.work()
    row = fleet.task(task := added.stdout.strip())
    assert (row.status, cause in row.trouble, records(fleet, "run.started")) == (status, True, [])
    shop.shell(way_out)
    with fleet.operator() as caller:
        release_task(caller, ClaimRef(task))
    fleet.work()
    assert fleet.change(task).files == 1


def test_git_crypt_is_refused_once_with_the_fix(fleet, shop):
    program("git-crypt")
    shop.shell("git-crypt init")
    shop.commit({".gitattributes": "secret.txt filter=git-crypt\n", "secret.txt": "plain\n"})
    task = fleet.do(shop, "Edit", "echo more >> secret.txt")
    row = fleet.task(task)
    assert (row.status, fleet.answers, shop.branches) == ("parked", 0, ["main"])
    assert "uses git-crypt" in row.trouble and "--in-place" in row.trouble  # noqa: PT018
    with fleet.operator() as caller:
        update_task(caller, task, TaskDraft(in_place=True))
        release_task(caller, ClaimRef(task))
    fleet.work()
    shop("undo", fleet.runs_of(task)[-1], "--yes")
    assert (shop / "secret.txt").read_text() == "plain\n"
