from datetime import UTC

import pytest

from fleetlog.actors.agent.run_plan import WORDING
from fleetlog.events.messages import MessageReceived
from fleetlog.events.rules.chat.inbox import HistoryMessage, Turn
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.runs.prompt import message_request, system_prompt
from fleetlog.events.rules.runs.recap import recap, recent_history
from fleetlog.events.settings import HistorySettings
from fleetlog.events.text import Text
from tests.support.given import HOUR, MINUTE, NOON


def joined(parts):
    return b"".join(part.body for part in parts).decode()


def files(*paths):
    return PromptFilesState({path: Text.of(f"<{path}>") for path in paths})


def turn(text="the question", **more):
    return Turn(1, NOON, "operator", MessageReceived(agent="ada", text=Text.of(text), conversation="main"), **more)


def lines(count, age, text="line"):
    return [HistoryMessage(NOON - age, "operator", Text.of(f"{text} {number}")) for number in range(count)]


def test_the_five_layers_stand_in_order_and_each_prefers_the_vault():
    wanted = [
        "CLAUDE.md",
        "vault/Agents/_team/CLAUDE.md",
        "vault/Agents/_team/memory.md",
        "vault/Agents/ada/soul.md",
        "vault/Agents/ada/memory.md",
    ]
    others = ["agents/shared/CLAUDE.md", "CLAUDE.local.md", "agents/ada/soul.md", "vault/Agents/bo/soul.md"]
    prompt = joined(system_prompt(WORDING, "ada", files(*others, *reversed(wanted))))
    assert prompt.split("\n\n")[1:-1] == [f"<{path}>" for path in wanted]


def test_a_layer_falls_back_to_its_older_place():
    wanted = ["CLAUDE.local.md", "agents/shared/memory.md", "agents/ada/soul.md", "agents/ada/memory.md"]
    assert joined(system_prompt(WORDING, "ada", files(*wanted))).split("\n\n")[1:-1] == [f"<{p}>" for p in wanted]


@pytest.mark.parametrize(("old", "new", "kept"), [(10, 0, 3), (10, 2, 3), (10, 7, 7), (0, 50, 20), (1, 0, 1)])
def test_history_is_the_last_four_hours_but_at_most_twenty_and_at_least_three(old, new, kept):
    history = lines(old, 4 * HOUR + MINUTE) + lines(new, 4 * HOUR - MINUTE)
    assert recent_history(history, HistorySettings(), NOON) == history[-kept:]


def test_history_can_be_turned_off():
    assert recent_history(lines(5, MINUTE), HistorySettings(max_messages=0), NOON) == []


def request_of(message):
    return joined(message_request(WORDING, message, [], UTC, [], is_paste=False))


def test_the_message_comes_last_and_verbatim():
    text = "/clear {agent} \r\n%s\n"
    assert request_of(turn(text)).endswith(f"sent Wednesday 2027-01-13 12:00 UTC\n\n{text}")


def test_a_recap_too_long_for_the_window_loses_its_oldest_history_visibly():
    history = lines(20, MINUTE, text="word " * 360)
    found = recap(WORDING, WORDING.history, history, 10_000)
    assert (found.trimmed, "15 earlier messages were left out" in joined(found.parts)) == (15, True)
    assert [line.text in found.parts for line in history] == [False] * 15 + [True] * 5


def test_a_retry_is_told_of_the_interruption():
    assert "interrupted" not in request_of(turn())
    assert "was interrupted" in request_of(turn(last="interrupted"))
