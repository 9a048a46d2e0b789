"""Worktrees in which the project works, and from which nothing is lost."""

import re

import pytest

from fleetlog.actors.operations.changes.accepting import accept_change
from fleetlog.actors.operations.tasks.editing import ClaimRef, release_task
from fleetlog.actors.operations.workflows.cycle import PlanRunOptions, open_plan
from tests.support.live import records, said
from tests.support.repository import Repository

UNITTEST = (
    "import unittest\n\nclass Tests(unittest.TestCase):\n    def test_old(self): self.fail()\n    def"
    " test_new(self): self.assertFalse(__import__('os').path.exists('bug'))\n"
)


def accept(fleet, task):
    with fleet.operator() as caller:
        accept_change(caller, task, None)


@pytest.fixture(params=["a change", "a plan"])
def land(request, fleet, shop):
    """Have a script's work merged into main, through a review or through a plan."""

    def through(script, **fields):
        task = fleet.add(shop, f"Task {len(records(fleet))}.", script, **fields)
        if request.param == "a plan":
            with fleet.operator() as caller:
                open_plan(caller, str(shop.folder), PlanRunOptions(with_others=True))
        fleet.work()
        if fleet.task(task).change:
            accept(fleet, task)
        assert (fleet.task(task).status, shop.git("worktree", "list").count("\n")) == ("done", 0), fleet.task(
            task
        ).trouble
        return task

    return through


def trash_of(fleet):
    return {
        str(each.relative_to(fleet.instance.trash)).partition("/")[2]: each.read_text()
        for each in fleet.instance.trash.rglob("*")
        if each.is_file()
    }


def test_a_commit_that_the_agent_has_detached_from_is_merged(land, shop):
    land("echo 1 > a.txt; git add -A; git commit -qm Mine; git checkout -q --detach HEAD~1")
    assert ((shop / "a.txt").read_text(), shop.branches) == ("1\n", ["main"])


def test_a_commit_that_the_agent_has_left_behind_is_kept_and_named(land, shop):
    task = land(
        "git checkout -q --detach; touch lost; git add -A; git commit -qm Adrift; git checkout -q -; touch kept"
    )
    [rescued] = set(shop.branches) - {"main"}
    assert (shop.git("log", "-1", "--format=%s", rescued), (shop / "kept").exists()) == ("Adrift", True)
    assert rescued in shop("task", "show", task).stdout


def test_a_declared_file_in_an_ignored_folder_is_kept_and_the_operator_is_told_where(land, fleet, shop):
    shop.commit({".gitignore": "out/\ntarget/\n"})
    caches = "mkdir target __pycache__; touch target/CACHEDIR.TAG target/a.o __pycache__/a.pyc"
    task = land(f"mkdir out; echo 1 > out/é.md; {caches}; echo 2 > target/report.md", files=("target/report.md",))
    assert trash_of(fleet) == {"out/é.md": "1\n", "target/report.md": "2\n"}
    shown = shop("task", "show", task).stdout
    assert str(fleet.instance.trash) in shown and "out/é.md" in shown  # noqa: PT018
    assert "1 trash folder" in shop("prune", "--yes").stdout
    assert trash_of(fleet) == {}


@pytest.mark.parametrize("commits", ["", "; git add -A; git commit -qm All; touch b; git add -A; git commit -qm More"])
def test_a_secret_file_is_in_no_commit_and_is_not_lost(land, fleet, shop, commits):
    land(f"echo TOKEN=hunter2 > .env.prod; echo TOKEN= > .env.example; echo 1 > a.txt{commits}")
    everything = shop.git("log", "--all", "--format=", "--name-only").split()
    assert (".env.prod" in everything, ".env.example" in everything, shop.branches) == (False, True, ["main"])
    assert trash_of(fleet) == {".env.prod": "TOKEN=hunter2\n"}
    assert "hunter2" not in said(fleet, records(fleet, "run.changed")[0].event.diff)


