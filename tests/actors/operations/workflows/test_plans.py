"""From a spec to merged code, on a live fleet."""

import json

import pytest

from fleetlog.actors.gateway.tools.catalogue import TOOLS
from fleetlog.actors.operations.workflows.cycle import PlanRunOptions, open_plan
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.tasks import TaskAsked, TaskDeferred
from fleetlog.events.text import Text
from tests.support.live import kill, records, said, wait_for
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("workflows")


def events_of(team, kind, *tasks):
    return [record.event for record in records(team, kind) if record.event.task in tasks]


def test_a_cycle_from_the_spec_to_the_changelog_beside_uncommitted_changes(team, shop):
    team.cue(
        {
            "Price it": "echo cents > price.txt; mkdir __pycache__; touch __pycache__/litter",
            "Tax it": "cp price.txt tax.txt; git add tax.txt; git commit -qm 'Tax, by the agent'",
            "Verify": 'case "$PROMPT" in *"Tax it"*) grep -q mended tax.txt || echo "TASK_FAIL not mended";; esac',
            "Fix what": 'case "$PROMPT" in *"Tax it"*"not mended"*) echo mended >> tax.txt;; esac',
            "Too dark": "echo light > theme.txt",
            "Judge how well": """echo '{"score": 0.5, "findings": ["No receipts."]}'""",
        }
    )
    shop.commit({"notes.md": "mine\n", "CHANGELOG.md": "# Changes\n\n## 0.9\n\n- Old\n"})
    price, tax = shop.plan(
        "# Shop\n\n- Price it in `price.txt`\n  - In cents\n- Tax it in `tax.txt` (after: `price.txt`)\n"
    )
    (shop / "notes.md").write_text("staged\n")
    shop.git("add", "notes.md")
    (shop / "notes.md").write_text("not staged\n")
    (shop / "new.md").write_text("untracked\n")
    dirt = shop.git("status", "--porcelain"), shop.git("diff"), shop.git("diff", "--cached")

    assert f"waits for {price}. Add --task {price}" in shop.refused("run", "--task", tax)
    shop("start", "--task", price, "--agent", "bo")
    assert [event.agent for event in events_of(team, "task.claimed", price, tax)] == ["bo"]
    assert f"still has {tax} open" in shop.refused("ship")
    assert shop.json("drift")["coverage"] == 0.5
    assert f"{tax} passes the tests, and is merged into main." in shop("run", "--verify").stderr

    assert (shop / "tax.txt").read_text() == "cents\nmended\n"
    rows = shop.json("plan")["tasks"]
    assert [(row["duty"], row["status"]) for row in rows] == [
        (duty, "done") for duty in ("build", "build", "verify", "verify", "build")
    ]
    agents = {event.task: event.agent for event in events_of(team, "task.completed", *(row["id"] for row in rows))}
    assert [agents[rows[n]["id"]] == agents[rows[m]["id"]] for n, m in ((0, 2), (1, 3), (1, 4))] == [False, False, True]
    for event in events_of(team, "run.started", tax, rows[3]["id"]):
        shop("replay", event.run, "--check")

    shop("uat", stdin="Too dark\r\n\r\n")
    assert [each["check"] for each in shop.json("doctor", "--project", exit=1)["checks"] if not each["ok"]] == ["tasks"]
    shop("run")
    with team.caller() as caller:
        TOOLS["forge_set_project"](caller, {"path": str(shop.folder)})
        assert TOOLS["forge_get_health"](caller, {}).healthy
        assert (TOOLS["forge_get_plan"](caller, {}).done, TOOLS["forge_check_drift"](caller, {}).coverage) == (6, 1)
    assert shop.json("drift", "--agent", "ada")["judgement"] == {"score": 0.5, "findings": ["No receipts."]}
    entry = shop("ship", "--version", "1.0").stdout
    assert entry.endswith("\n\n- Price it in `price.txt`\n- Tax it in `tax.txt`\n- Too dark\n")
    assert shop.git("show", "main:CHANGELOG.md") == f"# Changes\n\n{entry}\n## 0.9\n\n- Old"
    assert dirt == (shop.git("status", "--porcelain"), shop.git("diff"), shop.git("diff", "--cached"))
    assert (shop.branches, shop.git("worktree", "list").count("\n"), "litter" in shop.git("ls-files")) == (
        ["main"],
        0,
        False,
    )
    assert "`sh test.sh` passes" in shop("doctor", "--project").stdout

    [receipts] = shop.plan(f"{(shop / 'SPEC.md').read_text()}- Print receipts\n")
    assert shop.json("task", "show", receipts)["title"] == "Print receipts"
    shop.commit({"price.txt": "broken"})
    faults = [each["check"] for each in shop.json("doctor", "--project", exit=1)["checks"] if not each["ok"]]
    assert faults == ["tasks", "merges", "tests", "drift"]


