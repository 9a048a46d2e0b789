import pytest

from fleetlog.actors.operations.scheduling.schedule import set_paused
from fleetlog.actors.operations.tasks.board import show_task
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import update_task
from tests.support.live import said, wait_for
from tests.support.servers.radicale import PASSWORD
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("twodo")
AGENT = """
import os, sys
print(sys.stdin.read()[-2000:].replace("TASK_", ""))
print("TASK_DONE", os.environ["FLEETLOG_TASK"])
"""


def test_a_task_from_the_phone_is_edited_on_both_sides_done_by_its_agent_and_ticked_on_the_phone(fleetlog, phone):
    fleetlog.script_agent("bo", AGENT)
    fleetlog.set("caldav.poll", "200ms")
    fleetlog.set("fleet.warm_agents", 0)
    phone.make_list("Bo")
    item = phone.add("Bo", "Count the stock", "LOCATION:Cellar")
    with fleetlog.caller() as caller:
        set_paused(caller, True)
        fleetlog("up", "--detach", "--port", "0")
        wait_for(fleetlog, "twodo.taken", task="T-1")
        phone.edit(item, "DESCRIPTION:Red wine only")
        update_task(caller, "T-1", TaskDraft(title="Count the bottles"))
        eventually(lambda: show_task(caller, "T-1").notes and phone.titles("Bo") == ["Count the bottles"])
        set_paused(caller, False)
    prompt = said(fleetlog, wait_for(fleetlog, "task.completed", task="T-1", agent="bo").summary)
    assert "Count the bottles" in prompt
    assert "Red wine only" in prompt
    eventually(lambda: phone.read(item).get("STATUS") == "COMPLETED")
    assert (phone.items("Bo"), phone.read(item)["LOCATION"]) == ([item], "Cellar")
    assert [(each["name"], each["problem"]) for each in fleetlog.json("status", exit=None)["connectors"]] == [
        ("twodo", None)
    ]
    fleetlog("down")
    checks = fleetlog.json("doctor", exit=None)["checks"]
    assert [each["ok"] for each in checks if each["check"] == "caldav"] == [True]
    files = (file for file in fleetlog.instance.data.rglob("*") if file.is_file())
    assert not [file for file in files if PASSWORD.encode() in file.read_bytes()]
