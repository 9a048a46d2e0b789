"""Which messages an agent takes up next, and what the end of a run means for its message."""

from collections.abc import Container

from fleetlog.events.event import Event
from fleetlog.events.messages import MessageFailed, MessageReplied
from fleetlog.events.rules.chat.inbox import Inbox, Turn
from fleetlog.events.rules.chat.replies import post_reply
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.rules.fleet.models import chain_for
from fleetlog.events.runs import Outcome, RunFinished
from fleetlog.events.settings import AgentSettings, BackendSettings, Settings
from fleetlog.events.text import Text

RETRIES_AFTER_A_CRASH = 2
CONVERSATIONS_AT_ONCE = 4
STOPPED = "Stopped on request."


def next_turns(inbox: Inbox, held: Container[int] = ()) -> list[Turn]:
    """Return the turns that may start: the oldest message of each idle conversation, as far as there is room."""
    oldest: dict[str, Turn] = {}
    for turn in inbox.turns.values():
        if turn.seq not in held:
            oldest.setdefault(turn.message.conversation, turn)
    waiting = [turn for turn in oldest.values() if not turn.run and not turn.stopped]
    return waiting[: max(CONVERSATIONS_AT_ONCE - len(inbox.running), 0)]


def may_start(inbox: Inbox, control: FleetControlState, turn: Turn) -> bool:
    return control.may_start and turn in next_turns(inbox, control.held)


def backend_for(turn: Turn, settings: Settings, agent_settings: AgentSettings) -> BackendSettings:
    """Return the backend for a turn's next attempt."""
    chain = chain_for(settings, agent_settings, turn.message.model)
    return chain[min(turn.fallback_index, len(chain) - 1)]  # the chain may have shrunk since the last attempt


def fail(turn: Turn, outcome: Outcome, reason: Text) -> list[Event]:
    """Close a turn's message as failed, and post the reason where it came from."""
    agent = turn.message.agent
    texts = (reason,) if outcome == "stopped" else (Text.of(f"{agent} could not answer ({outcome}). "), reason)
    return [
        MessageFailed(agent=agent, reply_to=turn.seq, outcome=outcome, reason=reason),
        *post_reply(turn.message, *texts),
    ]


def close_unwanted(inbox: Inbox, agent_settings: AgentSettings | None) -> list[Event]:
    """Close the waiting messages that were stopped, or whose agent was removed."""
    reason = Text.of(STOPPED if agent_settings else f"The agent {inbox.agent} was removed.")
    unwanted = [turn for turn in inbox.turns.values() if not turn.run and (turn.stopped or not agent_settings)]
    return [event for turn in unwanted for event in fail(turn, "stopped", reason)]


def finish(inbox: Inbox, finished: RunFinished, agent_settings: AgentSettings | None) -> list[Event]:
    """End a run, and close its message unless another attempt is due. A run that is not open yields nothing."""
    turn = next((turn for turn in inbox.running if turn.run == finished.run), None)
    if turn is None:
        return []
    message = turn.message
    reason = finished.error or Text.of(finished.outcome)
    if finished.outcome == "ok":
        reply = MessageReplied(
            agent=message.agent,
            text=finished.reply or Text.of(""),
            reply_to=turn.seq,
            run=finished.run,
            conversation=message.conversation,
            private=message.private,
        )
        return [finished, reply]
    if finished.outcome == "interrupted":
        if finished.drained or turn.crashes < RETRIES_AFTER_A_CRASH:
            return [finished]
        reason = Text.of(f"Its run was interrupted {turn.crashes + 1} times. Check what it did, then send it again.")
    elif finished.outcome not in ("stopped", "capped"):
        has_fallback = agent_settings and turn.fallback_index + 1 < len(agent_settings.chain)
        if has_fallback:
            return [finished]
    return [finished, *fail(turn, finished.outcome, reason)]
