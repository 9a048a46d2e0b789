"""Marks a message that steers a run with a reaction: one while it waits, and another once the run has seen it."""

from collections.abc import Mapping

from msgspec import Struct, field

from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError, bot_for
from fleetlog.actors.connectors.telegram.rate_limiter import TelegramRateLimiter
from fleetlog.events.event import agent_stream
from fleetlog.events.log.protocol import EventFilter, EventLog, scan
from fleetlog.events.messages import MessageSeen
from fleetlog.events.rules.chat.inbox import Turn
from fleetlog.events.rules.chat.waiting import Wait

# A bot can react only with an emoji of Telegram's list, which has no clock and no tick.
_WAITING, _SEEN = "✍", "👀"


class SteerReactions(Struct):
    """Keeps the reactions to steering messages up to date."""

    log: EventLog
    bots: Mapping[str, BotClient]
    rate_limiter: TelegramRateLimiter
    waiting: dict[int, Turn] = field(default_factory=dict)  # those that are marked so
    seen: set[int] = field(default_factory=set)

    def show(self, turns: list[Turn], waits: Mapping[int, Wait | None]) -> None:
        self.seen &= waits.keys()
        for turn in turns:
            if turn.seq in self.waiting or turn.seq in self.seen:
                continue
            if waits[turn.seq] == "steering" and self._react(turn, _WAITING):
                self.waiting[turn.seq] = turn
            elif turn.joined and self._react(turn, _SEEN):
                self.seen.add(turn.seq)
        for turn in [turn for seq, turn in self.waiting.items() if waits.get(seq) != "steering"]:
            was_seen = self._was_seen(turn)  # or else it was stopped, or came too late and is a turn of its own
            if self._react(turn, _SEEN if was_seen else None):
                del self.waiting[turn.seq]
                if was_seen:
                    self.seen.add(turn.seq)

    def _was_seen(self, turn: Turn) -> bool:
        since = EventFilter(turn.seq, None, [agent_stream(turn.message.agent)], ["message.seen"])
        return any(isinstance(r.event, MessageSeen) and r.event.message == turn.seq for r in scan(self.log, since))

    def _react(self, turn: Turn, emoji: str | None) -> bool:
        """Set or clear the reaction, and say whether that is settled. A chat may forbid it, which settles it too."""
        origin = turn.message.origin
        assert origin
        chat = origin.place.chat
        if self.rate_limiter.is_held(chat):
            return False
        bot = bot_for(self.bots, origin.place, turn.message.agent)
        reaction = [{"type": "emoji", "emoji": emoji}] if emoji else []
        try:
            bot.call(object, "setMessageReaction", chat_id=chat, message_id=origin.message, reaction=reaction)
        except TelegramError as failure:
            if failure.retry_after_s:
                self.rate_limiter.hold(chat, failure.retry_after_s)
                return False
        return True