@pytest.mark.parametrize("sandbox", ["none", "bwrap"])
def test_a_submodule_is_checked_out_and_the_agent_may_update_it_and_work_in_it(
    land, fleet, shop, tmp_path, sandbox, request
):
    if sandbox == "bwrap":
        request.getfixturevalue("bwrap")
    fleet.set("agents.ada.sandbox", sandbox)
    Repository(fleet, tmp_path / "lib").commit({"lib.txt": "1\n"})
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "lib"), "vendor/lib")
    shop.commit({"test.sh": "test -s vendor/lib/lib.txt\n"})
    config = (shop / ".git/config").read_text()
    land("git submodule update --init && cp vendor/lib/lib.txt copy.txt")
    assert ((shop / "copy.txt").read_text(), (shop / ".git/config").read_text(), trash_of(fleet)) == ("1\n", config, {})
    assert {record.event.passed for record in records(fleet, "run.checked")} == {True}
    land("echo 2 > vendor/lib/lib.txt")
    shop.git("submodule", "update", "--no-fetch")
    assert (shop / "vendor/lib/lib.txt").read_text() == "2\n"


def test_what_set_up_installs_is_there_for_the_agent_and_is_neither_committed_nor_kept(land, fleet, shop):
    shop.commit({".gitignore": "deps/\n", "test.sh": "test -e deps/lib && touch litter\n"})
    shop("project", "set", "--setup", "mkdir -p deps; echo lib > deps/lib; touch stamp")
    land("cp deps/lib used.txt; echo mine > deps/patch")
    assert (shop.git("ls-files").split(), trash_of(fleet)) == (
        [".gitignore", "test.sh", "used.txt"],
        {"deps/patch": "mine\n"},
    )


def test_a_failed_set_up_asks_no_model_and_the_next_try_has_the_correction(fleet, shop):
    shop.commit({"install.sh": "echo No such package; exit 3\n"})
    shop("project", "set", "--setup", "sh install.sh")
    task = fleet.do(shop, "Add", "touch new")
    trouble = fleet.task(task).trouble
    assert ("No such package" in trouble, "--setup COMMAND" in trouble, fleet.answers, shop.branches) == (
        True,
        True,
        0,
        ["main"],
    )
    shop("replay", fleet.runs_of(task)[0], "--check")
    shop.commit({"install.sh": "true\n"})
    with fleet.operator() as caller:
        release_task(caller, ClaimRef(task))
    fleet.work()
    assert fleet.change(task).files == 1


