import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fleetlog.actors import library
from fleetlog.actors.instance.folder import FLEET_MARK
from fleetlog.actors.library import Fleet, Refused, open_fleet
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import MessageReplied
from fleetlog.events.text import Text

PAGE = (Path(__file__).parents[2] / "docs/library.md").read_text()


@pytest.fixture(autouse=True)
def ada(fleetlog, monkeypatch):
    fleetlog.instance.settings_file.write_text("[agents.ada]\n")
    monkeypatch.chdir(fleetlog.folder)


def test_the_example_runs_as_it_stands_in_the_page(fleetlog):
    [example] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    argv = [sys.executable, "-u", "-c", f"{example}\nimport sys; assert 'ray' not in sys.modules"]
    with subprocess.Popen(argv, env=fleetlog.env, stdout=subprocess.PIPE, text=True) as program:
        try:
            seq = int(re.fullmatch(r"Sent message (\d+), and added T-1\.\n", program.stdout.readline())[1])
            assert program.stdout.readline() == "On the board: Update the dependencies\n"
            reply = MessageReplied(agent="ada", text=Text.of("Nothing."), reply_to=seq, run="r1", conversation="main")
            with fleetlog.caller() as caller:
                caller.log.append(AppendRequest([reply], "agent/ada"))
            assert (program.wait(30), program.stdout.read()) == (0, "Nothing.\n")
        finally:
            program.kill()


def test_the_page_names_all_that_is_public():
    methods = {f"Fleet.{name}" for name in vars(Fleet) if not name.startswith("_")}
    assert set(re.findall(r"^\| `([\w.]+)", PAGE, re.MULTILINE)) == {*library.__all__, *methods} - {"Fleet"}


def test_events_are_what_the_log_command_prints(fleetlog):
    with open_fleet(str(fleetlog.root)) as fleet:
        seq = fleet.send("ada", "Hello", key="greeting")
        assert fleet.send("ada", "Hello", key="greeting") == seq
        fleet.add_task("Tidy up", notes="The shed too.")
        printed = fleetlog("log", "--format", "json").stdout.splitlines()
        assert list(fleet.events()) == list(map(json.loads, printed))
        assert [event["seq"] for event in fleet.events(streams="agent/ada")] == [seq]
        [added] = fleet.events(after=seq)
    assert (added["data"]["spec"]["list"], added["data"]["spec"]["notes"]) == ("_team", "The shed too.")


def test_a_missing_instance_or_agent_is_refused(fleetlog):
    with pytest.raises(Refused, match="no Fleetlog instance"), open_fleet(fleetlog.home):
        pass
    with open_fleet(fleetlog.root) as fleet, pytest.raises(Refused, match='Did you mean "ada"'):
        fleet.send("adda", "Hello")


def test_inside_a_run_it_acts_as_that_agent(fleetlog, monkeypatch):
    monkeypatch.setenv(FLEET_MARK, fleetlog.instance.id)
    monkeypatch.setenv("FLEETLOG_AGENT", "ada")
    with open_fleet(fleetlog.root) as fleet:
        fleet.add_task("Tidy up")
        with pytest.raises(Refused, match="Only the operator"):
            next(fleet.events())
    assert fleetlog.json("log", "--type", "task.added")["by"] == "agent/ada"
