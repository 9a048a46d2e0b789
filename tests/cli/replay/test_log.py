"""`log` and `replay`, with the fleet down."""

import json
import subprocess

import pytest

from tests.support.live import send


@pytest.fixture(autouse=True)
def agents(fleetlog):
    fleetlog.instance.settings_file.write_text('timezone = "Asia/Tokyo"\n[agents.ada]\n[agents.bo]\n')


def test_the_log_is_filtered_and_followed(fleetlog):
    first, second = send(fleetlog, "ada", "one"), send(fleetlog, "bo", "two")
    assert [event["seq"] for event in fleetlog.events("--type", "message", "--stream", "agent/ada")] == [first]
    assert 'Did you mean "message.replied"?' in fleetlog.refused("log", "--type", "message.reply")
    follower = fleetlog.start("log", "--follow", "--after", first, "--format", "json", stdout=subprocess.PIPE)
    assert json.loads(follower.stdout.readline())["seq"] == second
    send(fleetlog, "ada", "three")
    event = json.loads(follower.stdout.readline())
    follower.kill()
    follower.communicate()
    assert (event["data"]["text"], event["time"][-1], event["cause"]) == ("three", "Z", None)


@pytest.mark.parametrize("run", ["r999", "r1", "x; y", "r" + "9" * 30])
def test_an_unknown_run_is_named(fleetlog, run):
    assert "There is no run" in fleetlog.refused("replay", run)
