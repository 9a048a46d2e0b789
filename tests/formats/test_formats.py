"""What each format's first release stored. The files here never change, and every later release must pass.

A format that is not released yet can still grow, so its backup is made for each test run.
"""

import json
from zipfile import ZipFile

import pytest

from fleetlog.actors.operations.replay.why import why
from fleetlog.actors.operations.runs.receipts import receipt, receipt_as_dict
from fleetlog.events.log.database import FORMAT
from tests.formats import fixtures
from tests.support.terminal import Terminal


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def backup(request, tmp_path_factory):
    folder = fixtures.FOLDER
    if request.param not in fixtures.RELEASED:
        fixtures.make(folder := tmp_path_factory.mktemp("unreleased"))
    return folder / f"{request.param}.zip"


@pytest.mark.parametrize("way", ["restored", "opened"])
def test_an_earlier_log_opens_verifies_and_replays(tmp_path, backup, way):
    expected = json.loads(backup.with_suffix(".json").read_text())
    with Terminal(tmp_path) as fleetlog:
        if way == "restored":
            fleetlog("restore", backup, "--dir", fleetlog.root)
        else:
            with ZipFile(backup) as archive:
                archive.extractall(fleetlog.root)
        assert fleetlog.json("audit", "verify", "--head", expected["head"])["erased_texts"] == 1
        assert {task["id"]: task["status"] for task in fleetlog.json("task", "list", "--status", "all")} == expected[
            "tasks"
        ]
        assert [fact["content"] for fact in fleetlog.json("vault", "list")] == expected["facts"]
        assert fleetlog.json("memory", "stats")["messages"] == expected["messages"]
        assert {run["id"] for run in fleetlog.json("runs")} == set(expected["runs"])
        with fleetlog.caller() as caller:
            for run, then in expected["runs"].items():
                found = receipt_as_dict(caller.log, receipt(caller, run))
                assert [found["outcome"], found["reply"], found["cost_usd"], len(found["prompt"]["user"])] == then
                assert run in why(caller, run).runs
