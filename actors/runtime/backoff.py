"""How long to wait before trying something again."""

import time

_MOST_DOUBLINGS = 30  # more would only overflow a float in the end
_LONG_LIFE_S = 10


def doubling_pause_s(failures: int, *, first_s: float, longest_s: float) -> float:
    """Return the pause after so many failures in a row: `first_s` after one, doubled by each further one."""
    return min(first_s * 2.0 ** min(failures - 1, _MOST_DOUBLINGS), longest_s)


class Backoff:
    """Paces the restarts of a process: no pause after a long life, and a growing one while its lives stay short."""

    def __init__(self) -> None:
        self._short_lives = 0
        self._born = time.monotonic()

    def next_pause_s(self) -> float:
        now = time.monotonic()
        self._short_lives = 0 if now - self._born > _LONG_LIFE_S else self._short_lives + 1
        pause_s = doubling_pause_s(self._short_lives, first_s=0.1, longest_s=5) if self._short_lives else 0
        self._born = now + pause_s
        return pause_s