def test_a_conflict_becomes_a_task_and_work_waits_for_the_operators_own_change(team, shop, tmp_path):
    both_began = (
        f"touch '{tmp_path}'/$FLEETLOG_TASK.began; until [ $(ls '{tmp_path}'/*.began | wc -l) = 2 ]; do sleep .05; done"
    )
    lazy = f"[ -e '{tmp_path}/tried' ] && printf 'left\\nright\\n' > shared.txt; touch '{tmp_path}/tried'"
    team.cue(
        {
            "Go left": f"{both_began}; echo left > shared.txt",
            "Go right": f"{both_began}; echo right > shared.txt",
            "Resolve the": lazy,
        }
    )
    shop.commit({"shared.txt": "middle\n"})
    shop.plan("- Go left\n- Go right\n")
    (shop / "shared.txt").unlink()

    told = shop("run").stderr
    assert "shared.txt still has conflict markers" in told
    assert "Your uncommitted changes to shared.txt are in the way" in told
    [waiting] = set(shop.branches) - {"main"}
    assert (shop.git("show", f"{waiting}:shared.txt"), (shop / "shared.txt").exists()) == ("left\nright", False)
    rows = shop.json("plan")["tasks"]
    assert ([row["status"] for row in rows], rows[2]["files"]) == (["done"] * 3, ["shared.txt"])
    assert len(events_of(team, "run.started", rows[0]["id"], rows[1]["id"])) == 2

    shop.git("checkout", "shared.txt")
    shop("run")
    assert ((shop / "shared.txt").read_text(), shop.branches) == ("left\nright\n", ["main"])


def test_the_operator_may_drop_a_commit_and_make_another_while_a_task_is_at_work(team, shop, tmp_path):
    operator = f"git -C '{shop.folder}' -c user.name=op -c user.email=op@example.com"
    team.cue({"Do it": f"touch done.txt; {operator} reset -q --hard HEAD~1"})
    shop.plan("- Do it\n")
    shop.commit({"password": "oops"})
    shop(
        "run",
        "--test",
        f"! test -e done.txt || ! mkdir '{tmp_path}/once' || {operator} commit -q --allow-empty -m Meanwhile",
    )
    assert (shop.branches, shop.git("ls-files").split()) == (["main"], ["SPEC.md", "done.txt", "test.sh"])
    assert ("password" in shop.git("log", "--name-only"), "Meanwhile" in shop.git("log")) == (False, True)

    shop.git("switch", "-qc", "older", "main~1")
    with team.caller() as caller, pytest.raises(Refused, match="is on main, and older lacks it"):
        open_plan(caller, str(shop.folder), PlanRunOptions())


def test_work_that_fails_the_tests_in_its_sandbox_is_not_merged(team, shop, bwrap):
    team.cued_agent("cy", sandbox="bwrap", jobs=0)
    team.cue(
        {
            "Break it": 'echo broken > a.txt; case "$PROMPT" in *"a.txt:broken"*) echo Told.;; esac',
            "Mend it": "echo fine > a.txt",
        }
    )
    team.set("heartbeat.park_after", 2)
    first = shop("task", "add", "Break it", "--agent", "cy").stdout.strip()
    second = shop("task", "add", "Follow it", "--agent", "cy", "--after", first).stdout.strip()
    told = shop("run", "--all", "--test", f"[ ! -e '{team.instance.env_file}' ] && sh test.sh", exit=1).stderr
    team.set("heartbeat.park_after", 3)
    for each in ("a.txt:broken", f"{first} is parked: 2 runs", f"{second}: waits for {first}"):
        assert each in told
    assert (said(team, records(team, "run.finished")[-1].event.reply).split()[0], (shop / "a.txt").exists()) == (
        "Told.",
        False,
    )

    shop("task", "update", first, "--title", "Mend it")
    shop("run", "--retry")
    assert (shop / "a.txt").read_text() == "fine\n"
    team("agent", "remove", "cy", "--yes")


