"""The workflows that slash commands call, and background subagents."""

import json
import shlex
import sys

import pytest

from fleetlog.actors.operations.chat.session_commands import SessionCommandContext
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.chat.sessions import read_session
from fleetlog.actors.operations.runs.stopping import stop_work
from tests.support.live import ask, closing, records, said, send, wait_for
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("workflows")

# A run's call of the fleet's own MCP server, which prints the answer.
CALL = """
import json, os, sys, urllib.request
params = {"name": sys.argv[1], "arguments": json.loads(sys.argv[2])}
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
headers["authorization"] = os.environ["FLEETLOG_MCP_AUTHORIZATION"]
answer = urllib.request.urlopen(urllib.request.Request(os.environ["FLEETLOG_MCP_URL"], body, headers)).read().decode()
print(json.loads(answer[answer.index("{") :])["result"]["content"][0]["text"])
"""


def call(tool, **arguments):
    return shlex.join([sys.executable, "-S", "-c", CALL, tool, json.dumps(arguments)])


def next_workflow(team, ahead=1):
    return f"W-{len(records(team, 'workflow.begun')) + ahead}"


def bgsub(team, typed):
    with team.caller() as caller:
        return SessionCommandContext(caller, SessionId("ada", "main")).run_command(typed).text


def test_review_sees_uncommitted_work_and_its_verdict_is_the_reply(team, shop):
    reviewer = "echo $FLEETLOG_TASK saw $(cat draft.txt .env); rm draft.txt"
    team.cue({"review, verdict": 'echo Approve; echo "$PROMPT" | grep -c "saw wip$"', "review, ": reviewer})
    (shop / "draft.txt").write_text("wip\n")
    (shop / ".env").write_text("SECRET=1\n")
    assert shop("chat", "ada", "/review", "--here", "--conversation", "review").stdout.split() == ["Approve", "3"]
    assert (shop.git("status", "--porcelain"), shop.branches) == ("?? .env\n?? draft.txt", ["main"])
    with team.caller() as caller:
        [turn] = read_session(caller, SessionId("ada", "review"), 5).turns
    assert [type(piece).__name__ for piece in turn.pieces] == ["ReplyNoticePart"] * 5 + ["TextPart", "TurnDonePart"]


def test_mint_plans_builds_verifies_and_ships(team, shop):
    plan = json.dumps(
        [{"id": "a", "title": "Lay the base", "files": ["a.txt"]}, {"title": "Build on it", "after": ["a"]}]
    )
    team.cue(
        {
            "mint, plan": f"""case "$PROMPT" in *"no valid JSON"*) echo '{plan}';; *) echo Later.;; esac""",
            "Lay the base": "echo a > a.txt",
            "Build on it": "cp a.txt b.txt",
            "mint, verify": "[ -e b.txt ] || exit 1; [ -e c.txt ] || echo TASK_FAIL No c.",
            "Fix what": "touch c.txt",
        }
    )
    assert ask(team, "ada", "/mint Letters", workdir=shop.folder).endswith("- Lay the base\n- Build on it")
    assert shop.git("ls-files").split() == ["CHANGELOG.md", "a.txt", "b.txt", "c.txt", "test.sh"]
    assert "Say what the feature is" in shop.refused("chat", "ada", "/mint", "--here")
    assert "works on a repository" in team.refused("send", "ada", "/mint Letters")


def test_ship_ends_in_the_shipping_of_the_plan(team, shop):
    team.cue({"Do it": "touch done.txt"})
    shop.plan("- Do it\n")
    assert "still has" in shop.refused("chat", "ada", "/ship", "--here")
    shop("run")
    assert ask(team, "ada", "/ship", workdir=shop.folder) in (shop / "CHANGELOG.md").read_text()
    assert shop.json("plan")["status"] == "done"


