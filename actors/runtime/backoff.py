"""How long to wait before starting something again."""

import time


class Backoff:
    """No pause after a long life, and a growing one while lives stay short."""

    def __init__(self) -> None:
        self._pause_s = 0.0
        self._born = time.monotonic()

    def next_pause_s(self) -> float:
        now = time.monotonic()
        self._pause_s = 0 if now - self._born > 10 else min(max(self._pause_s * 2, 0.1), 5)
        self._born = now + self._pause_s
        return self._pause_s
