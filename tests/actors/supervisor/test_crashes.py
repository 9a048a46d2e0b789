from collections import Counter
from itertools import count, cycle
from threading import Event, Thread

import psutil
import pytest

from fleetlog.actors.instance.process_registry import read_registry
from tests.support.live import OBEDIENT, ask, closing, fleet_processes, is_gone, kill, pid_of, records, send
from tests.support.terminal import eventually

AGENTS = ("ada", "bo", "cy")
# Each run leaves a process in a session of its own, as a careless tool would.
WORKER = """
import subprocess, sys, time
subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
time.sleep(0.2)
print("answer to", sys.stdin.read().rpartition("\\n")[2])
"""


@pytest.mark.trial
def test_killing_any_process_leaves_each_message_closed_once_and_no_orphan(fleetlog):
    for agent in AGENTS:
        fleetlog.script_agent(agent, WORKER)
    fleetlog("up", "--detach")
    accepted, enough = {}, Event()

    def flow():
        for number, agent in zip(count(), cycle(AGENTS)):
            accepted[send(fleetlog, agent, f"message {number}")] = f"answer to message {number}"
            # Else a slow machine would get a backlog without end.
            while not enough.wait(0.25) and number - len(records(fleetlog, "message.replied", "message.failed")) > 30:
                pass
            if enough.is_set():
                return

    def every_agent_answers_again():
        after = records(fleetlog)[-1].seq
        eventually(lambda: {r.event.agent for r in records(fleetlog, "message.replied") if r.seq > after} == {*AGENTS})

    def ada_is_in_a_run():
        return psutil.Process(pid_of(fleetlog, "agent/ada")).children()

    sender = Thread(target=flow)
    sender.start()
    try:
        for victim in ("agent/ada", "log", "projector", "raylet", "gcs", "head", "supervisor"):
            every_agent_answers_again()
            eventually(ada_is_in_a_run)
            before = fleet_processes(fleetlog)
            killed = kill(fleetlog, victim)
            if victim == "supervisor":
                fleetlog("up", "--detach")
            assert pid_of(fleetlog, victim) != killed
            if victim in ("raylet", "gcs", "head", "supervisor"):
                assert [process for process in before if not is_gone(process.pid)] == []
        every_agent_answers_again()
    finally:
        enough.set()
        sender.join()
    for seq in sorted(accepted)[-len(AGENTS) :]:
        closing(fleetlog, seq)

    closings = [e for e in fleetlog.events() if e["type"] in ("message.replied", "message.failed")]
    assert Counter(event["data"]["reply_to"] for event in closings) == dict.fromkeys(accepted, 1)
    runs = fleetlog.json("runs")
    for data in (event["data"] for event in closings):
        if "text" in data:
            assert data["text"] == accepted[data["reply_to"]]
        else:
            assert [run["outcome"] for run in runs if run["trigger"] == data["reply_to"]] == ["interrupted"] * 3
    assert {run["outcome"] for run in runs} == {"ok", "interrupted"}
    assert fleetlog.json("memory", "stats")["messages"] == len(accepted) + sum("text" in e["data"] for e in closings)
    fleetlog("audit", "verify")
    assert [process for process in fleet_processes(fleetlog) if "FLEETLOG_RUN" in process.environ()] == []
    fleetlog("down")
    assert fleet_processes(fleetlog) == []


def test_a_message_that_keeps_killing_its_agent_fails_and_blocks_no_other(fleetlog):
    fleetlog.script_agent("ada", OBEDIENT)
    fleetlog("up", "--detach")
    poison = send(fleetlog, "ada", "os.kill(os.getppid(), 9); time.sleep(600)")
    assert ask(fleetlog, "ada", "print('still here')") == "still here"
    assert closing(fleetlog, poison).outcome == "interrupted"
    assert sorted(run["outcome"] for run in fleetlog.json("runs")) == ["interrupted"] * 3 + ["ok"]


def test_a_killed_supervisor_takes_its_fleet_with_it(fleetlog):
    fleetlog("up", "--detach")
    kill(fleetlog, "supervisor")
    eventually(lambda: not fleet_processes(fleetlog))
    assert read_registry(fleetlog.instance) is None
    assert not fleetlog.instance.runtime.exists()
