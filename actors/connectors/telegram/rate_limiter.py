"""The rate limit on calls to each chat. A chat's topics share one allowance, and edits count against it."""

import time
from collections import deque
from threading import Lock

# Telegram's guide rates: thirty calls a second in all, one a second in a chat, and twenty a minute in a group.
_GAP_IN_ALL_S = 1 / 30
_GAP_IN_CHAT_S = 1.0
_GAP_IN_GROUP_S = 3.0
_BUSY_CALLS_PER_MINUTE = 8
_FLOOD_S = 5  # a wait this long switches a chat to the guide rate
_CAREFUL_S = 600  # for this long


class TelegramRateLimiter:
    """Paces the calls to each chat. They go at once until Telegram asks for a long wait, and then at its guide rate."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._calls: dict[int, deque[float]] = {}
        self._not_before: dict[int | None, float] = {}
        self._careful_until: dict[int, float] = {}

    def wait(self, chat: int) -> None:
        """Block until a call to the chat may be made."""
        while (left := self._take(chat)) > 0:
            time.sleep(left)

    def try_optional_call(self, chat: int) -> bool:
        """Take a slot for an optional call if one is free now and leaves room for answers, and say whether it was."""
        with self._lock:
            calls = self._calls.get(chat, ())
            now = time.monotonic()
            is_busy = sum(now - call < 60 for call in calls) >= _BUSY_CALLS_PER_MINUTE
        return not is_busy and self._take(chat) <= 0

    def is_held(self, chat: int) -> bool:
        return time.monotonic() < self._not_before.get(chat, 0)

    def hold(self, chat: int, seconds: float) -> None:
        """Allow no call to the chat for this long."""
        with self._lock:
            self._not_before[chat] = max(self._not_before.get(chat, 0), time.monotonic() + seconds)
            if seconds >= _FLOOD_S:
                self._careful_until[chat] = self._not_before[chat] + _CAREFUL_S

    def _take(self, chat: int) -> float:
        """Take a slot and return 0, or return the seconds until one is free."""
        with self._lock:
            now = time.monotonic()
            left = max(self._not_before.get(chat, 0), self._not_before.get(None, 0)) - now
            if left > 0:
                return left
            self._not_before[None] = now + _GAP_IN_ALL_S
            if now < self._careful_until.get(chat, 0):
                self._not_before[chat] = now + (_GAP_IN_GROUP_S if chat < 0 else _GAP_IN_CHAT_S)
            self._calls.setdefault(chat, deque(maxlen=_BUSY_CALLS_PER_MINUTE)).append(now)
            return 0