def test_a_users_workflow_runs_in_no_repository_and_goes_on_once_a_person_has_helped(team, tmp_path):
    (file := tmp_path / ".agents/workflows/Night-Round.YML").parent.mkdir(parents=True)
    file.write_text("steps:\n- {name: a, after: b}\n- {name: b, after: [a, c], prompt: x, dose: read}\n")
    told = team.refused("chat", "ada", "/night_round", "--here", cwd=tmp_path)
    assert all(
        each in told for each in ("steps.1.prompt is missing", "'c', which is no step", "cycle", 'Did you mean "does"')
    )
    file.write_text(
        "steps:\n- {name: Two, after: one, prompt: Sum up $ARGUMENTS}\n- {name: one, agent: bo, prompt: Stumble}\n"
    )
    team.cue({"night-round, one": "exit 1", "night-round, two: the night": "pwd"})
    team.set("heartbeat.park_after", 1)
    name, failed = next_workflow(team), closing(team, send(team, "ada", "/night-round the night", workdir=tmp_path))
    team.set("heartbeat.park_after", 3)
    team("task", "done", said(team, failed.reason).split()[0])
    assert said(team, wait_for(team, "workflow.ended", workflow=name).result).strip() == str(tmp_path)
    assert (
        len([r for r in records(team, "message.replied", "message.failed") if r.event.reply_to == failed.reply_to]) == 1
    )


def test_a_subagents_result_arrives_in_the_conversation_of_a_parent_that_went_on(team, tmp_path):
    name = next_workflow(team)
    team.cue(
        {
            "Hand it on": call("delegate", prompt="Count the sheep"),
            "Count the sheep": f"until [ -e '{tmp_path}/go' ]; do sleep .05; done; echo 12 sheep",
            f"from subagent {name}": "echo I heard of the sheep.",
        }
    )
    assert json.loads(ask(team, "ada", "Hand it on", conversation="sheep")) == {"id": name}
    assert f"{name} subagent, open, 0 of 1 done: Count the sheep" in bgsub(team, "/bgsub")
    (tmp_path / "go").touch()
    result = eventually(lambda: next((r for r in records(team, "message.received") if r.event.subagent == name), None))
    answer = closing(team, result.seq)
    assert (answer.conversation, said(team, answer.text).strip()) == ("sheep", "I heard of the sheep.")
    assert bgsub(team, f"/bgsub:join {name.lower()}").strip() == "12 sheep"


def test_waiting_parents_give_up_their_slot_and_depth_and_number_are_bounded(team):
    first, second = next_workflow(team), next_workflow(team, 2)
    team.cue(
        {
            "Level 0": "; ".join(
                [call("delegate", prompt="Level 1"), call("subagent_result", id=first), call("delegate", prompt="x")]
            ),
            "Level 1": f"{call('delegate', prompt='Level 2')}; {call('subagent_result', id=second)}",
            "Level 2": call("delegate", prompt="Level 3"),
        }
    )
    team.set("heartbeat.slots", 1)
    team.set("subagents.most", 2)
    task = team("task", "add", "Level 0", "--agent", "bo").stdout.strip()
    summary = said(team, wait_for(team, "task.completed", task=task).summary)
    team.set("heartbeat.slots", 3)
    team.set("subagents.most", 8)
    assert all(each in summary for each in ("Subagents go 2 deep", "A run can have 2 subagents"))
    assert not [record for record in records(team, "message.received") if record.event.subagent in (first, second)]


def test_stopping_a_parent_stops_its_subagents_and_theirs(team, tmp_path):
    team.cue(
        {
            "Begin": f"{call('delegate', prompt='Child')}; sleep 600",
            "Child": f"{call('delegate', prompt='Grandchild')}; sleep 600",
            "Grandchild": f"touch '{tmp_path}/began'; sleep 600",
        }
    )
    seq = send(team, "ada", "Begin", conversation="family")
    eventually((tmp_path / "began").exists)
    with team.caller() as caller:
        stop_work(caller, "ada", "family")

    def ends():
        return [record.event.outcome for record in records(team, "run.finished", "workflow.ended") if record.seq > seq]

    eventually(lambda: ends() == ["stopped"] * 5)
    assert records(team, "message.received")[-1].seq == seq