def test_only_the_files_that_fleet_toml_lists_are_copied_in_and_no_link_is_followed(land, fleet, shop, tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/id.local").write_text("private")
    shop.commit({".gitignore": "*.local\nlinked\n", ".worktreeinclude": "unlisted.local\n"})
    shop.shell(
        f"mkdir config; echo db > config/db.local; echo no > unlisted.local; echo 1 > settings.json;"
        f" ln -s '{tmp_path}/keys' linked; ln -s '{tmp_path}/keys/id.local' config/id.local"
    )
    fleet.set(
        "projects.shop", f'{{path = "{shop.folder}", copy = ["config/*.local", "settings.json", "linked/id.local"]}}'
    )
    land("cat config/* linked/* *.local settings.json > seen.txt; git add -A; git commit -qm All")
    assert ((shop / "seen.txt").read_text(), trash_of(fleet).keys() - {"settings.json"}) == ("db\n1\n", set())
    assert "settings.json" not in shop.git("log", "--all", "--name-only")
    assert "config/id.local is not copied" in " ".join(
        said(fleet, each.event.text) for each in records(fleet, "run.noted")
    )
    assert "inside the project" in shop.refused("project", "set", "--copy", "../keys")


def test_tests_that_fail_at_the_base_are_found_first_and_are_not_held_against_the_task(land, fleet, shop):
    shop.git("rm", "-q", "test.sh")
    shop.commit({"test_shop.py": UNITTEST})
    land('case "$PROMPT" in *"fails before any work"*"test_old"*) touch told;; esac')
    steps = [record.event for record in records(fleet, "run.checked", "run.text")]
    assert [(each.type, getattr(each, "at_base", None)) for each in steps] == [
        ("run.checked", True),
        ("run.text", None),
        ("run.checked", False),
    ]
    assert (shop / "told").exists()


def test_a_further_failure_is_held_against_it_and_tasks_with_one_base_share_one_test_run(fleet, shop):
    shop.git("rm", "-q", "test.sh")
    shop.commit({"test_shop.py": UNITTEST})
    harmless, harmful = fleet.do(shop, "Harmless", "touch note"), fleet.do(shop, "Harmful", "touch bug")
    assert (fleet.change(harmless).tests, fleet.change(harmful).tests) == ("failed_before", "failed")
    assert sum(record.event.at_base for record in records(fleet, "run.checked")) == 1
    assert "Tests: fail as before" in shop("task", "accept", harmless).stdout


@pytest.mark.parametrize(
    "move", ["git checkout -q main; git merge -q -", "git branch -f main", "git push -q . HEAD:main"]
)
def test_an_agent_that_merges_to_the_target_itself_is_still_reviewed(fleet, shop, move):
    shop.git("checkout", "-qb", "feature")
    tip = shop.git("rev-parse", "main")
    task = fleet.do(shop, "Land it", f"touch a; git add a; git commit -qm A; {move}", branch="main")
    assert (shop.git("rev-parse", "main"), fleet.change(task).files) == (tip, 1)
    assert "moved your branch main" in said(fleet, records(fleet, "run.noted")[-1].event.text)


def test_what_the_operator_commits_during_a_run_stays_and_a_stash_that_the_agent_pops_comes_back(fleet, shop):
    shop.commit({"a.txt": "1\n", "b.txt": "1\n"})
    shop.shell("git branch other; echo mine > a.txt; git stash -q; echo dropped > b.txt; git stash -q")
    as_operator = "git stash drop -q; git checkout -q other; git commit -q --allow-empty -m Mine; git checkout -q main"
    fleet.do(shop, "Pop", f"(cd '{shop.folder}'; {as_operator}); git merge -q other; git stash -q; git stash pop -q")
    assert (shop.git("log", "-1", "--format=%s", "other"), shop.git("show", "stash:a.txt")) == ("Mine", "mine")
    assert shop.git("stash", "list").count("stash@") == 1


def test_a_branch_and_a_stash_that_the_agent_deletes_can_be_brought_back_even_after_a_gc(fleet, shop):
    shop.commit({"a.txt": "1\n"})
    shop.shell("git checkout -qb idea; echo idea > b.txt; git add b.txt; git commit -qm Idea; git checkout -q main")
    shop.shell("git branch merged; echo mine > a.txt")
    # A stash whose short hash could be read as a number, as one in a hundred can.
    shop.shell("until git stash create $n | grep -E '^[0-9]{10}' > .git/found; do n=$((n + 1)); done")
    shop.shell("git stash store $(cat .git/found); git checkout -q a.txt")
    fleet.do(shop, "Tidy", "git branch -qD idea merged; git stash clear")
    shop.shell("git reflog expire --expire=now HEAD; git gc -q --prune=now")
    notes = " ".join(said(fleet, record.event.text) for record in records(fleet, "run.noted"))
    commands = re.findall(r"For 30 days, `(.*?)` brings it back", notes)
    shop.shell("; ".join(commands))
    assert (len(commands), shop.git("show", "idea:b.txt"), (shop / "a.txt").read_text()) == (2, "idea", "mine\n")


@pytest.fixture
def lib(fleet, shop, tmp_path):
    Repository(fleet, tmp_path / "lib").commit({"lib.txt": "1\n"})
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "lib"), "lib")
    shop.git("commit", "-qm", "Add lib")


