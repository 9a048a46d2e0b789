"""A task's change, from its worktree to the operator's verdict."""

import pytest

from fleetlog.actors.agent.environment.trial import test_merge as run_merge_tests
from fleetlog.actors.operations.changes.accepting import accept_change
from fleetlog.actors.operations.changes.review import discard_change, revise_change, waiting_changes
from fleetlog.actors.operations.status.overview import overview
from fleetlog.actors.operations.tasks.editing import ClaimRef, complete_task, remove_tasks
from fleetlog.actors.operations.workflows.cycle import PlanRunOptions, open_plan
from fleetlog.events.errors import Refused
from tests.support.live import records, said
from tests.support.screen import Screen


def accept(fleet, task, **options):
    with fleet.operator() as caller:
        return accept_change(caller, task, run_merge_tests, **options)


def revise(fleet, task, comment):
    with fleet.operator() as caller:
        revise_change(caller, task, comment)


def discard(fleet, task):
    with fleet.operator() as caller:
        discard_change(caller, task)


def statuses(fleet):
    with fleet.operator() as caller:
        return {row.task: row.status for row in waiting_changes(caller)}


def test_two_agents_that_commit_everything_and_an_uncommitted_edit_stay_three_things(fleet, shop):
    fleet.cued_agent("bo")
    dirt, tip = shop.make_dirty(), shop.git("rev-parse", "HEAD")
    fleet.cue(
        {
            name: f"git checkout -qb {name}; echo é > {name}-é.txt; git add -A; git commit -qm {name}; echo Did {name}."
            for name in ("left", "right")
        }
    )
    added = shop("task", "add", "left", "--agent", "ada")
    assert "will not see your uncommitted work in notes.md, new.md" in added.stderr
    left, right = added.stdout.strip(), fleet.add(shop, "right", agent="bo")
    fleet.work()

    assert (shop.uncommitted, shop.git("rev-parse", "HEAD")) == (dirt, tip)
    listed = shop("review").stdout
    assert listed.count("1 file, +1 -0 · tests pass · cost") == 2
    assert ("Did left." in listed, "TASK_DONE" in listed) == (True, False)
    diff = shop("task", "diff", left).stdout
    assert ("+++ b/left-é.txt" in diff, "right" in diff, "notes.md" in diff) == (True, False, False)
    row = shop.json("task", "show", left)
    assert (row["status"], row["change"]["status"], row["change"]["files"]) == ("done", "waiting", 1)
    shown = shop("task", "show", left).stdout
    assert all(each in shown for each in ("Did left.", row["change"]["branch"], "left-é.txt | 1 +"))

    assert f"{left} is accepted into main" in shop("task", "accept", left).stdout
    accept(fleet, right)
    assert (shop.uncommitted, shop.git("worktree", "list").count("\n")) == (dirt, 0)
    assert [name for name in shop.branches if name.startswith("fleetlog/")] == []
    assert (shop / "left-é.txt").exists() and (shop / "right-é.txt").exists()  # noqa: PT018
    assert "accepted already" in shop.refused("task", "accept", left)
    told = shop("why", left).stdout
    assert "was put up for review" in told and f"The operator accepted the change of {left} into main" in told  # noqa: PT018
    shop("replay", fleet.runs_of(right)[0], "--check")


def test_accepting_says_that_it_tests_only_if_there_are_tests(fleet, shop):
    tested, untested = (fleet.do(shop, name, f"echo 1 > {name}.txt") for name in ("tested", "untested"))
    said_first, said_then = [], []
    assert (accept(fleet, tested, progress=said_first.append).tests, said_first) == (
        "passed",
        ["Testing the merge into main."],
    )
    shop("project", "set", shop.folder, "--test", "")
    assert (accept(fleet, untested, progress=said_then.append).tests, said_then) == (None, [])


def test_the_overview_marks_a_task_whose_change_was_discarded(fleet, shop):
    with fleet.operator() as caller:
        since = caller.now()
    kept, dropped, waiting = (fleet.do(shop, name, f"echo 1 > {name}.txt") for name in ("kept", "dropped", "waiting"))
    accept(fleet, kept)
    discard(fleet, dropped)
    with fleet.operator() as caller:
        done = overview(caller, since).done
    assert {each.task: each.discarded for each in done} == {kept: False, dropped: True, waiting: False}


