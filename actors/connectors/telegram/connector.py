"""The Telegram connector's loop. It keeps a poll going for each bot, and a sender for each chat that has posts."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

import structlog

from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.connectors.shared.pauses import IDLE_PAUSE
from fleetlog.actors.connectors.shared.protocol import AcceptsChanges
from fleetlog.actors.connectors.telegram.announcer import TelegramAnnouncer
from fleetlog.actors.connectors.telegram.api import BotClient
from fleetlog.actors.connectors.telegram.buttons import TaskPostState, present_state
from fleetlog.actors.connectors.telegram.login import ClaudeLoginFlow
from fleetlog.actors.connectors.telegram.outbox_sender import OutboxSender, lane_of
from fleetlog.actors.connectors.telegram.poller import TelegramUpdatePoller
from fleetlog.actors.connectors.telegram.presence import ActivityIndicator
from fleetlog.actors.connectors.telegram.rate_limiter import TelegramRateLimiter
from fleetlog.actors.connectors.telegram.reactions import SteerReactions
from fleetlog.actors.connectors.telegram.slow_work import SlowWorkThreads
from fleetlog.actors.connectors.telegram.update_handler import TelegramUpdateHandler
from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.actors.operations.chat.telegram_bots import bot_tokens, update_chat_id
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.errors import StaleActorError
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.chat.waiting import wait_of

_BUSY = timedelta(milliseconds=250)  # the loop's pause while there is work
_FLUSH_TIMEOUT = timedelta(seconds=5)  # how long unsent posts may delay a shutdown


class TelegramConnector(AcceptsChanges):
    """Runs the threads that poll the bots, send the outbox and show that agents are at work."""

    def __init__(self, caller: Caller, consumer: EventConsumer) -> None:
        self._caller = caller
        self._consumer = consumer
        self._outbox = consumer.folds.add(Outbox())
        self._inboxes: dict[str, Inbox] = {}
        self._access = self._wanted_access()
        api_url, tokens = self._access
        self._bots = {name: BotClient(name, token, api_url) for name, token in tokens.items()}
        self._rate_limiter = TelegramRateLimiter()
        self._login = ClaudeLoginFlow()
        self._slow_work = SlowWorkThreads()
        self._activity = ActivityIndicator(consumer, self._outbox, self._bots, self._rate_limiter)
        self._reactions = SteerReactions(consumer.log, self._bots, self._rate_limiter)
        self._announcer = TelegramAnnouncer(caller, consumer, self._outbox)
        self._running_threads: set[str] = set()
        self._stopping = threading.Event()
        self._last_active_at = consumer.now()
        self._health = ConnectorHealthReporter(caller, "telegram")
        self._health.forget()

    def _wanted_access(self) -> tuple[str, dict[str, str]]:
        return self._caller.settings.telegram.api_url, bot_tokens(self._caller)

    def act(self) -> timedelta | None:
        consumer = self._consumer
        outbox = self._outbox
        if not self._bots or self._wanted_access() != self._access:
            self._stopping.set()
            self._health.forget()
            return None  # the head starts another, if there is still a bot
        for agent in consumer.settings_state.ever - self._inboxes.keys():
            self._inboxes[agent] = consumer.folds.add(Inbox(agent))
        turns = [turn for inbox in self._inboxes.values() for turn in inbox.turns.values() if turn.message.origin]
        waits = {turn.seq: wait_of(self._inboxes[turn.message.agent], turn) for turn in turns}
        is_running = any(turn.run or turn.joined or waits[turn.seq] in ("steering", "queued") for turn in turns)
        self._announcer.catch_up()
        due = outbox.due(consumer.control.held)
        for chat, bot in {lane_of(self._bots, post) for post in due}:
            report = ConnectorHealthReporter(self._caller, f"telegram/{bot.name}/{chat}").report
            sender = OutboxSender(
                chat,
                bot,
                consumer,
                outbox,
                self._bots,
                self._rate_limiter,
                report,
                self._follow_migration,
                self._state_of,
            )
            self._spawn(f"chat/{chat}/{bot.name}", sender.run)
        if is_running or outbox.progress:
            self._spawn("presence", partial(self._activity.show, turns, waits))
        if is_running or self._reactions.waiting:
            self._spawn("reactions", partial(self._reactions.show, turns, waits))
        if consumer.control.stopping_since:
            return self._drain(is_running)
        self._last_active_at = consumer.now()
        for bot in self._bots.values():
            self._spawn(f"poll/{bot.name}", partial(self._poll, bot))
        return _BUSY if is_running or due or outbox.progress or self._reactions.waiting else IDLE_PAUSE

    def _drain(self, is_running: bool) -> timedelta | None:
        """Stop polling, and go on sending the answers of the runs that the drain lets finish."""
        self._stopping.set()
        if warnings := self._slow_work.stop_warnings():
            self._consumer.record(warnings)
        now = self._consumer.now()
        since = self._consumer.stopping_since or now
        if is_running and now < since + self._consumer.settings_state.settings.fleet.drain:
            self._last_active_at = now
            return _BUSY
        is_unsent = self._outbox.due(self._consumer.control.held) or self._outbox.progress
        return _BUSY if is_unsent and now < max(self._last_active_at, since) + _FLUSH_TIMEOUT else None

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        """Run `work` in a thread, unless one of this name is still running."""

        def once() -> None:
            try:
                with suppress(StaleActorError):
                    work()
            except Exception:  # noqa: BLE001 - the loop starts it again
                structlog.get_logger().exception("a part of the connector failed", part=name)
                self._stopping.wait(1)
            finally:
                self._running_threads.discard(name)

        if name not in self._running_threads:
            self._running_threads.add(name)
            self._consumer.spawn(once)

    def _poll(self, bot: BotClient) -> None:
        control = self._consumer.control
        with open_caller(self._caller.instance) as caller:
            handler = TelegramUpdateHandler(
                caller,
                bot,
                self._bots,
                self._outbox,
                lambda: control.paused,
                self._follow_migration,
                self._login,
                self.tester,
                self._slow_work,
            )
            TelegramUpdatePoller(caller, bot, handler.take).run(self._stopping)

    def _state_of(self, task: str) -> TaskPostState:
        with open_caller(self._caller.instance) as caller:
            return present_state(caller, task)

    def _follow_migration(self, old: int, new: int) -> None:
        with open_caller(self._caller.instance) as caller:
            update_chat_id(caller, old, new)
        with self._consumer.lock:
            self._consumer.folds.catch_up()
