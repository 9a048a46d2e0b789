"""From the small hours to noon."""

import re
from threading import Event

from fleetlog.actors.host.git import git
from fleetlog.actors.host.processes import is_alive
from tests.day.day import ADA, BO, NEWS, last_request
from tests.support.live import records, wait_for
from tests.support.servers.bot_api import MEMBER, OWNER
from tests.support.servers.model_server import Step
from tests.support.terminal import eventually

COMMIT = 'git add --all; git commit -qm "Do $FLEETLOG_TASK"'


def leave_work_for_the_night(day):
    for title in ("Rotate the logs", "Renew the certificate"):
        day.fleet("task", "add", day.on(title, Step("TASK_DONE", tokens=20_000)), "--agent", "ada")
    day.fleet("task", "add", "Paint the fence", "--agent", "cy")
    day.fleet("task", "claim", "T-3", "--agent", "cy")
    day.fleet("task", "add", "Review the week", "--agent", "cy", "--repeat", "weekly", "--due", "in 5d")
    day.fleet("up", "--detach")
    for task in ("T-1", "T-2"):
        day.telegram.posted(f"{task} is done")


def read_the_status(day):
    calls = day.model_calls
    day.settle()
    status = day.telegram.ask("/status")["text"]
    assert (day.model_calls, calls) == (2, 2)
    cost = sum(finished.usage.cost_usd for finished in day.events("run.finished"))
    assert cost > 0.01
    assert f"Last 24 h: 2 runs, ${cost:.4f} notional." in status
    assert "cy holds T-3." in status
    assert re.search(r"Last good poll of telegram\S*: \d\d:\d\d", status)
    assert re.search(r"Last good poll of linear\S*: 07:0", status)
    assert ("⚠️" in status, day.posts("Digest for")) == (False, [])


def ask_about_the_digest(day):
    digest = day.telegram.posted("Digest for")
    [item] = re.findall(r"^2\. .*", digest["text"], re.MULTILINE)
    answer = day.telegram.ask(day.on("More on the second?", Step("It went well.")), NEWS, reply_to=digest)
    assert (answer["text"], answer["thread"]) == ("It went well.", NEWS)
    assert day.events("run.started")[-1].agent == "ada"
    assert item in last_request(day.claude)
    assert day.posts("Digest for") == [digest]


def send_screenshots_and_a_log(day):
    telegram, album, runs = day.telegram, {"thread": ADA, "media_group_id": "1"}, len(day.events("run.started"))
    patching = Step("Looking.", "cat .fleetlog/*/* > cart.patch")
    caption = day.on("Why is the cart empty?", patching, Step("This mends it.\nSEND_FILE cart.patch"))
    shots = [telegram.upload(f"shot-{number}\n".encode()) for number in range(3)]
    with telegram.changed:
        sent = [telegram.write(photo=shots[:1], caption=caption, **album)]
        sent += [telegram.write(photo=[shot], **album) for shot in shots[1:]]
        sent += [telegram.write(document=telegram.upload(b"KeyError\n", file_name="shop.log"), **album)]
    [patch] = eventually(lambda: [post for post in telegram.sent if post.get("file", "?")[0] == "cart.patch"])
    assert (sorted(patch["file"][1].split()), patch["thread"]) == ([b"KeyError", b"shot-0", b"shot-1", b"shot-2"], ADA)
    answers = [post for post in telegram.sent if post["reply_to"] in [message["message_id"] for message in sent]]
    assert [(answer["text"], answer["thread"]) for answer in answers] == [("This mends it.", ADA)]
    assert len(day.events("run.started")) == runs + 1