def test_a_task_that_changes_nothing_leaves_nothing(fleet, shop):
    task = fleet.do(shop, "Look", "echo Fine.")
    assert (fleet.task(task).status, fleet.task(task).change, shop.branches) == ("done", None, ["main"])
    assert [each for each in fleet.instance.worktrees.iterdir() if each.name != ".lock"] == []
    assert "changed no file" in shop.refused("task", "accept", task)


def test_a_revision_goes_on_in_the_same_worktree_with_the_comment_and_to_the_same_agent(fleet, shop):
    fleet.cued_agent("bo")
    shop.commit({".gitignore": "scratch\n"})
    script = (
        'case "$PROMPT" in *"I priced it."*"In cents"*) cat scratch > price.txt;; *) echo 100 > scratch;'
        " echo 1 > price.txt; echo I priced it.;; esac"
    )
    task = fleet.do(shop, "Price it", script)
    assert "goes back to ada" in shop("task", "revise", task, "-", stdin="In cents").stdout
    assert (fleet.task(task).status, statuses(fleet)) == ("open", {})
    assert "is not finished" in shop.refused("task", "accept", task)
    fleet.work()

    assert (fleet.task(task).status, fleet.change(task).comments, fleet.change(task).agent) == (
        "done",
        ["In cents"],
        "ada",
    )
    assert len({record.event.workdir for record in records(fleet, "run.started")}) == 1
    accept(fleet, task)
    assert (shop / "price.txt").read_text() == "100\n"
    shop("replay", fleet.runs_of(task)[1], "--check")


def test_a_conflict_goes_back_to_the_agent_and_is_reviewed_again(fleet, shop):
    shop.commit({"a.txt": "middle\n"})
    script = (
        'case "$PROMPT" in *"middle of a merge"*"- a.txt"*) grep -q "<<<<" a.txt && echo both > a.txt;;'
        " *) echo left > a.txt;; esac"
    )
    task = fleet.do(shop, "Go left", script)
    shop.commit({"a.txt": "right\n", "other.txt": "the operator's\n"})
    tip = shop.git("rev-parse", "HEAD")
    assert "conflicts with main in a.txt, so nothing was merged" in shop.refused("task", "accept", task)
    fleet.work()

    assert (statuses(fleet), shop.git("rev-parse", "HEAD")) == ({task: "waiting"}, tip)
    diff = shop("task", "diff", task).stdout
    assert ("-right\n+both" in diff, "other.txt" in diff) == (True, False)
    accept(fleet, task)
    assert ((shop / "a.txt").read_text(), shop.branches) == ("both\n", ["main"])


def test_the_merge_is_tested_and_not_only_the_change(fleet, shop):
    task = fleet.do(shop, "Add", "echo 1 > one.txt")
    shop.commit({"test.sh": "if [ -e one.txt ]; then echo One too many; exit 1; fi\n"})
    refused = shop("task", "accept", task, exit=1).stderr
    assert ("One too many" in refused, "still waits" in refused, (shop / "one.txt").exists()) == (True, True, False)
    assert (fleet.change(task).tests, len(shop.branches)) == ("passed", 2)
    shop("task", "accept", task, "--no-test")
    assert (shop / "one.txt").exists()


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        ("echo mine > a.txt", "uncommitted changes to a.txt are in the way"),
        ("rm a.txt", "uncommitted changes to a.txt are in the way"),
        ("echo mine > new.txt; echo new.txt > .git/info/exclude", "uncommitted changes to new.txt are in the way"),
        ("git branch -m main trunk", "has no branch main. Make it, or name another"),
        ("git update-ref -d refs/heads/$BRANCH", "was deleted. `git branch fleetlog/"),
        ("git update-ref refs/heads/$BRANCH $(git commit-tree -m More -p $BRANCH main^{tree})", "has moved since"),
        ("git rebase --quiet --exec false HEAD~1 || true", "A git rebase is in progress"),
    ],
)
def test_what_keeps_a_change_from_landing_is_named_and_nothing_moves(fleet, shop, obstacle, cause):
    shop.commit({"a.txt": "1\n"})
    task = fleet.do(shop, "Change", "echo 2 > a.txt; echo 2 > new.txt")
    shop.shell(obstacle, BRANCH=fleet.change(task).branch)
    before = shop.uncommitted, shop.git("for-each-ref")
    with pytest.raises(Refused, match=cause):
        accept(fleet, task)
    assert ((shop.uncommitted, shop.git("for-each-ref")), statuses(fleet)) == (before, {task: "waiting"})


