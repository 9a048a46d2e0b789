"""`python -m tests.support.showcase FOLDER` saves a picture of every screen, of a real fleet on a scripted model."""

import asyncio
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from threading import Event

from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.cli.chat.dashboard.screen import TerminalDashboard
from tests.support.backlog import AGENTS, with_backlog
from tests.support.browser import DESKTOP, PHONE, chromium, sign_in_link, tab, visit
from tests.support.live import closing, send, wait_for
from tests.support.screen import until_shown
from tests.support.servers.linear_server import LinearServer
from tests.support.servers.model_server import ModelServer, Step
from tests.support.terminal import Terminal

SHOP = Path(__file__).parents[2] / "cli/fleet/demo_files/shop"
ANSWER = """The discount was divided by **10** in place of 100, so 5% took off half the price.

| Basket | Discount | Before | Now |
|---|---|---|---|
| $100 | 5% | $50 | $95 |

I mended `prices.py`, and all three tests pass."""
TASKS = (
    ("Update the dependencies", "--repeat", "weekly", "--due", "2d", "--agent", "ada", "--file", "pyproject.toml"),
    (
        "Move the checkout to the new tax API",
        "--agent",
        "bo",
        "--priority",
        "high",
        "--file",
        "checkout/",
        "--file",
        "tax.py",
    ),
    ("Write the upgrade guide", "--after", "T-2", "--agent", "cy"),
    ("Add refunds to the order history", "--agent", "bo", "--file", "orders.py"),
    ("Prune stale feature flags", "--agent", "bo", "--priority", "low"),
)


def stage(fleetlog, models):
    """Returns the run to show."""
    with_backlog(fleetlog, 160, timedelta(days=14))
    (shop := fleetlog.folder / "shop").mkdir()
    for file in SHOP.iterdir():
        (shop / file.stem).write_text(file.read_text())
    (shop / ".gitignore").write_text("__pycache__\n")
    for command in (("init", "-q"), ("add", "."), (*AS_FLEETLOG, "commit", "-qm", "Start")):
        git(shop, *command)
    models.provide(fleetlog)
    for name, model in AGENTS.items():
        fleetlog("agent", "create", name, "--runner", "api", "--model", model, "--workdir", shop)
    fleetlog("up", "--detach", "--port", 0)

    tests, mend = "python3 -m unittest", {"path": "prices.py", "old": "/ 10)", "new": "/ 100)"}
    question = models.on(
        "Customers say that discounts are far too large. Find out why, and mend it.",
        Step("I will run the tests first.", shell=tests, more=(("read", {"path": "prices.py"}),), tokens=6400),
        Step(
            "The percentage is scaled wrongly.",
            tool="edit",
            arguments=mend,
            more=(("bash", {"command": tests}),),
            tokens=7100,
        ),
        Step(ANSWER, tokens=7600),
    )
    looking = "The old client is called in three places. I will begin with the totals, which the other two depend on."
    models.on(
        TASKS[1][0],
        Step("Looking for its callers.", tool="grep", arguments={"pattern": "total"}),
        Step(looking * 2, held=Event()),
    )
    for task in TASKS:
        fleetlog("task", "add", *task, "--project", shop)
    push = Step("The branch is ready.", tool="bash", arguments={"command": "git push origin docs", "outside": True})
    send(fleetlog, "cy", models.on("Publish the new docs.", push))
    wait_for(fleetlog, "approval.requested")
    return closing(fleetlog, send(fleetlog, "ada", question)).run


async def dashboard(fleetlog):
    with fleetlog.caller() as caller:
        async with (app := TerminalDashboard(caller)).run_test(size=(150, 46)) as pilot:
            await until_shown(app, "all three tests pass", "which the other")
            await pilot.pause(1)
            return app.export_screenshot(title="fleetlog dashboard")


def shoot(fleetlog, run, folder):
    drawing = asyncio.run(dashboard(fleetlog))
    places = ("chat/ada@main", "fleet", "board", "budget", "search?q=discount*", "approvals", f"run/{run}")
    with chromium() as browser:
        for name, device, scheme in (("light", DESKTOP, "light"), ("dark", DESKTOP, "dark"), ("phone", PHONE, "dark")):
            with tab(browser, sign_in_link(fleetlog), **device, color_scheme=scheme, device_scale_factor=1.5) as page:
                page.wait_for_selector(".sessions time:not(:empty)", state="attached")
                for place in places:
                    visit(page, place)
                    page.screenshot(path=folder / f"{name}-{place.partition('/')[0].partition('?')[0]}.png")
                assert page.errors == []
        page = browser.new_page(viewport={"width": 1500, "height": 960})
        page.set_content(f"<style>text {{ font-family: monospace }}</style>{drawing}")
        page.screenshot(path=folder / "dashboard.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server, Terminal(Path(scratch)) as terminal:
        shown = stage(terminal, server)
        linear = LinearServer()
        terminal("config", "set", "agents.ada.jobs", 0)
        linear.connect(terminal, "ada")
        for title, state in (
            ("Gift cards at the checkout", "Ready"),
            ("Round totals per line", "In Progress"),
            ("Retry failed payments", "In Review"),
        ):
            linear.add(title, state=state)
        wait_for(terminal, "linear.seen", task="OPS-3")
        shoot(terminal, shown, Path(sys.argv[1]))
        terminal("stop")
