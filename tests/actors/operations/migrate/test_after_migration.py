from fleetlog.actors.operations.chat.parts import TextPart
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.chat.sessions import read_session
from fleetlog.actors.operations.replay.why import why
from fleetlog.events.messages import ConversationCleared, MessageImported, MessageReplied
from fleetlog.events.rules.budget import gate
from fleetlog.events.rules.budget.quota import QuotaReading
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.text import Text
from tests.actors.operations.migrate.sources import BOT, migrate
from tests.support.given import HOUR, NOON, Story, message


def old(text, role="user", conversation="main"):
    return MessageImported(
        agent="ada", text=Text.of(text), role=role, conversation=conversation, occurred_at=NOON - HOUR
    )


def test_imported_lines_enter_the_history_by_their_time_and_are_no_work():
    story = Story(inbox := Inbox("ada"))
    story(message("new"), MessageReplied(agent="ada", text=Text.of("ok"), reply_to=1, run="r1", conversation="main"))
    story(ConversationCleared(agent="ada", conversation="wiped"))
    story.now += HOUR
    story(old("asked"), old("answered", "assistant"), old("hint", "system"), old("gone", conversation="wiped"))
    lines = [(line.by, line.text.content) for line in inbox.history["main"]]
    assert lines == [("operator", "asked"), (None, "answered"), ("operator", "new"), (None, "ok")]
    assert (inbox.history["wiped"], inbox.work, inbox.last_active) == ([], [], NOON)


def test_a_session_shows_both_sides_at_their_true_times(caller, forge):
    forge.say("Paid?", "2020-01-10 09:00:00")
    forge.say("Yes.", "2020-01-10 09:05:00", role="assistant")
    migrate(caller, forge.root)
    turns = read_session(caller, SessionId("ada", "main"), 9).turns
    assert [(f"{turn.time:%Y %H:%M}", turn.message, turn.pieces) for turn in turns] == [
        ("2020 14:00", "Paid?", []),
        ("2020 14:05", "", [TextPart("Yes.", 0, ends=True)]),
    ]
    assert "imported a message of Fri 2020-01-10 09:00" in repr(why(caller, str(turns[0].seq)))


def test_the_gate_goes_by_the_imported_factors(caller, forge):
    forge.write("bot/config.json", BOT | {"token_budget": {"level_factors": {"linear:low": 0.8, "2do:low": 0}}})
    migrate(caller, forge.root)
    budget, reset = caller.settings.budget, NOON + 2.5 * HOUR
    reading = QuotaReading(window="five_hour", utilization=10, resets_at=reset, time=NOON)
    ceilings = gate.pace(reading, budget, NOON).ceilings
    assert [ceilings[tier] for tier in ("2do:high", "linear:low", "2do:low")] == [47.5, 38, 0]
    assert gate.opens_at(reading, "2do:low", budget) == reset