def test_a_change_lands_on_its_own_branch_and_brings_back_no_commit_that_was_dropped(fleet, shop):
    shop.commit({"password": "oops"})
    task = fleet.add(shop, "Add", "echo 1 > one.txt")
    shop.git("switch", "-qc", "elsewhere", "HEAD~1")
    fleet.work()
    shop.git("branch", "--force", "main", "main~1")
    assert not accept(fleet, task).is_checked_out
    assert shop.git("log", "--format=", "--name-only", "main").split() == ["one.txt", "test.sh"]
    assert not (shop / "one.txt").exists()


@pytest.fixture
def chain(fleet, shop):
    """Three tasks of a night. The second changes nothing, and the third needs the work of the first."""
    first = fleet.add(shop, "First", "echo $(( $(cat 1.txt 2>/dev/null || echo 0) + 1 )) > 1.txt")
    second = fleet.add(shop, "Second", "cat 1.txt", after=(first,))
    third = fleet.add(shop, "Third", "cat 1.txt > 3.txt || echo alone > 3.txt", after=(second,))
    fleet.work()
    return first, third


def test_a_chain_builds_on_waiting_changes_and_accepting_its_end_says_what_comes_along(fleet, shop, chain):
    first, third = chain
    assert (fleet.change(third).built_on, fleet.change(third).files) == ([first], 1)
    shop.commit({"meanwhile.txt": "1\n"})
    assert f"{third} is accepted, with {first}, into main" in shop("task", "accept", third).stdout
    assert ((shop / "3.txt").read_text(), fleet.change(first).status, shop.branches) == ("1\n", "accepted", ["main"])


def test_revising_a_change_holds_those_built_on_it_until_it_is_back(fleet, shop, chain):
    first, third = chain
    assert f"{third} is held" in shop("task", "revise", first, "Again").stderr
    later = fleet.add(shop, "Later", "cat 1.txt 3.txt > 4.txt", after=(third,))
    assert "whose change is not finished" in fleet.task(later).block_reason.reason
    with pytest.raises(Refused, match=f"builds on {first}, which is being revised"):
        accept(fleet, third)
    fleet.work()
    assert accept(fleet, later).along == [first, third]
    assert (shop / "4.txt").read_text() == "2\n1\n"


def test_discarding_a_change_keeps_its_branch_and_none_of_it_lands_with_those_built_on_it(fleet, shop, chain):
    first, third = chain
    fleet.add(shop, "Some day", after=(first,), list="outside")
    told = shop("task", "discard", first).stderr
    assert (f"{third} is held" in told, "T-4 is parked" in told) == (True, True)
    branch = fleet.change(first).branch
    assert (statuses(fleet), shop.git("show", f"{branch}:1.txt")) == ({third: "held"}, "1")
    with pytest.raises(Refused, match="which was discarded"):
        accept(fleet, third)
    revise(fleet, third, "Do without it")
    fleet.work()
    accept(fleet, third)
    assert (shop / "3.txt").read_text() == "alone\n"
    assert "1.txt" not in shop.git("log", "--name-only", "main")

    assert "1 branch (" in shop("doctor", exit=None).stdout
    assert "Confirm it with --yes" in shop("prune", exit=1).stderr
    shop("prune", "--older-than", "1d", "--yes")
    assert branch in shop.branches
    shop("prune", "--yes")
    assert shop.branches == ["main"]


