"""Passes transient signals to whoever watches the live socket."""

import asyncio

from fleetlog.events.live import Delta, Signal
from fleetlog.events.log.codec import encode
from fleetlog.events.log.masking import Masker

_MAX_UNREAD_BYTES = 2**22


class Relay:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._watchers: set[asyncio.StreamWriter] = set()
        self._held: dict[str, tuple[int, str]] = {}  # for each run, a block and its tail that may begin a secret

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._watchers.add(writer)
        try:
            await reader.read(1)
        except ConnectionError:
            pass
        finally:
            self._watchers.discard(writer)
            writer.close()

    def delta(self, delta: Delta) -> None:
        block, tail = self._held.pop(delta.run, (delta.block, ""))
        shown, tail = self._masker.mask_chunk((tail if block == delta.block else "") + delta.text)
        if tail:
            self._held[delta.run] = (delta.block, tail)
        if shown:
            self.send(Delta(delta.run, delta.block, shown))

    def forget(self, run: str) -> None:
        self._held.pop(run, None)

    def send(self, signal: Signal) -> None:
        for watcher in list(self._watchers):
            if watcher.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
                watcher.transport.abort()
            else:
                watcher.write(encode(signal) + b"\n")
