"""Every action of the web app, on a desktop and on a phone, through a restart of the fleet and a reload."""

import json
import re
import socket
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from threading import Event

import pytest
from playwright.sync_api import expect

from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.actors.operations.fleet.agents import create_agent
from tests.support.live import ask, records, said, send, wait_for
from tests.support.programs import SANDBOX
from tests.support.servers.model_server import KEY, MODELS, ModelServer, Step
from tests.support.terminal import Terminal
from tests.support.web.browser import (
    DESKTOP,
    ICON,
    PHONE,
    expect_toast,
    flaws,
    forget_outage,
    message_box,
    press,
    say,
    sign_in_link,
    tab,
    visit,
)

pytestmark = pytest.mark.xdist_group("journeys")
SIZES = {"desktop": DESKTOP, "phone": PHONE}


def lasting_port():
    """A free port below those that the kernel hands out, so that nothing takes it while the fleet is down."""
    for port in range(24200, 25000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


@pytest.fixture(scope="module")
def models():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, models):
    """A fleet with a key, a project for each size, and no agent. Its port outlasts a restart, as the default does."""
    with Terminal(tmp_path_factory.mktemp("journeys")) as fleetlog:
        fleetlog.init()
        models.provide(fleetlog)
        with fleetlog.instance.env_file.open("a") as env:
            env.write(f"ANTHROPIC_API_KEY={KEY}\n")
        fleetlog.set("http.port", lasting_port())
        for size in SIZES:
            (shop := fleetlog.folder / f"{size}-shop").mkdir()
            (shop / "prices.py").write_text("def discount(percent):\n    return percent / 10\n")
            for command in (("init", "-q", "-b", "main"), ("add", "."), (*AS_FLEETLOG, "commit", "-qm", "Start")):
                git(shop, *command)
            fleetlog("project", "set", cwd=shop)
        fleetlog("up", "--detach")
        yield fleetlog


@pytest.fixture(scope="module")
def team(fleet):
    """An agent for each size, named after it."""
    with fleet.caller() as caller:
        for size in SIZES:
            create_agent(caller, size, {"runner": "api", "model": MODELS[0], "sandbox": SANDBOX})


@pytest.fixture(scope="module")
def pages(fleet, browser):
    with ExitStack() as stack:
        yield {size: stack.enter_context(tab(browser, sign_in_link(fleet), **SIZES[size])) for size in SIZES}


@pytest.fixture
def travel(fleet, pages):
    """Run a generator on each page. At its `yield`, the fleet is restarted and the page is reloaded."""

    def run(journey):
        halves = [journey(page, size) for size, page in pages.items()]
        for half in halves:
            next(half)
        fleet("down")
        for page in pages.values():
            expect(page.locator(".banner")).to_contain_text("cannot be reached")
        fleet("up", "--detach")
        for page in pages.values():
            page.reload()
            page.wait_for_selector("[data-loaded]")
            forget_outage(page)
        for half in halves:
            assert next(half, "over") == "over"
        assert [page.errors for page in pages.values()] == [[], []]

    return run


