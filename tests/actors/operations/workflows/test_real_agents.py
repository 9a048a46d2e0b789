import re
import subprocess
from contextlib import suppress
from itertools import combinations

import psutil
import pytest

from fleetlog.actors.operations.workflows.progress import latest_plan
from tests.support.live import fleet_processes, kill, records
from tests.support.repository import Repository
from tests.support.servers.model_server import Step
from tests.support.terminal import FLEETLOG, eventually

RUNNERS = ("claude", "codex", "opencode")
TESTS = """
import importlib, pathlib, unittest

class Functions(unittest.TestCase):
    def test_each_gives_its_number(self):
        for file in pathlib.Path(__file__).parent.glob("part*.py"):
            for name, function in vars(importlib.import_module(file.stem)).items():
                self.assertTrue(name.startswith("__") or name == f"give{function()}")
"""


def build(request):
    if not (found := re.findall(r"Your task, [^#]*?Write give(\d+) in `(part\d.py)`", request)):
        return [Step("Hello.")]
    number, file = found[-1]
    write = f"grep -qs 'give{number}(' {file} || echo 'def give{number}(): return {number}' >> {file}"
    return [Step("Writing.", f"{write}; git add {file}; git commit -qm 'Give {number}'"), Step("TASK_DONE")]


@pytest.mark.trial
def test_three_real_clis_build_fifteen_tasks_through_a_kill_of_the_whole_fleet(fleetlog, models, tmp_path, bwrap):
    fleetlog.sandboxes, models.script = True, build
    fleetlog.set("http.port", 0)
    for runner in RUNNERS:
        models.create_agent(fleetlog, f"on-{runner}", runner)
    shop = Repository(fleetlog, tmp_path / "shop")
    shop.git("rm", "-q", "test.sh")
    shop.commit({"test_parts.py": TESTS})
    # The last five have two files each, and no order is put on them, so that only the locks keep them apart.
    tasks = shop.plan("".join(f"- Write give{n} in `part{n % 5}.py`\n" for n in range(15)))
    for number, task in enumerate(tasks[10:]):
        shop(
            "task",
            "update",
            task,
            "--after",
            "",
            "--file",
            f"part{number}.py",
            "--file",
            f"part{(number + 1) % 5}.py",
        )

    with subprocess.Popen([FLEETLOG, "run"], env=fleetlog.env, cwd=shop.folder, stderr=subprocess.DEVNULL) as first:
        eventually(lambda: len(records(fleetlog, "task.completed")) >= 7 or first.poll(), 240)
        first.kill()
    kill(fleetlog, "supervisor")
    while found := fleet_processes(fleetlog):
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    killed = records(fleetlog)[-1].seq
    finished = {record.event.task for record in records(fleetlog, "task.completed", "work.handed_in")}
    assert 7 <= len(finished) < 15
    asked = len(models.requests)

    assert shop("run", timeout=280).stdout.startswith("W-1: 15 of 15 tasks done")
    assert set(re.findall(r"Your task, (T-\d+)", str(models.requests[asked:]))) == set(tasks) - finished
    assert sorted(record.event.task for record in records(fleetlog, "task.completed")) == sorted(tasks)
    assert {record.event.agent for record in records(fleetlog, "task.completed")} == {f"on-{each}" for each in RUNNERS}
    assert any(
        record.event.outcome == "interrupted" and record.seq > killed for record in records(fleetlog, "run.finished")
    )

    ends = {record.event.run: record.seq for record in records(fleetlog, "run.finished")}
    with fleetlog.caller() as caller:
        members = latest_plan(caller, str(shop.folder)).members
    runs = [(r.seq, ends[r.event.run], set(members[r.event.task].spec.files)) for r in records(fleetlog, "run.started")]
    overlaps = [one[2] & other[2] for one, other in combinations(runs, 2) if other[0] < one[1]]
    assert (bool(overlaps), any(overlaps)) == (True, False)

    assert all(member.merged.tested for member in members.values() if member.merged)
    assert sum(file.read_text().count("def give") for file in shop.folder.glob("part*.py")) == 15
    subprocess.run(["python3", "-B", "-m", "unittest", "-q"], cwd=shop.folder, check=True)
    assert (shop.git("status", "--porcelain"), shop.branches, fleetlog.instance.is_running()) == ("", ["main"], False)
