"""The web app on a phone, where it is crowded, slow, cut off or out of date."""

import ast
import json
import re
from datetime import timedelta
from pathlib import Path
from random import Random
from threading import Event

import pytest
from PIL import Image
from playwright.sync_api import expect

from fleetlog.events import tasks
from fleetlog.events.budget import BackendParked
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import MessagePosted
from fleetlog.events.text import Text
from tests.support.live import ask, closing, records, said, send, wait_for
from tests.support.loop_fleet import LoopFleet
from tests.support.servers.model_server import Step
from tests.support.terminal import eventually
from tests.support.web.browser import (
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

pytestmark = pytest.mark.xdist_group("screens")
SOURCE = Path(__file__).parents[4]


@pytest.fixture(scope="module")
def loop_fleet(tmp_path_factory):
    """One of this file's own, since it gets crowded."""
    (started := LoopFleet()).start(tmp_path_factory.mktemp("screens"))
    yield started
    started.stop()


@pytest.fixture(scope="module")
def phone(loop_fleet, browser):
    with tab(browser, sign_in_link(loop_fleet.terminal), **PHONE) as opened:
        yield opened


@pytest.fixture
def page(phone):
    phone.errors.clear()
    yield phone
    phone.unroute_all()
    assert phone.errors == []


def append(fleet, *events):
    with fleet.caller() as caller:
        caller.log.append(AppendRequest(list(events), "operator"))


def add_task(fleet, title, *options):
    return fleet("task", "add", title, *options).stdout.strip()


def test_a_double_click_and_a_lost_answer_each_add_one_task(fleet, page):
    def lose_the_answer(route):
        if route.request.method == "GET":
            return route.continue_()
        route.fetch()
        return route.abort()

    add_task(fleet, "Make the list", "--list", "people")
    visit(page, "board")
    page.get_by_label("For whom").select_option("people")
    page.get_by_label("New task").fill("Clicked twice")
    page.get_by_role("button", name="Add").dblclick()
    expect_toast(page, "is added")
    page.route("**/app/board", lose_the_answer)
    page.get_by_label("New task").fill("Answer lost")
    press(page, "Add")
    expect_toast(page, "What you typed is kept")
    page.unroute_all()
    page.reload()
    expect(page.get_by_label("New task")).to_have_value("Answer lost")
    press(page, "Add")
    expect_toast(page, "is added")
    assert [task["title"] for task in fleet.json("task", "list")] == ["Make the list", "Clicked twice", "Answer lost"]
    forget_outage(page)


def test_for_whom_stays_when_an_agent_is_added_and_one_without_its_cli_says_so(fleet, page):
    visit(page, "board")
    page.get_by_label("For whom").select_option("bo")
    fleet("agent", "create", name := "regional-subsidiary-accountant", "--runner", "codex")
    expect(page.get_by_label("For whom")).to_contain_text(name)
    expect(page.get_by_label("For whom")).to_have_value("bo")
    page.get_by_label("For whom").select_option(name)
    assert page.get_by_label("New task").bounding_box()["width"] > 200
    assert flaws(page) == []
    visit(page, "agents")
    expect(page.get_by_label(name).locator(".pill")).to_have_text("cannot run")
    press(page.get_by_label(name), "Chat")
    expect(page.locator(".problem")).to_contain_text("codex is not on the PATH")
    press(page, "Choose another runner or model.")
    press(page, f"Remove {name}")
    expect_toast(page, "Removed")


def test_a_task_says_why_it_waits_and_is_stopped_from_the_chat_and_retried_when_parked(fleet, models, page):
    busy = add_task(fleet, models.on("Keep ada busy", Step("Busy, and more.", held=Event())), "--agent", "ada")
    wait_for(fleet, "run.started", task=busy)
    behind = add_task(fleet, "Stand in line", "--agent", "ada")
    due = add_task(fleet, "Wait for morning", "--agent", "ada", "--due", "in 2 days at 9")
    parked = add_task(fleet, "Rotate the keys", "--list", "people")
    for _ in range(3):
        fleet("task", "fail", parked, "--reason", "The vault refuses its token.", exit=None)
    visit(page, "board")
    for task, reason in ((behind, f"busy with {busy}"), (due, r"Due [\w ,]+ 09:00"), (parked, "refuses its token")):
        expect(page.locator(".task", has=page.get_by_text(task, exact=True)).last).to_contain_text(re.compile(reason))
    visit(page, "home")
    expect(page.get_by_label("Parked")).to_contain_text("The vault refuses its token.")
    press(page, f"Retry {parked}")
    expect(page.get_by_label("Parked")).to_have_count(0)

    fleet("task", "remove", behind, due, parked)
    visit(page, "chat/ada@main")
    say(page, "/stop")
    wait_for(fleet, "run.finished", agent="ada", outcome="stopped")
    fleet("task", "remove", busy)


def test_an_edit_of_what_has_changed_meanwhile_is_refused_with_what_is_true_now(fleet, page):
    task = add_task(fleet, "First title", "--list", "people")
    visit(page, f"edit/{task}")
    page.get_by_label("Title").fill("From the phone")
    fleet("task", "update", task, "--title", "From the desk")
    press(page, "Save")
    expect_toast(page, "Now its title is “From the desk”")
    expect(page.get_by_label("Title")).to_have_value("From the phone")
    assert fleet.json("task", "show", task)["title"] == "From the desk"
    press(page, "Save")
    expect(page.locator(".lead h2")).to_have_text("From the phone")


def test_a_failed_run_is_found_behind_many_later_ones(fleet, models, page):
    failed = closing(
        fleet, send(fleet, "bo", models.on("Fail tonight.", Step("Half", is_cut=True)), conversation="night")
    )
    for seq in [send(fleet, "bo", "Later.", conversation=f"later-{number}") for number in range(16)]:
        closing(fleet, seq)
    visit(page, "home")
    page.locator(".tally .bad").click()
    page.get_by_role("link", name="Fail tonight.").first.click()
    expect(page.locator("h1")).to_contain_text(f"Run r{failed.reply_to}")


def test_an_approval_shows_all_of_a_write_and_each_place_of_an_edit_and_a_second_click_approves_nothing(
    fleet, models, page, tmp_path
):
    lines = [f"line {number} of the long file" for number in range(130)]
    (tmp_path / "b").mkdir()
    (prices := tmp_path / "b/prices.txt").write_text("tea 1 EUR\nmilk\ncake 3 EUR\n")
    write = {"path": str(tmp_path / "a/long.txt"), "content": "\n".join(lines)}
    edit = {"path": str(prices), "old": "EUR", "new": "USD", "replace_all": True}
    for number, (tool, arguments) in enumerate((("write", write), ("edit", edit))):
        cue = models.on(f"Ask for number {number}.", Step("Asking.", tool=tool, arguments=arguments), Step("Over."))
        send(fleet, "ada", cue, conversation=f"asking-{number}")
        eventually(lambda wanted=number + 1: len(records(fleet, "approval.requested")) == wanted)
    visit(page, "home")
    first, second = page.locator(".approval").first, page.locator(".approval").last
    expect(first.locator("ins")).to_have_text([f"+{line}" for line in lines])
    expect(second).to_contain_text(re.compile("line 1, place 1 of 2.*line 3, place 2 of 2", re.DOTALL))
    expect(second.get_by_role("button", name="Approve")).to_be_enabled()
    page.route("**/api/approvals/*", lambda route: route.fetch(), times=1)
    press(first, "Approve")
    # The second click comes as soon as the next request has moved up. The first has had no response, so to the page
    # it is the same as an answer in Telegram.
    page.evaluate("""async () => {
      while (document.querySelectorAll(".approval").length > 1) await new Promise(requestAnimationFrame);
      document.querySelector(".approval .primary").click();
    }""")
    press(page, "Deny")
    expect(page.locator(".approval")).to_have_count(0)
    assert [record.event.approved for record in records(fleet, "approval.answered")] == [True, False]


def test_a_subagents_request_shows_in_the_chat_and_stays_there_once_answered(fleet, models, page):
    errand = models.on(
        "Errand: ship it.", Step("May I?", tool="request_approval", arguments={"action": "Ship"}), Step("Shipped.")
    )
    visit(page, "chat/ada@errand")
    say(
        page,
        models.on("Delegate it.", Step("Handing on.", tool="delegate", arguments={"prompt": errand}), Step("On it.")),
    )
    expect(page.locator(".turn .approval .diff")).to_contain_text("Ship")
    press(page, "Deny")
    expect(page.locator(".answered .pill")).to_have_text("denied")
    page.reload()
    expect(page.locator(".answered .pill")).to_have_text("denied")


def test_nothing_that_is_typed_or_picked_is_lost(fleet, page, tmp_path):
    def noise(name, side):
        Image.frombytes("RGB", (side, side), Random(name).randbytes(side * side * 3)).save(tmp_path / name)
        return tmp_path / name

    def last_message():
        return records(fleet, "message.received")[-1].event

    visit(page, "chat/bo@photos")
    message_box(page).fill("At once.")
    page.locator("input[type=file]").set_input_files(noise("photo.png", 1500))
    page.get_by_role("button", name="Send").dispatch_event("click")
    expect(page.locator(".preview img")).to_have_count(1)
    assert [file.name for file in last_message().attachments] == ["photo.jpg"]

    images = [noise(f"{number}.png", 520) for number in range(4)]
    assert all(image.stat().st_size > 810_000 for image in images)
    paste = "A line of a long paste.\n" * 5100
    page.locator("input[type=file]").set_input_files(images)
    page.context.grant_permissions(["clipboard-write"])
    page.evaluate("(text) => navigator.clipboard.writeText(text)", paste)
    message_box(page).press("Control+v")
    visit(page, "home")
    page.reload()
    visit(page, "chat/bo@photos")
    press(page, "Send")
    expect(page.locator(".preview img")).to_have_count(5)
    assert [file.body.size for file in last_message().attachments] == [image.stat().st_size for image in images]
    assert said(fleet, last_message().text).strip() == paste.strip()


def test_a_slow_sends_text_leaves_the_box_even_after_a_switch(fleet, page):
    held = []
    page.route("**/app/say/**", lambda route: held.append(route))
    visit(page, "chat/bo@slow")
    message_box(page).fill("On its way.")
    press(page, "Send")
    visit(page, "chat/bo@other")
    message_box(page).fill("Not yet.")
    visit(page, "chat/bo@slow")
    held[0].continue_()
    expect(page.locator(".bubble")).to_have_text("On its way.")
    expect(message_box(page)).to_have_value("")
    visit(page, "chat/bo@other")
    expect(message_box(page)).to_have_value("Not yet.")


@pytest.mark.parametrize("text", ["/new feature idea: gift cards", "/pause the deploy"])
def test_words_after_a_command_that_takes_none_are_refused_and_kept(fleet, page, text):
    visit(page, "chat/bo@words")
    before = len(records(fleet, "fleet.paused", "conversation.cleared", "message.received"))
    message_box(page).fill(text)
    press(page, "Send")
    expect_toast(page, "takes no words after it")
    expect(message_box(page)).to_have_value(text)
    assert len(records(fleet, "fleet.paused", "conversation.cleared", "message.received")) == before


def test_escape_closes_the_menu_first_and_then_stops_the_turn(fleet, models, page):
    visit(page, "chat/bo@escape")
    say(page, models.on("Go on for long.", Step("Begun and never ended.", held=Event())))
    expect(page.locator(".draft")).to_contain_text("Begun")
    before = len(records(fleet, "agent.stop_requested"))
    message_box(page).fill("/mo")
    expect(page.locator(".hints")).to_contain_text("/model")
    message_box(page).press("Escape")
    expect(page.locator(".hints")).to_be_empty()
    expect(page.get_by_role("button", name="Stop")).to_be_enabled()
    assert len(records(fleet, "agent.stop_requested")) == before
    message_box(page).press("Escape")
    expect(page.locator(".turn")).to_contain_text("Stopped.")
    assert len(records(fleet, "agent.stop_requested")) == before + 1


def test_a_hit_and_a_runs_conversation_open_at_that_very_place(fleet, models, page):
    def search(word):
        visit(page, f"search?q={word}")
        page.locator(".hit").click()
        expect(page.locator(".found mark")).to_have_text(word)
        expect(page.locator(".found mark")).to_be_in_viewport()

    filler = "Nothing to see in this paragraph.\n\n" * 60
    slow = Step(f"{filler}The axolotl is here.\n\n{filler}", held=(held := Event()))
    first = send(fleet, "bo", models.on("Write at length.", slow), conversation="deep")
    queued = send(fleet, "bo", models.on("Then the narwhal.", Step(f"A pangolin.\n\n{filler}")), conversation="deep")
    held.set()
    closing(fleet, queued)
    for word in ("axolotl", "narwhal", "pangolin"):
        search(word)
    visit(page, f"run/r{first}")
    press(page, "Conversation")
    expect(page.locator(".found .bubble")).to_have_text("Write at length.")
    expect(page.locator(".found")).to_be_in_viewport()


def test_conversations_and_hits_are_paged(fleet, page):
    text = Text.of("The capybara is fed.")
    append(fleet, *(MessagePosted(agent="bo", conversation=f"zoo-{each % 61}", text=text) for each in range(120)))
    visit(page, "search?q=capybara")
    expect(page.get_by_text("120 matches")).to_be_visible()
    found = set()
    for start in range(1, 120, 20):
        expect(page.locator(".pager")).to_contain_text(f"{start}–{start + 19} of 120")
        found |= set(page.locator(".hit").evaluate_all("hits => hits.map((hit) => hit.href)"))
        if start < 100:
            press(page, "Next")
    assert len(found) == 120
    press(page, "Conversations")
    expect(page.locator(".sessions")).not_to_contain_text("No message yet")
    press(page, "Older conversations")
    expect(page.locator(".sessions a", has_text="zoo-")).to_have_count(61)
    page.keyboard.press("Escape")


def test_among_500_tasks_trouble_is_first_all_are_found_and_the_way_back_keeps_the_place(fleet, page):
    first = len(records(fleet, "task.added")) + 1
    queued = len(fleet.json("task", "list")) + 499
    ids = [f"T-{number}" for number in range(first, first + 500)]
    specs = (tasks.TaskSpec(title=Text.of(f"Shelf {number}."), list="people", project="/") for number in range(500))
    append(
        fleet,
        *(tasks.TaskAdded(task=task, spec=spec) for task, spec in zip(ids, specs, strict=True)),
        tasks.TaskParked(task=ids[450], reason=Text.of("It fell."), runs=3, cost_usd=None),
    )
    page.clock.install()
    page.reload()
    visit(page, "board")
    expect(page.get_by_label("Lanes")).to_contain_text(f"Stuck 1Working 0Queued {queued}")
    expect(page.locator(".task").first).to_contain_text("Shelf 450.")
    expect(page.locator(".task").first).to_be_in_viewport()
    page.get_by_label("Find a task").fill("shelf 499")
    expect(page.locator(".task .title")).to_have_text(["Shelf 499."])

    visit(page, "board?lane=open")
    press(page, "Next")
    (card := page.locator(".task .title").nth(30)).scroll_into_view_if_needed()
    expect(page.locator(".pager")).to_contain_text(f"49–96 of {queued}")
    card.scroll_into_view_if_needed()
    title, top = card.inner_text(), page.evaluate(scrolled := "document.querySelector('.view').scrollTop")
    card.click()
    expect(page.locator(".lead h2")).to_have_text(title)
    page.go_back()
    card.select_text()
    with page.expect_response("**/app/board*"):
        page.clock.fast_forward(15_000)
    append(fleet, tasks.TaskParked(task=ids[451], reason=Text.of("It fell too."), runs=3, cost_usd=None))
    expect(page.get_by_label("Lanes")).to_contain_text("Stuck 2")
    assert (page.evaluate(scrolled), page.evaluate("getSelection().toString().trim()")) == (top, title)
    assert top > 1000


def test_issues_have_a_warning_while_linear_is_down(fleet, linear, page):
    fleet.set("agents.ada.jobs", 0)
    linear.connect(fleet, "ada")
    linear.add("Gift cards", state="Ready")
    visit(page, "board")
    expect(page.get_by_label("Ready")).to_contain_text("Gift cards")
    linear.before = lambda *_: (503, b"", {})

    def warning():
        visit(page, "board?q=gift")
        visit(page, "board")
        return page.locator(".problem").all_inner_texts()

    assert "These issues may be out of date." in eventually(warning)[0]
    fleet.set("agents.ada.linear", "{}")


def test_the_budget_says_in_plain_words_what_holds_work_and_until_when(fleet, models, page):
    fleet("budget", "record", "--backend", "claude", "--window", "five_hour", "--utilization", 60, "--resets-at", "4h")
    visit(page, "budget")
    expect(page.locator(".gate")).to_contain_text(re.compile(r"Low-priority tasks wait until [\w ,]*\d\d:\d\d"))
    assert not re.search("unset|2do:", page.locator(".view").inner_text())

    with fleet.caller() as caller:
        until = caller.now() + timedelta(hours=1)
    fleet("agent", "create", "parker", "--runner", "claude")  # only the parking of an account in use is shown
    append(fleet, BackendParked(backend="claude", outcome="quota", until=until))
    expect(page.locator(".gate")).to_contain_text(re.compile(r"All work is held until [\w ,]*\d\d:\d\d"))
    fleet("agent", "remove", "parker")

    ask(fleet, "ada", models.on("Spend a little.", Step("Spent.")), conversation="spending")
    fleet("budget", "cap", "--day", "0.001")
    visit(page, "home")
    expect(page.get_by_label("Trouble")).to_contain_text(re.compile(r"It lifts [\w ,]*00:00"))
    assert not re.search(r"fleetlog|caps\.", page.locator(".items li", has_text="Raise the cap").inner_text())
    press(page, "Raise the cap")
    page.get_by_label("Billed dollars a day").fill("$60")
    press(page, "Save the caps")
    expect(page.locator(".cap")).to_contain_text("of $60.00 today")


def commands_in_advice():
    """Each command that a sentence of the fleet's names, with T-1 for what it fills in."""
    for file in (file for folder in ("actors", "events") for file in (SOURCE / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node] if isinstance(node, ast.Constant) else []
            text = "".join(str(part.value) if isinstance(part, ast.Constant) else "T-1" for part in parts)
            yield from re.findall(r"`fleetlog ([^`\n]+)`", text)


def test_advice_that_names_a_command_which_the_web_app_has_is_a_link(page):
    here = re.compile(
        r"(task|undo|review|runs|replay|why|pause|resume|stop|budget (cap|status)|agent (create|list)|vault|approval)\b"
    )
    commands = sorted(
        {re.sub(r"^(undo|replay) T-", r"\1 r", each) for each in commands_in_advice() if here.match(each)}
    )
    script = """async (commands) => {
      const { placeOfCommand } = await import("/static/parts/commands.js");
      return commands.filter((each) => !placeOfCommand(`fleetlog ${each}`));
    }"""
    assert len(commands) > 25
    assert page.evaluate(script, commands) == ["task accept T-1 --into BRANCH"]


def test_signing_out_while_the_fleet_is_out_of_reach_drops_the_token_and_the_drafts(fleet, page):
    visit(page, "chat/bo@leaving")
    message_box(page).fill("A private draft.")
    page.route(re.compile("/(app|api)/"), lambda route: route.abort())
    press(page, "Conversations")
    press(page, "Sign out")
    expect(page.get_by_role("heading")).to_have_text("Sign in to Fleetlog")
    assert "flw_" not in json.dumps(page.evaluate("({...localStorage})"))
    page.unroute_all()
    page.goto(sign_in_link(fleet))
    visit(page, "chat/bo@leaving")
    expect(message_box(page)).to_have_value("")
    forget_outage(page)