def fill(page, fields):
    for label, value in fields.items():
        field = page.get_by_label(re.compile(f"^{re.escape(label)}")).first
        if field.evaluate("field => field.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)


def added_task(page):
    press(page, "Add the task")
    page.wait_for_selector("[data-loaded=task]")
    return page.url.rpartition("/")[2]


def test_from_no_agent_to_a_first_answer_and_on_to_settings_notes_and_removal(fleet, models, pages, travel):
    for page in pages.values():
        expect(page.get_by_role("heading", level=2)).to_have_text("Add your first agent")
        assert flaws(page) == []

    def journey(page, size):
        name = f"first-{size}"
        soul = fleet.root / f"vault/Agents/{name}/soul.md"
        fill(page, {"Name": name})
        press(page, "Add the agent")
        expect_toast(page, f"Added {name}.")
        say(page, "Are you there?")
        expect(page.locator(".prose")).to_have_text("Hello.")

        press(page, "Agents")
        press(page.get_by_label(name), "Settings")
        press(page, "Add a fallback")
        fill(page, {"Model": MODELS[1], "Fallback 1: model": MODELS[3], "Works in": f"{size}-shop"})
        fill(page, {"Dollars a run": "2.50"})
        assert flaws(page) == []
        press(page, "Save")
        expect_toast(page, f"{name} is saved.")
        press(page, "Persona")
        before = soul.read_text()
        page.get_by_role("textbox").fill("You speak like a sailor.")
        yield
        expect(page.get_by_role("textbox")).to_have_value("You speak like a sailor.")
        press(page, "Save")
        expect_toast(page, "is saved.")
        ask(fleet, name, "Who are you?")
        assert models.requests[-1]["model"] == MODELS[1].partition(":")[2]
        assert "like a sailor" in json.dumps(models.requests[-1])
        with fleet.caller() as caller:
            settings = caller.settings.agents[name]
        assert (settings.fallback[0].model, settings.caps.run_usd) == (MODELS[3], 2.5)
        assert settings.workdir == str(fleet.folder / f"{size}-shop")
        assert flaws(page) == []
        press(page.locator(".change", has_text="+You speak like a sailor."), "Revert")
        expect(page.get_by_role("textbox")).to_have_value(before)
        assert soul.read_text() == before

        visit(page, f"agent/{name}")
        press(page, "Memory")
        page.get_by_role("textbox").fill("The shop opens at nine.")
        press(page, "Save")
        expect_toast(page, "memory.md is saved.")
        assert soul.with_name("memory.md").read_text().strip() == "The shop opens at nine."
        visit(page, "notes")
        fill(page, {"Name of a new note": f"Plans of the {size}"})
        press(page, "Create")
        page.locator(".editor").fill("Sell more.")
        press(page, "Save")
        expect_toast(page, f"Plans of the {size}.md is saved.")
        assert (fleet.root / f"vault/Plans of the {size}.md").read_text().strip() == "Sell more."

        visit(page, f"agent/{name}")
        press(page, f"Remove {name}")
        expect_toast(page, f"Removed {name}.")
        expect(page.get_by_label(name)).to_have_count(0)

    travel(journey)


def test_a_task_is_added_edited_told_stopped_retried_answered_and_found_when_done(fleet, models, team, travel):
    def journey(page, size):
        title = f"Count the stock for the {size}"
        visit(page, "board")
        page.get_by_role("link", name="New task").click()
        page.get_by_text("More", exact=True).click()
        fill(page, {"Title": "Count", "Notes": "Both shelves.", "Due": "in 3 days at 9", "Repeat": "weekly"})
        fill(page, {"Priority": "low", "Tags": "stock, shop", "Most dollars": "3", "Most tokens": "900000"})
        fill(page, {"Model": MODELS[0], "Announce its end": "never", "Files that it locks": f"{size}.csv"})
        assert flaws(page) == []
        task = added_task(page)
        shown = fleet.json("task", "show", task)
        assert {key: shown[key] for key in ("priority", "tags", "max_usd", "max_tokens", "notify_on", "files")} == {
            "priority": "low",
            "tags": ["stock", "shop"],
            "max_usd": 3,
            "max_tokens": 900_000,
            "notify_on": "never",
            "files": [f"{size}.csv"],
        }
        expect(page.locator(".lead")).to_contain_text(re.compile(r"Due \w+,? \d+ \w+ 09:00"))
        expect_toast(page, f"{task} is added.")
        fill(page, {"For whom": size})
        press(page, "Reassign")
        expect_toast(page, f"{task} is saved.")
        fill(page, {f"Tell {task}": "Mind the top shelf."})
        press(page, "Tell")
        expect(page.locator(".remark")).to_contain_text("Not heard yet")
        assert flaws(page) == []
        press(page, "Edit")
        fill(page, {"Title": models.on(title, Step("Counting, and counting on.", held=Event())), "Repeat": ""})
        yield
        press(page, "Save")
        expect_toast(page, f"{task} is saved.")
        press(page, "Run now")
        expect(page.locator(".lead")).to_contain_text("working")
        press(page, "Unstar")
        press(page, "Star")
        expect(page.get_by_role("button", name="Unstar")).to_be_visible()
        visit(page, "home")
        expect(page.get_by_label("Working")).to_contain_text(re.compile(f"{title}.*Counting,"))
        assert "Mind the top shelf." in json.dumps(models.requests[-1])
        press(page, f"Stop {task}")
        expect_toast(page, f"Retry on {task} goes on sooner")
        wait_for(fleet, "run.finished", agent=size, outcome="stopped")

        models.on(title, Step("First.", tool="ask_owner", arguments={"question": "In boxes?"}), Step("I wait."))
        models.on(f"In boxes, {size}.", Step(f"There are **12** boxes.\nTASK_DONE {task}"))
        visit(page, f"task/{task}")
        press(page, f"Retry {task}")
        visit(page, "home")
        fill(page, {f"Answer {task}": f"In boxes, {size}."})
        assert flaws(page) == []
        press(page, "Answer")
        expect(page.get_by_label("Done")).to_contain_text(title)
        visit(page, "board")
        press(page.get_by_label("Done"), title)
        expect(page.locator(".prose strong")).to_have_text("12")
        expect(page.locator("tbody .pill")).to_have_text(["ok", "ok", "stopped"])
        expect(page.locator(".view")).to_contain_text(re.compile("Both shelves.*operator added"))

        visit(page, "board")
        press(page, "Home")
        press(page, "Pause the fleet")
        press(page, "Tasks")
        fill(page, {"New task": "Sweep the floor"})
        press(page, "Add")
        press(page.get_by_label("Queued"), "Sweep the floor")
        press(page, "Remove")
        expect_toast(page, "is removed.")
        press(page, "Resume")
        expect(page.locator(".banner")).to_be_empty()
        assert "Sweep the floor" not in fleet("task", "list").stdout

    travel(journey)


def test_a_change_is_commented_on_revised_accepted_and_undone_and_another_is_discarded(fleet, models, team, travel):
    def propose(page, size, title, *calls):
        """Add a task whose run makes these calls, and open its review."""
        steps = [Step("Editing.", tool=tool, arguments=arguments) for tool, arguments in calls]
        task = f"T-{len(records(fleet, 'task.added')) + 1}"
        models.on(title, *steps, Step(f"It is edited.\nTASK_DONE {task}"))
        visit(page, "edit")
        fill(page, {"Title": title, "For whom": size, "Project": f"{size}-shop"})
        assert added_task(page) == task
        visit(page, "home")
        press(page, f"Review {task}")
        return task

    def journey(page, size):
        prices = fleet.folder / f"{size}-shop/prices.py"
        first, title = prices.read_text(), f"Mend the {size}'s discount"
        mend = ("edit", {"path": "prices.py", "old": "/ 10", "new": "/ 1000"})
        task = propose(page, size, title, mend, ("write", {"path": "a.md", "content": "<b>\n"}))
        expect(page.locator(".file summary code")).to_have_text(["a.md", "prices.py"])
        expect(page.locator(".added .token-number")).to_have_text("1000")
        press(page.locator(".file").last, "Line 2")
        page.keyboard.type("A percent is a hundredth.")
        first_line = page.locator(".file").first.get_by_role("button", name="Line 1")
        # No key that follows the click can come before the comment has the focus.
        focused = "async (button) => { await button.click(); return document.activeElement.ariaLabel; }"
        assert first_line.evaluate(focused) == "Comment on a.md, line 1"
        page.keyboard.type("Say why.")
        assert flaws(page) == []
        yield
        expect(page.get_by_label("Comment on prices.py, line 2")).to_have_value("A percent is a hundredth.")
        again = Step("Again.", tool="edit", arguments={"path": "prices.py", "old": "1000", "new": "100"})
        for cue in (title, "Once more.", "A percent is a hundredth."):
            models.on(cue, again, Step(f"TASK_DONE {task}"))
        fill(page, {"What should be different": "Once more."})
        press(page, "Request changes (2)")
        expect(page.locator(".added .token-number")).to_have_text("100")
        [revision] = fleet.json("task", "show", task)["change"]["comments"]
        assert re.search(r"a\.md.*1.*Say why\..*prices\.py.*2.*A percent is a hundredth\.", revision, re.DOTALL)

        press(page, "Accept")
        expect(page.locator(".lead")).to_contain_text("accepted")
        assert prices.read_text() == first.replace("10", "100")
        page.get_by_role("link", name=re.compile("^Undo r")).first.click()
        expect(page.locator(".diff ins")).to_contain_text("/ 1000")
        assert flaws(page) == []
        press(page, "Undo it")
        expect_toast(page, "brings that back")
        assert prices.read_text() == first.replace("10", "1000")

        propose(page, size, f"Add a poem for the {size}", ("write", {"path": "poem.txt", "content": "Roses.\n"}))
        press(page, "Discard")
        expect(page.locator(".lead")).to_contain_text("discarded")
        assert not prices.with_name("poem.txt").exists()
        visit(page, "home")
        done = page.get_by_label("Done").locator("li")
        expect(done.filter(has_text=f"Add a poem for the {size}")).to_contain_text("discarded")
        expect(done.filter(has_text=title)).not_to_contain_text("discarded")

    travel(journey)


def test_a_chat_keeps_its_draft_and_its_history_and_the_past_can_be_read(fleet, models, team, travel):
    def journey(page, size):
        with fleet.caller() as caller:
            before = caller.now().astimezone(UTC)
        task = fleet("task", "add", f"Paint the {size}", "--list", "people").stdout.strip()
        cap = {"desktop": "70", "phone": "80"}[size]
        visit(page, f"chat/{size}@main")
        page.locator("input[type=file]").set_input_files(ICON)
        write = Step("Noting.", tool="write", arguments={"path": "logo.txt", "content": "A blue square.\n"})
        outside = Step("Asking.", tool="request_approval", arguments={"action": f"Print the {size}'s logo"})
        message_box(page).fill(models.on(f"Describe it, {size}.", write, outside, Step(f"It is a {size}wombat.")))
        yield
        expect(page.locator(".composer .chip img")).to_be_visible()
        press(page, "Send")
        expect(page.locator(".turn .preview img")).to_have_js_property("naturalWidth", 192)
        expect(page.locator(".tool ins")).to_have_text("+A blue square.")
        expect(page.locator(".approval")).to_contain_text(f"Print the {size}'s logo")
        assert flaws(page) == []
        press(page, "Approve")
        expect(page.locator(".answered")).to_contain_text("approved")
        expect(page.locator(".prose").last).to_have_text(f"It is a {size}wombat.")

        press(page, "History")
        send(fleet, size, "Any news?", conversation="news")
        expect(page.locator(".has-news", has_text=re.compile(f"{size} news"))).to_have_count(1)
        fill(page, {"Agent": size, "Outcome": "ok"})
        expect(page.locator(".items li").first).to_contain_text("Any news?")
        assert flaws(page) == []
        fill(page, {"Outcome": "capped"})
        expect(page.get_by_text("No run matches")).to_be_visible()
        press(page, "Search")
        page.get_by_role("searchbox").fill(f"{size}wombat")
        expect(page.get_by_text("1 match")).to_be_visible()
        fill(page, {"To": "2020-01-01"})
        expect(page.get_by_text("Nothing matches")).to_be_visible()
        expect(page.get_by_text("Tick Private")).to_be_visible()
        fill(page, {"To": f"{datetime.now(UTC).year + 1}-01-01"})
        page.locator(".hit").click()
        expect(page.locator(".found mark")).to_be_in_viewport()

        visit(page, "budget")
        fill(page, {"Billed dollars a day": cap})
        press(page, "Save the caps")
        expect(page.locator(".cap")).to_contain_text(f"of ${cap}.00 today")
        assert flaws(page) == []
        visit(page, f"board?at={before:%Y-%m-%dT%H:%M:%S.%fZ}")
        expect(page.locator(".task", has_text=f"Paint the {size}")).to_have_count(0)
        assert flaws(page) == []
        press(page.get_by_label("The past"), "Budget")
        expect(page.locator(".cap")).to_contain_text("of $50.00 today")
        page.get_by_role("slider").press("End")
        expect(page.locator(".cap")).to_contain_text(f"of ${cap}.00 today")
        visit(page, f"task/{task}")
        press(page, "Mark done")
        assert said(fleet, wait_for(fleet, "task.completed", task=task).title) == f"Paint the {size}"

    travel(journey)
