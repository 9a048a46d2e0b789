"""Tells systemd the state of the service. Outside a systemd service, this does nothing."""

import os
import socket
import time
from contextlib import suppress


class SystemdNotifier:
    """A client of systemd's sd_notify protocol."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child speaks for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        interval_us = os.environ.pop("WATCHDOG_USEC", "")
        os.environ.pop("WATCHDOG_PID", None)
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._every_s = int(interval_us) / 4e6 if interval_us.isdecimal() else None
        self._last_ping = 0.0

    def notify(self, state: str) -> None:
        """Send a state, such as "READY=1"."""
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def ping_watchdog(self) -> None:
        """Ping the watchdog, at most four times in each of its intervals."""
        if self._every_s and time.monotonic() - self._last_ping > self._every_s:
            self._last_ping = time.monotonic()
            self.notify("WATCHDOG=1")