def test_a_task_in_place_waits_until_the_change_before_it_is_accepted(fleet, shop):
    first = fleet.add(shop, "First", "echo 1 > 1.txt")
    second = fleet.do(shop, "Second", "cp 1.txt 2.txt", after=(first,), in_place=True)
    assert f"task accept {first}" in fleet.task(second).block_reason.reason
    accept(fleet, first)
    fleet.work()
    assert (shop.git("status", "--porcelain"), fleet.task(second).change) == ("?? 2.txt", None)


def test_a_project_that_merges_by_itself_does_so_only_when_its_tests_pass(fleet, shop):
    dirt = shop.make_dirty()
    shop("project", "set", "--auto-merge")
    good, bad = fleet.do(shop, "Good", "echo fine > a.txt"), fleet.do(shop, "Bad", "echo broken > b.txt")
    in_the_way = fleet.do(shop, "Scribble", "echo more >> notes.md")
    assert (fleet.change(good).status, fleet.change(bad).tests) == ("accepted", "failed")
    assert statuses(fleet) == {bad: "waiting", in_the_way: "waiting"}
    assert (shop.uncommitted, (shop / "a.txt").exists(), (shop / "b.txt").exists()) == (dirt, True, False)


def test_a_task_that_was_added_by_hand_keeps_its_review_beside_a_plan(fleet, shop):
    mine = fleet.add(shop, "Mine", "echo mine > mine.txt")
    assert "has no plan" in (told := shop.refused("start", "--detach"))
    assert "`fleetlog up`" in told
    fleet.cue({"Mine": "echo mine > mine.txt", "Price it": "echo cents > price.txt"})
    shop.plan("- Price it\n")
    assert f"not merged by it: {mine}." in shop("run", "--detach").stderr
    fleet.work()
    assert statuses(fleet) == {mine: "waiting"}
    assert ((shop / "price.txt").exists(), (shop / "mine.txt").exists()) == (True, False)


def test_a_plan_under_review_merges_nothing_and_its_tasks_build_on_each_other(fleet, shop):
    fleet.cue({"Price it": "echo cents > price.txt", "Tax it": "cp price.txt tax.txt"})
    price, tax = shop.plan("- Price it\n- Tax it (after: price it)\n")
    with fleet.operator() as caller:
        open_plan(caller, str(shop.folder), PlanRunOptions(review=True))
    fleet.work()
    assert (statuses(fleet), (shop / "price.txt").exists()) == ({price: "waiting", tax: "waiting"}, False)
    assert "not accepted yet" in shop.refused("ship")
    revise(fleet, tax, "Once more")
    fleet.work()
    assert accept(fleet, tax).along == [price]
    assert (shop / "tax.txt").read_text() == "cents\n"


def test_a_repeating_task_has_one_change_after_another_and_a_revision_is_not_one_of_its_times(fleet, shop):
    task = fleet.do(shop, "Tidy", "echo x >> tidy.txt", repeat="daily")
    due = fleet.task(task).due
    revise(fleet, task, "More")
    fleet.work()
    assert (fleet.task(task).due, fleet.change(task).added) == (due, 2)
    first = fleet.change(task).branch
    discard(fleet, task)
    shop("task", "update", task, "--due", "now")
    fleet.work()
    assert (fleet.change(task).branch != first, fleet.change(task).added, first in shop.branches) == (True, 1, True)


def test_work_is_reviewed_however_its_task_was_completed_and_is_kept_if_that_is_removed(fleet, shop):
    by_tool = fleet.do(shop, "By tool", "echo 1 > 1.txt; fleetlog task done $FLEETLOG_TASK; echo TASK_")
    by_hand, removed = (fleet.do(shop, f"Half {n}", f"echo {n} > {n}.txt; echo TASK_SKIP") for n in (2, 3))
    with fleet.operator() as caller:
        complete_task(caller, ClaimRef(by_hand))
        remove_tasks(caller, [removed])
    fleet.work()
    assert (statuses(fleet), fleet.change(by_tool).tests) == ({by_tool: "waiting", by_hand: "waiting"}, "passed")
    [kept] = [name for name in shop.branches if removed.lower() in name]
    assert (shop.git("show", f"{kept}:3.txt"), shop.git("worktree", "list").count("\n")) == ("3", 2)


