import pytest

from fleetlog.events.messages import MessageFailed, MessageReceived, MessageReplied, StopRequested
from fleetlog.events.rules.chat import turns
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.runs import Prompt, RunFinished, RunStarted, run_id
from fleetlog.events.settings import AgentSettings, BackendSettings, Settings
from fleetlog.events.text import Text
from tests.support.given import Story

PLAIN = AgentSettings(runner="claude", model="opus")
CHAINED = AgentSettings(runner="claude", model="opus", fallback=(BackendSettings(runner="codex"),))


@pytest.fixture
def inbox():
    return Inbox("ada")


@pytest.fixture
def given(inbox):
    return Story(inbox)


def received(text="hi", conversation="main", **more):
    return MessageReceived(agent="ada", text=Text.of(text), conversation=conversation, **more)


def started(seq, attempt=1):
    fixed = {"runner": "claude", "model": None, "release": "0", "workdir": "/", "commit": None}
    return RunStarted(agent="ada", run=run_id(seq, attempt), trigger=seq, prompt=Prompt(system=(), user=()), **fixed)


def attempt(given, inbox, outcome, settings=PLAIN, **more):
    """Run the oldest message once, and return what follows the run's end."""
    turn = turns.next_turns(inbox)[0]
    [start] = given(started(turn.seq, turn.attempts + 1))
    return given(*turns.finish(inbox, RunFinished(agent="ada", run=start.run, outcome=outcome, **more), settings))[1:]


def waiting(inbox):
    return [turn.seq for turn in turns.next_turns(inbox)]


def test_a_conversation_is_answered_in_order_and_beside_the_others(given, inbox):
    given(received(), received(), received(conversation="other"))
    assert waiting(inbox) == [1, 3]
    given(started(1))
    assert waiting(inbox) == [3]


def test_only_so_many_conversations_run_at_once(given, inbox):
    given(*(received(conversation=f"c{number}") for number in range(9)), started(1))
    assert waiting(inbox) == [2, 3, 4]


def test_a_reply_commits_with_the_end_of_its_run_and_only_once(given, inbox):
    given(received(), started(1))
    finished = RunFinished(agent="ada", run="r1", outcome="ok", reply=Text.of("hello"))
    reply = MessageReplied(agent="ada", text=Text.of("hello"), reply_to=1, run="r1", conversation="main")
    assert given(*turns.finish(inbox, finished, PLAIN)) == [finished, reply]
    assert turns.finish(inbox, finished, PLAIN) == []
    assert inbox.turns == {}


def test_a_message_is_tried_twice_more_after_a_crash_and_then_fails(given, inbox):
    given(received())
    assert attempt(given, inbox, "interrupted") == attempt(given, inbox, "interrupted") == []
    [failed] = attempt(given, inbox, "interrupted")
    assert (failed.reply_to, failed.outcome) == (1, "interrupted")
    assert b"3 times" in failed.reason.body


def test_a_clean_shutdown_uses_up_no_retry(given, inbox):
    given(received())
    for _ in range(5):
        assert attempt(given, inbox, "interrupted", drained=True) == []
    assert attempt(given, inbox, "interrupted") == []


@pytest.mark.parametrize("outcome", ["login", "quota", "overload", "timeout", "crash", "missing"])
def test_a_failure_moves_down_the_chain_and_is_never_an_answer(given, inbox, outcome):
    given(received(model="haiku"))
    assert turns.backend_for(inbox.turns[1], Settings(), CHAINED) == BackendSettings(runner="claude", model="haiku")
    assert attempt(given, inbox, outcome, CHAINED) == []
    assert turns.backend_for(inbox.turns[1], Settings(), CHAINED) == BackendSettings(runner="codex")
    assert attempt(given, inbox, outcome, CHAINED, error=Text.of("why")) == [
        MessageFailed(agent="ada", reply_to=1, outcome=outcome, reason=Text.of("why"))
    ]


@pytest.mark.parametrize("outcome", ["stopped", "capped"])
def test_a_run_that_was_ended_on_purpose_does_not_fail_over(given, inbox, outcome):
    given(received())
    assert [event.type for event in attempt(given, inbox, outcome, CHAINED)] == ["message.failed"]


def test_a_stop_closes_what_came_before_it_and_nothing_after(given, inbox):
    given(received("work"), received("a correction"), StopRequested(agent="ada"), received("continue"))
    assert [event.reply_to for event in given(*turns.close_unwanted(inbox, PLAIN))] == [1, 2]
    assert waiting(inbox) == [4]
    assert [line.text.body for line in inbox.history["main"]] == [b"work", b"a correction"]


def test_a_stop_can_spare_other_conversations(given, inbox):
    given(received(), received(conversation="other"), StopRequested(agent="ada", conversation="other"))
    assert [event.reply_to for event in turns.close_unwanted(inbox, PLAIN)] == [2]


def test_a_removed_agent_closes_what_it_had_accepted(given, inbox):
    given(received())
    [failed] = turns.close_unwanted(inbox, None)
    assert failed.reason.body == b"The agent ada was removed."
