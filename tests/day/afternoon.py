"""The hours in which things go wrong."""

import os
import signal
import time
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from fleetlog.actors.connectors.telegram.splitting import REPEAT_MARK
from fleetlog.actors.host.processes import is_alive
from fleetlog.actors.instance.process_registry import read_registry
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from tests.day.day import CY, NEWS
from tests.day.morning import COMMIT
from tests.support.live import fleet_processes, records, wait_for
from tests.support.servers.bot_api import Refusal
from tests.support.servers.model_server import Quota, Step
from tests.support.terminal import eventually


class SpentQuota(Quota):
    """It resets a few seconds after the first request that it refuses."""

    def __init__(self):
        self.five_hour, self.seven_day_resets = 100, Quota().seven_day_resets

    @cached_property
    def five_hour_resets(self):
        return int(time.time()) + 7


def kill_the_fleet(day):
    fleet, telegram, refused = day.fleet, day.telegram, []

    def refuse_posts(method, params):
        if method == "sendMessage":
            refused.append(params["text"])
            raise Refusal(502, "Bad Gateway")

    [cut_off] = day.events("run.started", task="OPS-2")
    day.go_on["OPS-2"].set()
    eventually(lambda: day.is_sleeping(cut_off.run))
    telegram.before = refuse_posts
    asked = telegram.write(day.on("What is for lunch?", Step("Soup.")), CY)
    eventually(lambda: "Soup." in refused)
    registry, before, comments = read_registry(fleet.instance), fleet_processes(fleet), day.comments("OPS-2")
    assert set(day.processes(cut_off.run)) < set(before)
    for pid in (registry.supervisor, *registry.pids.values()):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    eventually(lambda: not fleet.instance.is_running())

    telegram.before = lambda method, params: None
    again = Step("Indexing.", f"echo whole >> index.txt; {COMMIT}")
    day.on("Index the orders", Step("Its session has this step already."), again, Step("LINEAR_SHIP"))
    fleet("up", "--detach")
    assert list(filter(is_alive, before)) == []
    day.reach_done("OPS-2")
    assert day.events("run.finished", run=cut_off.run)[0].outcome == "interrupted"
    assert (day.github.git("show", "trunk:index.txt"), day.comments("OPS-2")) == ("half\nwhole", comments)
    assert [answer["text"].removesuffix(REPEAT_MARK) for answer in telegram.answers(asked)] == ["Soup."]
    assert len(day.events("run.started", agent="cy")) == 1


def run_out_of_quota(day):
    def add(title, priority):
        with day.fleet.caller() as caller:
            return add_task(caller, TaskDraft(title=day.on(title, Step("TASK_DONE")), list="ada", priority=priority))

    spent = day.claude.quota = SpentQuota()
    high = add("Mend the checkout", "high")
    wait_for(day.fleet, "budget.parked", backend="claude", outcome="quota")
    day.claude.quota = Quota()
    low = add("Tidy the changelog", "low")

    for task in (high, low):
        day.telegram.posted(f"{task} is done")
    [notice], reset = day.posts("usage limit"), datetime.fromtimestamp(spent.five_hour_resets, day.zone)
    assert (f"{reset:%a %H:%M}" in notice["text"], notice["thread"]) == (True, NEWS)
    assert [started.runner for started in day.events("run.started", task=high)] == ["claude", "codex"]
    [waited] = [record for record in records(day.fleet, "run.started") if record.event.task == low]
    assert (waited.event.runner, waited.time >= reset) == ("claude", True)


def park_a_loop_and_pause(day):
    fleet, telegram = day.fleet, day.telegram
    day.github.conclusion = lambda commit: "failure"
    trying = Step("Trying.", f"echo $FLEETLOG_RUN > flaky.txt; {COMMIT}"), Step("LINEAR_SHIP")
    day.issues["OPS-4"] = day.linear.add(day.on("Steady the flaky test", *trying))
    notice = telegram.posted("OPS-4 is parked")
    runs = [started.run for started in day.events("run.started", task="OPS-4")]
    cost = sum(day.events("run.finished", run=run)[0].usage.cost_usd for run in runs)
    assert (len(runs), f"It has cost ${cost:.4f}" in notice["text"]) == (3, True)

    telegram.ask("/pause")
    calls = day.model_calls
    fleet("down")
    fleet("up", "--detach")
    kept = telegram.write(day.on("Is it tea time?", Step("It is.")), CY)
    assert "paused" in telegram.answers(kept)[0]["text"]
    day.settle()
    assert (fleet.json("status")["paused"], day.model_calls) == (True, calls)
    telegram.ask("/resume")
    assert telegram.answers(kept, 2)[1]["text"] == "It is."
    assert (len(day.events("run.started", task="OPS-4")), day.posts("OPS-4 is parked")) == (3, [notice])