def test_an_agent_that_leaves_a_rebase_unfinished_is_told_and_tries_again(fleet, shop):
    script = (
        'case "$PROMPT" in *"rebase is unfinished"*) git rebase --continue;; *) touch 1.txt; git add -A;'
        " git commit -qm 1; git rebase --exec false HEAD~1 >&2 || true;; esac"
    )
    task = fleet.do(shop, "Rebase", script)
    assert "rebase is unfinished" in said(fleet, records(fleet, "task.failed")[0].event.reason)
    assert fleet.change(task).files == 1


def test_an_agent_cannot_pass_judgement_on_a_change(fleet, shop):
    task = fleet.do(shop, "Add", "echo 1 > one.txt")
    with fleet.caller("ada") as caller:
        for verdict in (
            discard_change,
            lambda *both: accept_change(*both, None),
            lambda *both: revise_change(*both, "No"),
        ):
            with pytest.raises(Refused, match="Only the operator"):
                verdict(caller, task)


def test_on_a_terminal_review_walks_through_the_changes(fleet, shop):
    tasks = [fleet.do(shop, f"Add {n}", f"echo line{n} > {n}.txt") for n in range(3)]
    with Screen(fleet, "review") as screen:
        for shown, typed in (
            ("1 of 3", ""),
            ("+line0", "a"),
            ("2 of 3", "r"),
            ("to be different", "Shorter"),
            ("3 of 3", "d"),
            ("Discard T-3?", "y"),
        ):
            screen.shows(shown)
            screen.type(f"{typed}\r")
        screen.shows("T-3 is discarded")
    assert [fleet.change(task).status for task in tasks] == ["accepted", "revising", "discarded"]


@pytest.mark.parametrize(
    ("ours", "theirs", "problem"),
    [
        ("echo left > a", "echo right > a", "conflict markers"),
        (r"printf 'l\0' > a", r"printf 'r\0' > a", "it is binary"),
        ("echo left > a", "rm a", "one side deleted it"),
    ],
)
def test_a_conflict_that_the_agent_leaves_as_it_is_is_not_proposed(fleet, shop, ours, theirs, problem):
    shop.commit({"a": "middle\n"})
    shop.git("config", "color.ui", "always")
    resolve = f'*"{problem}"*) echo both > a; git add a;;'
    task = fleet.do(shop, "Go left", f'case "$PROMPT" in {resolve} *"middle of a merge"*) ;; *) {ours};; esac')
    shop.shell(f"{theirs}; git commit -qam Right")
    with pytest.raises(Refused, match="conflicts with main"):
        accept(fleet, task)
    fleet.work()
    accept(fleet, task)
    assert ((shop / "a").read_text(), len(fleet.runs_of(task))) == ("both\n", 3)
    assert "resolved a merge conflict" in shop.refused("undo", fleet.runs_of(task)[-1], "--yes")


def test_discarded_work_stays_out_of_a_change_whose_agent_merged_the_target(fleet, shop):
    first = fleet.do(shop, "First", "touch 1.txt")
    meanwhile = f"(cd '{shop.folder}'; touch new; git add new; git commit -qm New); git merge -q --no-edit main"
    second = fleet.do(shop, "Second", f"test -e 2.txt || {{ {meanwhile}; touch 2.txt; }}", after=(first,))
    assert fleet.change(second).files == 1
    shop("task", "discard", first)
    revise(fleet, second, "Do without it")
    fleet.work()
    accept(fleet, second)
    assert shop.git("ls-files").split() == ["2.txt", "new", "test.sh"]


def test_the_operators_own_work_on_a_change_is_neither_dropped_by_accept_nor_pruned(fleet, shop):
    task = fleet.do(shop, "Add", "echo 1 > a.txt")
    [worktree] = (fleet.instance.root / "work/_tasks").glob("*/a.txt")
    worktree.write_text("corrected\n")
    assert "a.txt was edited in" in shop.refused("task", "accept", task)
    shop("task", "discard", task)
    shop.shell(
        f"git checkout -q {fleet.change(task).branch}; git commit -q --allow-empty -m Mine; git checkout -q main"
    )
    shop("prune", "--yes")
    assert shop.git("show", f"{fleet.change(task).branch}:a.txt") == "corrected"
