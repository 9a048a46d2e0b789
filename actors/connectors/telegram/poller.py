"""One bot's long poll. Telegram redelivers an update until a later poll passes it, which is only after its append."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from threading import Event
from typing import Any

import structlog

from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.connectors.telegram.api import BotClient, TelegramError
from fleetlog.actors.connectors.telegram.commands import MENU
from fleetlog.actors.connectors.telegram.updates import TelegramUpdate, read_updates
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.runtime.backoff import doubling_pause_s
from fleetlog.events.errors import StorageError
from fleetlog.events.telegram import SHARED_BOT

_LONG_POLL_S = 20
_BATCH_SIZE = 100
_ALBUM_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 8
_STALLED = timedelta(seconds=60)


class TelegramUpdatePoller:
    """Polls one bot, and hands `take` each update, or all the updates of an album."""

    def __init__(self, caller: Caller, bot: BotClient, take: Callable[[list[TelegramUpdate]], None]) -> None:
        self._caller = caller
        self._bot = bot
        self._take = take
        self._health = ConnectorHealthReporter(caller, "telegram" if bot.name == SHARED_BOT else f"telegram/{bot.name}")
        self._offset: int | None = None
        self._albums = Counter[str]()

    def run(self, stopping: Event) -> None:
        failures = 0
        self._report(None)
        while not stopping.is_set():
            try:
                # At the start and after a failure, poll without waiting, so that good health shows at once.
                self._poll(0 if self._health.problem or not self._health.last_poll else _LONG_POLL_S, stopping)
                failures = 0
            except (TelegramError, StorageError) as failure:
                self._report(str(failure))
                failures += 1
                retry_after_s = failure.retry_after_s if isinstance(failure, TelegramError) else None
                stopping.wait(retry_after_s or doubling_pause_s(failures, first_s=0.5, longest_s=_LONGEST_PAUSE_S))

    def _poll(self, wait_s: int, stopping: Event) -> None:
        if not self._health.last_poll:
            _ = self._bot.me
            self._bot.try_call("setMyCommands", commands=[{"command": c, "description": d} for c, d in MENU.items()])
        kinds = ["message", "callback_query"]  # Telegram remembers this from whoever polled last
        batch = self._bot.call(list[Any], "getUpdates", offset=self._offset, timeout=wait_s, allowed_updates=kinds)
        self._health.mark_polled()
        self._report(None)
        updates = read_updates(batch)
        if batch and not updates:
            raise TelegramError("Telegram sent updates that have no id. Check telegram.api_url.")
        ready = self._complete_updates(updates)
        for group in _grouped(ready):
            if stopping.is_set():
                return
            self._handle(group)
        # After a quiet week Telegram restarts its ids at random, so an offset is dropped once it has been sent.
        self._offset = ready[-1].update_id + 1 if ready else None
        if len(ready) < len(updates):
            time.sleep(_ALBUM_PAUSE_S)

    def _complete_updates(self, updates: list[TelegramUpdate]) -> list[TelegramUpdate]:
        """Return the updates that come before any album that may be incomplete.

        An album has no end marker, so it counts as complete once a second poll brings no more of it.
        """
        earlier = self._albums
        self._albums = Counter(filter(None, map(_album, updates)))
        incomplete = {album for album, size in self._albums.items() if size != earlier[album]}
        if len(updates) >= _BATCH_SIZE and (cut_off := _album(updates[-1])) and cut_off != _album(updates[0]):
            incomplete.add(cut_off)
        stop = next((index for index, update in enumerate(updates) if _album(update) in incomplete), len(updates))
        waiting = set(map(_album, updates[stop:])) - {None}
        return updates[: next((index for index, each in enumerate(updates) if _album(each) in waiting), stop)]

    def _handle(self, group: list[TelegramUpdate]) -> None:
        try:
            self._caller.refresh_settings()
            self._take(group)
        except (TelegramError, StorageError):
            raise
        except Exception as error:  # noqa: BLE001 - one update must never stop the poll
            # Log only the error's type: the text of an error may quote a stranger, or a login code.
            structlog.get_logger().error("failed on an update", update=group[0].update_id, error=type(error).__name__)

    def _report(self, problem: str | None) -> None:
        if problem and problem != self._health.problem:
            structlog.get_logger().warning("cannot poll", bot=self._bot.name, problem=problem)
        self._health.report(problem, stalls_at=self._caller.now() + _STALLED)


def _album(update: TelegramUpdate) -> str | None:
    message = update.message
    return f"{message.chat.id}/{message.media_group_id}" if message and message.media_group_id else None


def _grouped(updates: list[TelegramUpdate]) -> list[list[TelegramUpdate]]:
    """Group the updates of each album. Any other update is a group of its own."""
    groups: dict[str | int, dict[int, TelegramUpdate]] = {}
    for update in updates:
        groups.setdefault(_album(update) or update.update_id, {})[update.update_id] = update
    return [list(group.values()) for group in groups.values()]
