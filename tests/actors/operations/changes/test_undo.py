"""A run's true diff, and taking it back."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetlog.actors.operations.changes.undoing import apply_undo, planning_undo
from fleetlog.actors.operations.runs.receipts import diff_of, receipt
from fleetlog.events.errors import Refused
from tests.support.repository import Repository
from tests.support.terminal import eventually


def diff(fleet, run):
    with fleet.operator() as caller:
        return diff_of(caller.log, receipt(caller, run))


def undo(fleet, name):
    with fleet.operator() as caller, planning_undo(caller, name) as planned:
        apply_undo(caller, planned)
    return planned.name


def contents(folder):
    files = (each for each in folder.rglob("*") if ".git" not in each.parts and (each.is_symlink() or each.is_file()))
    return {
        each: each.readlink() if each.is_symlink() else (each.read_bytes(), os.access(each, os.X_OK)) for each in files
    }


def test_the_diff_in_a_dirty_checkout_is_what_the_run_did_and_nothing_else(fleet, shop):
    shop.commit({"gone.txt": "1\n", "reverted.txt": "old\n", "mine.txt": "1\n"})
    shop.shell("rm gone.txt; echo edit > reverted.txt; echo 2 > mine.txt; echo draft > café.txt; git add mine.txt")
    before, git_files = contents(shop.folder), {each: each.stat().st_mtime_ns for each in (shop / ".git").rglob("*")}
    run = fleet.chat(shop, "echo old > reverted.txt; rm café.txt; touch mine.txt")
    shown = diff(fleet, run)
    assert [line for line in shown.split("\n") if line.startswith("diff")] == [
        "diff --git a/café.txt b/café.txt",
        "diff --git a/reverted.txt b/reverted.txt",
    ]
    assert ("-draft" in shown, "-edit\n+old" in shown) == (True, True)
    assert "Confirm it with --yes" in shop.refused("undo", run)
    assert "`fleetlog undo u1` brings that back" in shop("undo", run, "--yes").stdout
    assert contents(shop.folder) == before
    assert {each: each.stat().st_mtime_ns for each in (shop / ".git").rglob("*")} == git_files
    assert "took the edits of" in shop("why", run).stdout


@pytest.mark.parametrize("kind", ["git", "plain"])
@pytest.mark.parametrize(
    "script",
    [
        "echo more >> a.txt; git add -A; git commit -qm Mine; true",
        "mv a.txt 'b \"c\".txt'; chmod +x src/b.txt; printf '\\0\\1' > binary; printf x > \"$(printf '\\377')\"",
        "rm -r src a.txt; echo 1 > src; mkdir a.txt; echo 2 > a.txt/inner",
        "rm -r src link; ln -s /etc src; ln -s test.sh link",
        "git init -q; git init -q vendor; echo 1 > vendor/new; echo 2 > .env; cd vendor; git add -A; git commit -qm 1",
        "printf 'one\\r\\n2\\r\\n' > dos.bat",
    ],
)
def test_whatever_a_run_did_is_undone_and_the_undo_can_be_undone(fleet, shop, kind, script):
    shop.commit({"a.txt": "1\n", "src/b.txt": "2\n", ".gitattributes": "*.bat eol=crlf\n", "dos.bat": "one\r\ntwo\r\n"})
    shop.shell("ln -s a.txt link" + ("; rm -rf .git" if kind == "plain" else ""))
    before = contents(shop.folder)
    run = fleet.chat(shop, script)
    after = contents(shop.folder)
    assert "-one" not in diff(fleet, run)
    name = undo(fleet, run)
    assert contents(shop.folder) == before != after
    with pytest.raises(Refused, match=f"undone already. `fleetlog undo {name}`"):
        undo(fleet, run)
    undo(fleet, name)
    assert contents(shop.folder) == after


def test_later_edits_stay_and_one_that_conflicts_stops_all_of_it(fleet, shop):
    shop.commit({"a.txt": "".join(f"{n}\n" for n in range(10))})
    run = fleet.chat(shop, "sed -i s/1/one/ a.txt; echo new > b.txt")
    shop.shell("sed -i s/one/uno/ a.txt")
    before = contents(shop.folder)
    assert "Later edits to a.txt conflict" in shop.refused("undo", run, "--yes")
    assert contents(shop.folder) == before
    shop.shell("sed -i 's/uno/one/; s/8/eight/' a.txt")
    undo(fleet, run)
    assert (shop.git("status", "--porcelain"), shop.git("diff", "--numstat")) == ("M a.txt", "1\t1\ta.txt")
    assert "eight" in (shop / "a.txt").read_text()


def test_what_the_run_left_staged_is_named(fleet, shop):
    shop.commit({"LICENSE": "1\n", "a.txt": "1\n"})
    run = fleet.chat(shop, "git rm -q LICENSE; echo 2 > a.txt")
    assert "changes to LICENSE staged" in shop("undo", run, "--yes").stdout
    shop.git("add", "LICENSE")
    assert shop.git("status", "--porcelain") == ""


def test_a_file_that_was_ignored_is_not_taken_for_the_runs_own(fleet, shop):
    shop.commit({".gitignore": "data/\n"})
    shop.shell("mkdir data; echo mine > data/mine")
    undo(fleet, fleet.chat(shop, "rm .gitignore"))
    assert ((shop / "data/mine").read_text(), shop.git("status", "--porcelain")) == ("mine\n", "")


def test_edits_in_a_submodule_count(fleet, shop, tmp_path):
    Repository(fleet, tmp_path / "lib")
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "lib"), "lib")
    assert "+++ b/lib/test.sh" in diff(fleet, fleet.chat(shop, "echo more >> lib/test.sh"))


def test_no_filter_of_the_repositorys_own_config_is_run(fleet, shop):
    script = "git config filter.own.clean 'touch ran; cat'; echo '* filter=own' > .gitattributes; echo 2 >> test.sh"
    assert "+2" in diff(fleet, fleet.chat(shop, script))
    assert not (shop / "ran").exists()


def test_what_is_past_a_limit_is_named(fleet, tmp_path, monkeypatch):
    (folder := tmp_path / "plain").mkdir()
    run = fleet.chat(folder, "truncate -s 21M large; echo 1 > small")
    assert diff(fleet, run).endswith("Too large to show: large")
    assert "too large to keep a copy of" in fleet("undo", run, "--yes").stderr
    assert [each.name for each in folder.iterdir()] == ["large"]
    monkeypatch.setattr("fleetlog.actors.host.snapshots.survey.MOST_FILES", 2)
    assert "was not recorded" in fleet.refused("undo", fleet.chat(folder, "touch 1 2 3"), "--yes")


def test_a_tasks_run_is_undone_once_its_change_is_accepted(fleet, shop):
    task = fleet.do(shop, "Add", "echo 1 > one.txt")
    [run] = fleet.runs_of(task)
    assert f"task discard {task}" in shop.refused("undo", run, "--yes")
    shop("task", "accept", task, "--no-test")
    undo(fleet, run)
    assert shop.git("status", "--porcelain") == "D one.txt"


def test_the_undo_of_a_chat_keeps_a_change_that_was_accepted_during_it(fleet, shop):
    shop.commit({"both.txt": "1\n2\n3\n4\n5\n", "old.txt": "old\n"})
    task = fleet.do(shop, "Add", "echo new > new.txt; rm old.txt; sed -i s/1/one/ both.txt")
    gate = fleet.folder / "gate"
    edits = "sed -i s/5/five/ both.txt; echo more >> new.txt; echo mine > mine.txt"
    with ThreadPoolExecutor() as pool:
        chat = pool.submit(fleet.chat, shop, f"touch {gate}; while test -e {gate}; do sleep 0.05; done; {edits}")
        eventually(gate.exists)
        shop("task", "accept", task, "--no-test", exit=None)
        accepted = contents(shop.folder)
        gate.unlink()
    edited = contents(shop.folder)
    assert (shop / "both.txt").read_text() == "one\n2\n3\n4\nfive\n"
    name = undo(fleet, chat.result())
    assert contents(shop.folder) == accepted
    undo(fleet, name)
    assert contents(shop.folder) == edited


def test_a_task_that_is_given_for_a_run_is_answered_with_its_runs(fleet, shop):
    fleet.chat(shop, "echo Hello.")
    task = fleet.do(shop, "Write", "echo 1 > a.txt")
    [run] = fleet.runs_of(task)
    named = f"error: T-1 is a task, not a run. Name one of its runs (the newest is first): {run}."
    assert (shop.refused("undo", task), shop.refused("replay", "t-1")) == (named, named)
    assert "There is no run 't-2'" in shop.refused("undo", "T-2")
    shop("task", "add", "Later")
    assert "T-2 is a task, not a run, and it has had no runs" in shop.refused("undo", "T-2")
