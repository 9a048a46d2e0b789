from types import SimpleNamespace as Part

import pytest

from fleetlog.events.rules.workflows.farms import ranking
from fleetlog.events.runs import Usage
from tests.support.live import records

pytestmark = pytest.mark.xdist_group("workflows")


def by_label(**scripts):
    cases = " ".join(f"*-{label}) {script};;" for label, script in scripts.items())
    return f'case "$(git branch --show-current)" in {cases} esac'


def commits(text):
    return f"printf '{text}' > retry.txt; git add .; git commit -qm Retry"


def test_a_farm_of_three_picks_the_smallest_passing_change_and_why_explains_it(team, shop):
    team.cue(
        {"Add retries": by_label(long=commits("1\\n2\\n3\\n"), short=commits("1\\n2\\n"), tiny=commits("broken\\n"))}
    )
    before = shop.git("rev-parse", "main")
    done = shop(
        "farm",
        "Add retries",
        "-n",
        3,
        "--labels",
        "long,short,tiny",
        "--agent",
        "ada,bo",
        "--model",
        "small",
        "--model",
        "large",
    )
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert [row[2:8] for row in rows] == [
        ["short", "bo", "large", "pass", "-", "+2"],
        ["long", "ada", "small", "pass", "-", "+3"],
        ["tiny", "ada", "small", "fail", "-", "+1"],
    ]
    ended = records(team, "workflow.ended")[-1].event
    assert (ended.winner, shop.git("show", f"{rows[0][-2]}:retry.txt"), shop.git("rev-parse", "main")) == (
        rows[0][1],
        "1\n2",
        before,
    )
    for told in (team("why", ended.workflow), team("why", rows[1][1]), team("vault", "search", "retries")):
        for words in ("short", "won", "tests pass, 2 lines changed", "larger, at 3 lines", "its tests fail"):
            assert words in " ".join(told.stdout.split())
    assert (len(shop.branches), shop.git("worktree", "list").count("\n")) == (4, 0)


def test_a_branch_with_no_commit_cannot_win_and_lint_comes_before_size(team, shop):
    scripts = {"idle": "echo 1 > retry.txt", "empty": "git commit -qm x --allow-empty", "dies": "exit 3"}
    team.cue({"Add retries": by_label(**scripts, messy=commits("TODO\\n"), tidy=commits("1\\n2\\n"))})
    facts = len(records(team, "fact.written"))
    found = shop.json(
        "farm",
        "Add retries",
        "--labels",
        "idle,empty,dies,messy,tidy",
        "--lint",
        "! grep TODO retry.txt",
        "--no-memory",
    )
    assert [(each["label"], each["out"]) for each in found["branches"]] == [
        ("tidy", None),
        ("messy", None),
        ("empty", "it changed nothing"),
        ("idle", "it made no commit"),
        ("dies", "it did not finish"),
    ]
    assert len(records(team, "fact.written")) == facts


def test_a_branchs_cost_is_marked_where_it_is_notional_or_an_estimate():
    usage = Usage(cost_usd=3, billed_usd=0, estimated_usd=1)
    member = Part(role=Part(key="long"), score=None, agent="ada", spec=Part(model=None), usage=usage)
    farm = Part(members={"T-1": member}, begun=Part(farming=Part(scores=True)))
    assert [entry.cost for entry in ranking(farm)] == ["~$3.00 notional"]


def test_fail_fast_stops_the_other_branches(team, shop, tmp_path):
    dies = f"until [ -e '{tmp_path}/began' ]; do sleep .05; done; exit 3"
    team.cue({"Add retries": by_label(dies=dies, slow=f"touch '{tmp_path}/began'; sleep 600")})
    assert "No branch won" in shop("farm", "Add retries", "--labels", "slow,dies", "--fail-fast", exit=1).stderr
    team("heartbeat", "--wait")
    assert records(team, "run.finished")[-1].event.outcome == "stopped"
    assert "3 different labels" in shop.refused("farm", "x", "-n", 3, "--labels", "a,b")