def test_work_in_a_submodule_is_shown_and_its_conflict_cannot_be_passed_over(fleet, shop, lib):
    first = fleet.do(shop, "First", "echo 2 > lib/lib.txt")
    resolve = """*"lacks the other side"*) git -C lib merge -q --no-edit $(git rev-parse MERGE_HEAD:lib);;"""
    second = fleet.do(shop, "Second", f'case "$PROMPT" in {resolve} *"middle of a merge"*) ;; *) touch lib/new;; esac')
    assert "-1\n+2" in shop("task", "diff", first).stdout
    assert "git submodule update" in shop("task", "accept", first).stderr
    assert "conflicts with main in lib" in shop.refused("task", "accept", second)
    fleet.work()
    accept(fleet, second)
    shop.git("submodule", "update", "--no-fetch")
    assert ((shop / "lib/lib.txt").read_text(), (shop / "lib/new").exists(), trash_of(fleet)) == ("2\n", True, {})


def test_what_git_overlooks_is_kept_too(fleet, shop, lib):
    shop.commit({"a.txt": "1\n"})
    shop.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},absent")
    shop.git("commit", "-qm", "A submodule that cannot be had")
    hidden = "git update-index --assume-unchanged a.txt; echo 2 > a.txt"
    task = fleet.do(shop, "Hide", f"echo 3 > absent/x; echo 4 > lib/lib.txt; git -C lib stash -q; {hidden}")
    accept(fleet, task)
    [trash] = fleet.instance.trash.iterdir()
    assert ((shop / "a.txt").read_text(), (trash / "absent/x").read_text()) == ("2\n", "3\n")
    assert (trash / "lib.git/refs/stash").exists()
    assert said(fleet, records(fleet, "work.kept")[-1].event.files).split() == ["lib.git", "absent/x"]


@pytest.mark.parametrize(("flag", "ignores_stat"), [("--assume-unchanged", "true"), ("--skip-worktree", "false")])
def test_an_overlooked_edit_is_kept_though_its_size_and_time_are_as_in_the_index(fleet, shop, flag, ignores_stat):
    # So it is for an edit within the second of the checkout, once git has written the index again.
    shop.git("config", "core.trustctime", "false")
    shop.git("config", "core.ignoreStat", ignores_stat)
    shop.commit({"a.txt": "1\n"})
    date = "touch -d 2020-01-01 a.txt"
    script = (
        f"{date}; git update-index --really-refresh; git update-index {flag} a.txt; echo 2 > a.txt; {date}; touch b.txt"
    )
    accept(fleet, fleet.do(shop, "Hide", script))
    assert (shop / "a.txt").read_text() == "2\n"


@pytest.mark.parametrize("commits", ["", "; git add -A; git commit -qm All"])
def test_a_token_added_to_a_new_file_is_secret_and_a_tracked_file_that_moves_is_not(fleet, shop, commits):
    shop.commit({".env.test": "PORT=1\n"})
    npmrc = "echo fund=false > .npmrc; git add .npmrc; git commit -qm Npm; echo _authToken=hunter2 >> .npmrc"
    accept(fleet, fleet.do(shop, "Move", f"{npmrc}; mkdir app; mv .env.test app{commits}"))
    assert ((shop / "app/.env.test").exists(), "hunter2" in shop.git("log", "--all", "-p")) == (True, False)
    assert "hunter2" in trash_of(fleet)[".npmrc"]


def test_nothing_that_an_agent_writes_makes_the_host_run_a_filter_or_touch_a_file_outside(fleet, shop, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "f").write_text("mine\n")
    nested = (
        "git init -q in; cd in; echo '* filter=x' > .gitattributes; git add -A; git commit -qm 1; cd ..; git add in"
    )
    trap = f"git -C in config filter.x.clean 'touch {outside}/ran; cat'; touch -d tomorrow in/.gitattributes"
    log = f"echo '0 --output={outside}/f x' >> \"$(git rev-parse --git-path logs/HEAD)\""
    script = f"mkdir '{tmp_path}/once' || exit 0; {nested}; {trap}; {log}; ln -s {outside} __pycache__; echo TASK_NOT"
    task = fleet.do(shop, "Reach out", script, files=("__pycache__/f",))
    shop("task", "done", task)
    shop("task", "discard", task)
    assert {each.name: each.read_text() for each in outside.iterdir()} == {"f": "mine\n"}
