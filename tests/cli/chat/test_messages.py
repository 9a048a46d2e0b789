import pytest


@pytest.fixture(autouse=True)
def ada(fleetlog):
    fleetlog.script_agent("ada", "print('hello')")


def test_a_message_is_kept_while_the_fleet_is_down_and_a_repeated_key_stores_nothing(fleetlog):
    first = fleetlog("send", "Ada", "-", "--key", "k1", stdin="déjà\0\u2028\n").stdout
    assert fleetlog("send", "ada", "other words", "--key", "k1").stdout == first
    [event] = fleetlog.events("--type", "message.received")
    assert (event["seq"], event["by"], event["data"]["text"]) == (int(first), "operator", "déjà\0\u2028\n")


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["adda", "hi"], None, 'Did you mean "ada"?'),
        (["../ada", "hi"], None, "There is no agent"),
        (["ada", " \n"], None, "empty"),
        (["ada", "-"], b"x" * (2**20 + 1), "1 MiB"),
        (["ada", "-"], b"\x89PNG\x81\x8d", "is not text"),
        (["ada", "hi", "--conversation", "a/b"], None, "conversation's name"),
    ],
    ids=["typo", "path", "empty", "too long", "binary", "conversation"],
)
def test_a_bad_message_is_refused_with_its_cause(fleetlog, arguments, stdin, cause):
    assert cause in fleetlog.refused("send", *arguments, stdin=stdin)
    assert fleetlog.events("--type", "message.received") == []


def test_stop_with_nothing_to_stop_appends_nothing(fleetlog):
    done = fleetlog("stop")
    assert (done.stdout, done.stderr) == ("Nothing is running or waiting.\n", "")
    assert fleetlog.events("--type", "agent.stop_requested") == []


@pytest.mark.parametrize("command", ["status", "log", "runs", "memory search x", "budget status", "send ada hi"])
def test_a_command_that_only_reads_or_appends_loads_no_ray(fleetlog, command):
    lines = fleetlog(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "msgspec" in imported
    assert "ray" not in imported
