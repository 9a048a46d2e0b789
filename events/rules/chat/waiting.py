"""Why a message is not being answered yet, as every screen tells its sender."""

from typing import Literal

from fleetlog.events.messages import MessageDeferred
from fleetlog.events.rules.chat.inbox import Inbox, Turn
from fleetlog.events.rules.chat.turns import describe_deferral, run_to_join
from fleetlog.events.settings import Settings

Wait = Literal["steering", "queued", "deferred"]


def wait_of(inbox: Inbox, turn: Turn) -> Wait | None:
    """Say how a message waits. None if a run has it, or if no run or limit is in its way."""
    if turn.run or turn.joined or turn.stopped:
        return None
    if turn.deferred_until:
        return "deferred"
    if run_to_join(inbox, turn):
        return "steering"
    is_behind_a_run = any(each.message.conversation == turn.message.conversation for each in inbox.running)
    return "queued" if is_behind_a_run else None


def describe_queued(agent: str) -> str:
    return f"Queued: {agent} cannot take this during its turn, and answers it afterwards."


def describe_wait(inbox: Inbox, seq: int, settings: Settings) -> str | None:
    turn = inbox.turns.get(seq)
    if not (turn and (wait := wait_of(inbox, turn))):
        return None
    if turn.deferred_until:
        return describe_deferral(MessageDeferred(agent=inbox.agent, message=seq, until=turn.deferred_until), settings)
    return f"Waiting: {inbox.agent} sees this at its next step." if wait == "steering" else describe_queued(inbox.agent)
