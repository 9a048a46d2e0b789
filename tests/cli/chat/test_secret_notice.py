"""Which values of .env are masked, and what the sender is told."""

import pytest

from fleetlog.actors.instance.seed import add_secret
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.runs.composing import SendOptions

KEY = "sk-ant-api03-" + "q7Zp2LxV9mKd4RtB" * 4


@pytest.fixture
def fleetlog(fleetlog):
    fleetlog.command_agent("ada", "cat")
    lines = ["APP_ENV=production", "AUTH_ENABLED=true", "MAX_TOKENS=4096", "KEYBOARD=us", "PASSWORD=postgres"]
    lines += ["DB_PASSWORD=hunter2", "CUSTOMER=acme", "BUILD=q7Zp2LxV9mKd4RtB8nWc3YhF", "OURS=open-sesame"]
    with fleetlog.instance.env_file.open("a") as env:
        env.write("\n".join(lines))
    return fleetlog


def stored(fleetlog, title):
    added = fleetlog("task", "add", title)
    return fleetlog.json("task", "show", added.stdout.strip())["title"], added.stderr


def test_plain_values_stay_in_a_task(fleetlog):
    title = "Deploy to production for us: postgres, 4096 rows, true to the plan"
    assert stored(fleetlog, title) == (title, "")


@pytest.mark.parametrize("secret", ["hunter2", KEY, "ghp_" + "a1B2" * 9], ids=["password", "Anthropic", "GitHub"])
def test_a_secret_is_never_stored_and_its_sender_is_told_how_to_grant_it(fleetlog, secret):
    for command in (["send", "ada"], ["task", "add", "--agent", "ada"]):
        told = fleetlog(*command, f"Log in with {secret}.").stderr
        assert "fleetlog config set agents.ada.env.NAME '${NAME}'" in told
    assert [hit["text"] for hit in fleetlog.json("memory", "search", "log in")] == ["Log in with [secret]."]
    assert not any(secret.encode() in file.read_bytes() for file in fleetlog.instance.data.glob("*.*"))


def test_the_operator_has_the_last_word(fleetlog):
    title = "acme q7Zp2LxV9mKd4RtB8nWc3YhF open-sesame"
    assert stored(fleetlog, title)[0] == "acme [secret] open-sesame"
    fleetlog.set("secrets.mask", '["CUSTOMER"]')
    fleetlog.set("secrets.plain", '["BUILD"]')
    fleetlog.set("agents.ada.env.SERVICE_TOKEN", "${OURS}")
    assert stored(fleetlog, title)[0] == "[secret] q7Zp2LxV9mKd4RtB8nWc3YhF [secret]"


def test_a_secret_that_is_added_while_a_command_waits_is_masked(fleetlog):
    fleetlog.command_agent("cy", "true")
    with fleetlog.caller() as caller:
        add_secret(fleetlog.instance, "NEW_API_TOKEN", "zq81Lmv03PkdT77aa")
        send_message(caller, SendOptions(agent="cy"), "The key is zq81Lmv03PkdT77aa.")
    assert "The key is [secret]." in fleetlog("log", "--format", "json").stdout