def test_work_that_was_handed_in_before_a_crash_is_merged_without_its_agent(team, shop, tmp_path):
    team.cue({"Do it": f"echo once >> '{tmp_path}/calls'; touch done.txt"})
    [task] = shop.plan("- Do it\n")
    shop(
        "run",
        "--detach",
        "--agent",
        "bo",
        "--test",
        f"[ ! -e done.txt ] || [ -e '{tmp_path}/tested' ] || (touch litter '{tmp_path}/tested'; sleep 600)",
    )
    eventually((tmp_path / "tested").exists)
    kill(team, "agent/bo")
    wait_for(team, "task.completed", task=task)
    assert ((tmp_path / "calls").read_text(), shop.git("ls-files").split()) == (
        "once\n",
        ["SPEC.md", "done.txt", "test.sh"],
    )


def test_after_three_fix_rounds_a_person_decides(team, shop):
    team.cue({"Verify": "echo TASK_FAIL Never good enough."})
    shop.plan("- Do it\n")
    shop("run")
    check = shop("verify").stdout.strip()
    assert "still rejected after 3 fix rounds" in shop("run", exit=1).stderr
    assert (len(shop.json("plan")["tasks"]), len(events_of(team, "work.rejected", check)), shop("verify").stdout) == (
        5,
        4,
        "",
    )
    shop("task", "done", check)
    shop("run")


def test_an_agents_plan_is_validated_and_is_not_asked_for_twice(team, shop):
    shop.commit({"README.md": "# Shop\n\n- Sell things\n"})
    tasks = [
        {"id": 1, "title": "Pay", "depends_on": ["cart"], "covers": [1]},
        {"id": "Cart", "title": "Cart", "files": ["./src/*.py"]},
    ]
    board = len(records(team, "task.added"))
    for answer, cause in (
        ("I would begin with the cart.", "no valid JSON"),
        (json.dumps([tasks[0], tasks[1] | {"after": [1]}]), "has a cycle"),
    ):
        team.cue({"Turn the spec": f"echo '{answer}'"})
        assert cause in shop("plan", "--generate", "--agent", "bo", exit=1).stderr
    assert len(records(team, "task.added")) == board

    team.cue({"Turn the spec": f"touch scribble; echo 'Here:\n```json\n{json.dumps({'tasks': tasks})}\n```'"})
    cart, pay = shop.json("plan", "--generate", "--agent", "bo")["tasks"]
    assert (cart["files"], pay["after"], shop.git("status", "--porcelain"), shop.branches) == (
        ["src"],
        [cart["id"]],
        "",
        ["main"],
    )
    team.cue({})
    assert "no change" in shop("plan", "--generate", "--agent", "bo").stderr
    assert [(item["state"], item["tasks"]) for item in shop.json("drift")["items"]] == [("open", [pay["id"]])]


def test_a_question_ends_a_run_and_stays_open_until_it_is_answered(team, shop):
    team.cue({"Choose the tiles": 'case "$PROMPT" in *"Round ones."*) echo round > tiles.txt;; esac'})
    [task] = shop.plan("- Choose the tiles in `tiles.txt`\n")
    with team.caller() as caller:
        rested = TaskDeferred(task=task, until=caller.now())
        asked = TaskAsked(task=task, agent="ada", question=Text.of("Square or round?"))
        caller.log.append(AppendRequest([rested, asked], "ada"))
    told = shop("run", exit=1).stderr
    assert ("It asks: Square or round?" in told, "run this command again" in told) == (True, True)
    assert "asks: Square or round?" in shop("plan").stdout
    assert "waits for `fleetlog run`" in shop("task", "answer", task, "Round ones.").stdout
    shop("run")
    assert (shop / "tiles.txt").read_text() == "round\n"