def make_three_issues_ready(day):
    """Each run stops in the middle of an answer, and a later hour lets it go on."""
    discount = (
        day.pausing("OPS-1", "Rounding.", shell=f"echo rounded > discount.txt; {COMMIT}"),
        Step("A tool.", tool="toolsearch", arguments={"query": "select:mcp__fleetlog__request_approval"}),
        Step("Asking.", tool="request_approval", arguments={"action": "Push the rounding?"}),
        Step("Pushing.", "git push -q origin HEAD"),
        Step("LINEAR_BLOCKED Up or down at half a cent?"),
    )
    index = day.pausing("OPS-2", "Indexing.", shell="echo half > index.txt; sleep 600"), Step("Never said.")
    banner = Step("Drafting.", "echo draft > banner.txt"), day.pausing("OPS-3", "Never said.")
    for title, agent, steps in (
        ("Round the discount", "ada", discount),
        ("Index the orders", "ada", index),
        ("Draw the banner", "bo", banner),
    ):
        issue = day.linear.add(day.on(title, *steps), "Todo", agent, priority=2)
        day.issues[issue["identifier"]] = issue
    for issue in day.issues.values():
        day.linear.edit(issue, state="Ready")

    for name, issue in day.issues.items():
        eventually(lambda name=name: day.comments(name) and (day.worktree(name) / ".git").exists())
        [claim] = day.events("task.claimed", task=name)
        assert (issue["state"]["name"], day.comments(name)) == ("In Progress", [f"{claim.agent} is working on this."])
    eventually((day.worktree("OPS-3") / "banner.txt").exists)
    eventually(lambda: len(day.events("run.checked_out")) == 3)
    branches = [git(day.worktree(name), "branch", "--show-current") for name in day.issues]
    assert branches == ["fleetlog/ops-1", "fleetlog/ops-2", "fleetlog/ops-3"]
    assert day.telegram.ask(day.on("Are you there?", Step("I am.")), ADA)["text"] == "I am."
    assert {claim["task"] for claim in day.fleet.json("status")["claims"]} == {"T-3", *day.issues}


def correct_stop_and_continue(day):
    telegram = day.telegram
    slow = Step("Writing.", "echo first half > report.txt; setsid sleep 600"), Step("Never said.", held=Event())
    asked = telegram.write(day.on("Write the report.", *slow), BO)
    eventually(lambda: len(day.events("run.started", agent="bo")) == 2)
    runs = [started.run for started in day.events("run.started", agent="bo")]
    eventually(lambda: day.is_sleeping(runs[1]))
    correction, working = telegram.write("Prices are in euros.", BO), [p for run in runs for p in day.processes(run)]

    assert telegram.ask("/stop", BO)["text"] == "Stopping bo."
    assert [wait_for(day.fleet, "run.finished", run=run).outcome for run in runs] == ["stopped"] * 2
    assert list(filter(is_alive, working)) == []
    assert [telegram.answers(each)[0]["text"] for each in (asked, correction)] == ["Stopped on request."] * 2

    going_on = day.on("Carry on.", Step("Writing.", "echo second half >> report.txt"), Step("It is written."))
    assert telegram.ask(going_on, BO)["text"] == "It is written."
    assert "Prices are in euros." in last_request(day.codex)
    assert (day.fleet.root / "work/bo/report.txt").read_text() == "first half\nsecond half\n"

    # The issue that was stopped with the chat goes on from a comment.
    finishing = Step("Colouring.", f"echo blue >> banner.txt; {COMMIT}"), Step("LINEAR_SHIP")
    day.linear.comment(day.issues["OPS-3"], day.on("@bo go on, in blue.", *finishing))
    day.reach_done("OPS-3")
    assert day.github.git("show", "trunk:banner.txt") == "draft\nblue"


def approve_a_push_and_answer_a_question(day):
    telegram, issue = day.telegram, day.issues["OPS-1"]
    day.go_on["OPS-1"].set()
    request = telegram.posted("Push the rounding?")
    assert "Only an owner" in telegram.tap(request, "Approve", user=MEMBER)
    assert day.github.git("rev-parse", "--verify", "fleetlog/ops-1") is None
    assert [telegram.tap(request, "Approve") for _ in range(2)] == ["A-1 is approved.", "A-1 was approved already."]
    assert [record.by for record in records(day.fleet, "approval.answered")] == [f"telegram/{OWNER}"]

    wait_for(day.fleet, "linear.labels_changed", task="OPS-1")
    assert day.github.git("show", "fleetlog/ops-1:discount.txt") == "rounded"
    assert (issue["assignee"], "Up or down at half a cent?" in day.comments("OPS-1")[-1]) == (day.linear.kim, True)
    day.linear.comment(issue, day.on("Always down.", Step("LINEAR_SHIP")))
    day.linear.edit(issue, labels=[])
    day.reach_done("OPS-1")
    assert (len(day.events("run.started", task="OPS-1")), issue["assignee"]) == (2, day.linear.ada)
