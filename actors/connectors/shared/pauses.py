"""The pauses that the connectors have in common. Those that grow with each failure are in `runtime/backoff.py`."""

from datetime import timedelta

# An edit of .env is no event, so a connector that waits for one has to look this often.
IDLE_PAUSE = timedelta(seconds=2)
# A refused call would be refused again, and servers lock an account that keeps failing to log in.
PAUSE_AFTER_REFUSAL = timedelta(minutes=15)
# A poll that is this much overdue shows in `status` as stalled.
STALLED_AFTER = timedelta(minutes=5)
