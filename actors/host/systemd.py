"""Telling systemd how the service is. Outside one, this does nothing."""

import os
import socket
import time
from contextlib import suppress


class SystemdNotifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no child speaks for the service.
        address, interval_us = os.environ.pop("NOTIFY_SOCKET", ""), os.environ.pop("WATCHDOG_USEC", "")
        os.environ.pop("WATCHDOG_PID", None)
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._every_s = int(interval_us) / 4e6 if interval_us.isdecimal() else None
        self._last = 0.0

    def say(self, state: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outlet, suppress(OSError):
                outlet.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def still_alive(self) -> None:
        if self._every_s and time.monotonic() - self._last > self._every_s:
            self._last = time.monotonic()
            self.say("WATCHDOG=1")
