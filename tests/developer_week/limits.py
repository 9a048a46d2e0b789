"""Wednesday and Thursday: the week's pace, runaway work, and a restart of the machine."""

import re
import shutil
import subprocess
from contextlib import suppress
from datetime import timedelta

import psutil

from tests.developer_week.desk import ADA, BO, shell
from tests.support.live import closing, fleet_processes, pid_of, records, said, send, wait_for
from tests.support.servers.model_server import Step
from tests.support.shared_login import BARE
from tests.support.terminal import eventually


def outrun_the_pace(desk):
    fleet, telegram = desk.fleet, desk.telegram
    assert "is due" in telegram.ask("/remind in 15 seconds to call the bank", BO)["text"]
    desk.models.quota.seven_day = 60
    at_the_desk = {"cwd": desk.node, "env": desk.machine.env, "stdin": subprocess.DEVNULL, "capture_output": True}
    subprocess.run(BARE["codex"], check=True, **at_the_desk)
    eventually(lambda: "60.0%" in fleet("budget", "status").stdout, 120)

    task = fleet.json("task", "add", "Tidy the changelog", "--agent", "bo", "--priority", "low")["id"]
    fleet("heartbeat", "--wait")
    assert desk.events("run.started", task=task) == []
    assert re.search(r"60\.0%.*\d\d:\d\d", fleet("why", task).stdout, re.DOTALL)
    assert fleet.json("task", "show", task)["holdup"]["until"]

    assert telegram.posted("Reminder: call the bank")["thread"] == BO
    [added] = [each for each in desk.events("task.added") if each.spec.reminder]
    [posted] = [each for each in records(fleet, "task.completed") if each.event.task == added.task]
    assert timedelta(0) <= posted.time - added.spec.due < timedelta(minutes=1)


def stop_a_rally(desk):
    fleet = desk.fleet
    for agent, other, tool in (("ada", "bo", "mcp__fleetlog__message_agent"), ("bo", "ada", "message_agent")):
        hand_on = Step("Not mine.", tool=tool, arguments={"agent": other, "message": f"Over to you, {other}."})
        desk.models.on(f"Over to you, {agent}.", hand_on, Step("It is passed on."))
    before = fleet.json("status")["seq"]
    desk.telegram.write("Over to you, ada.", ADA)
    desk.telegram.posted("which is the limit")
    eventually(lambda: len(desk.events("message.replied", before)) == 5)
    assert [each.agent for each in desk.events("run.started", before)] == ["ada", "bo", "ada", "bo", "ada"]
    [alert] = desk.events("alert.raised", before)
    rally = fleet.json("why", re.search(r"message (\d+)", said(fleet, alert.text))[1])["runs"]
    assert rally == [each.run for each in desk.events("run.started", before)]


def stop_a_paid_loop(desk):
    fleet = desk.fleet
    desk.models.provide(fleet)
    fleet("agent", "create", "cy", "--runner", "api", "--model", "medium")
    cue = desk.models.on("Try until it works.", Step("Once more.", "false", tokens=90_000))
    assert "in a loop" in fleet("chat", "cy", cue, exit=1).stderr
    assert 0 < desk.events("run.finished", agent="cy")[0].usage.billed_usd < 10


def restart_in_mid_run(desk):
    fleet = desk.fleet
    steps = shell("ada", "echo counted $((2 + 3))"), shell("ada", "sleep 600"), Step("Built.")
    seq = send(fleet, "ada", desk.models.on("Build it all.", *steps), conversation="build")

    def saved():
        return "".join(said(fleet, each.lines) for each in desk.events("run.session_saved", seq))

    eventually(lambda: "sleep 600" in saved())
    for process in (psutil.Process(pid_of(fleet, "supervisor")), *fleet_processes(fleet)):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not fleet.instance.is_running())
    shutil.rmtree(fleet.instance.runtime)

    fleet("up", "--detach", "--port", 0)
    assert (said(fleet, closing(fleet, seq).text), "counted 5" in desk.last_request) == ("Built.", True)
    cut_off = wait_for(fleet, "run.finished", run=f"r{seq}")
    assert (cut_off.outcome, cut_off.model) == ("interrupted", desk.events("run.finished", agent="ada")[-1].model)
