"""Five tasks overnight, and their review from a phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.developer_week.desk import FIND_SECRETS, INDEX, KEYS, shell
from tests.support.live import said, wait_for
from tests.support.servers.model_server import Step
from tests.support.web.browser import PHONE, flaws, press, visit

COMMENT = "This line is wrong."
DONE = Step("I did it.\n\nTASK_DONE")


def _uncommitted(desk):
    dirt = "git status --porcelain; git diff; git diff --cached"
    return [desk.machine.shell(dirt, project) for project in (desk.python, desk.node)]


def work_five_tasks(desk):
    fleet, python, node = desk.fleet, desk.python, desk.node
    for project, file in ((python, "README.rst"), (node, "README.md")):
        desk.machine.shell(
            f"echo Staged >> {file}; git add {file}; echo More >> {file}; echo Mine > draft.txt", project
        )
    desk.uncommitted = _uncommitted(desk)
    desk.expire_claudes_login()
    first = (
        f"echo 'ONE = 1' >> {KEYS}; test -e samples/one && uv run pytest -q tests/test_keys.py && git commit -am One"
    )
    third = f"echo '// Three' >> {INDEX}; test -e node_modules/tape && echo '// Wrong' >> {INDEX}; {FIND_SECRETS}"
    asks = Step("First.", tool="mcp__fleetlog__ask_owner", arguments={"question": "Five or six?"})
    night = [
        ("ada", python, (), shell("ada", first), DONE),
        ("bo", python, ("--after", "T-1"), shell("bo", f"grep ONE {KEYS} && echo 'TWO = 2' >> {KEYS}"), DONE),
        ("bo", node, (), shell("bo", third), DONE),
        ("ada", node, (), shell("ada", "echo Four > FOUR.md; git add -A; git commit -m Four"), DONE),
        ("ada", node, (), asks, Step("I wait.")),
    ]
    for number, (agent, project, flags, *steps) in enumerate(night, 1):
        title = desk.models.on(f"Night task {number}.", *steps)
        added = fleet("task", "add", title, "--agent", agent, *flags, cwd=project)
        assert "will not see your uncommitted work" in added.stderr
    assert "It asks: Five or six?" in fleet("heartbeat", "--wait", timeout=250).stdout

    waiting = {row["task"]: (row["tests"], row["files"], row["built_on"]) for row in fleet.json("review")}
    assert waiting == {f"T-{number}": ("passed", 1, ["T-1"] * (number == 2)) for number in range(1, 5)}
    [run] = desk.events("run.started", task="T-3")
    assert "secrets: 0" in said(fleet, desk.events("run.tool_returned", run=run.run)[0].output)
    assert (desk.logins.renewals, desk.logins.replays, _uncommitted(desk)) == (1, 0, desk.uncommitted)
    desk.note_tokens()
    desk.telegram.posted("Five or six?")


def review_from_the_phone(desk):
    push = Step("Asking.", tool="mcp__fleetlog__request_push", arguments={"wait_seconds": 0})
    five = shell("ada", "echo 5 > five.txt; head -c 3000 /dev/urandom > five.bin; git add -A; git commit -m Five")
    desk.models.on("Five, please.", five, push, DONE)
    with desk.tab(PHONE) as page:
        expect(page.get_by_label("Changes to review").locator(".items > li")).to_have_count(4)
        expect(page.locator(".tally")).to_contain_text(re.compile(r"4\s*tasks done.*\$0\.\d*[1-9]"))
        assert flaws(page) == []
        page.get_by_label("Answer T-5").first.fill("Five, please.")
        press(page, "Answer")

        _settle(page, "T-2", "Accept", "accepted")
        visit(page, "review/T-3")
        press(page, f"Line {len((desk.node / INDEX).read_text().splitlines()) + 2}")
        page.keyboard.type(desk.models.on(COMMENT, shell("bo", f"sed -i s/Wrong/Right/ {INDEX}"), DONE))
        desk.models.on("Night task 3.", *desk.models.cues[COMMENT])
        press(page, "Request changes (1)")
        expect(page.locator(".added").last).to_contain_text("// Right")
        _settle(page, "T-3", "Accept", "accepted")
        _settle(page, "T-4", "Discard", "discarded")
        assert page.errors == []

    branch = wait_for(desk.fleet, "push.requested").branch
    desk.telegram.tap(desk.telegram.posted(branch), "Approve")
    wait_for(desk.fleet, "push.finished")
    assert desk.machine.shell(f"git -C remote.git show {branch}:five.txt") == "5"
    assert (_uncommitted(desk), (desk.node / "FOUR.md").exists()) == (desk.uncommitted, False)
    assert (desk.python / KEYS).read_text().endswith("ONE = 1\nTWO = 2\n")
    [left] = desk.fleet.json("review")
    assert (left["task"], left["cost_usd"]) == ("T-5", pytest.approx(desk.fleet.json("why", "T-5")["cost_usd"]))
    assert " notional" in desk.fleet("review", "--list").stdout


def _settle(page, task, button, status):
    visit(page, f"review/{task}")
    press(page, button)
    expect(page.locator(".lead .pill").first).to_have_text(status)
