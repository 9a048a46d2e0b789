"""Passes transient signals to whoever watches the live socket."""

import asyncio
from io import StringIO

from msgspec import Struct, field

from fleetlog.events.live import Appended, Delta, Signal
from fleetlog.events.log.codec import encode
from fleetlog.events.log.masking import Masker

_MAX_UNREAD_BYTES = 2**22
_KEPT_CHARACTERS = 2**18


class _Block(Struct):
    number: int
    shown: StringIO = field(default_factory=StringIO)
    tail: str = ""  # held back, since it may begin a secret


class Relay:
    def __init__(self, masker: Masker, head: int) -> None:
        self._masker, self._head = masker, head
        self._watchers: set[asyncio.StreamWriter] = set()
        self._blocks: dict[str, _Block] = {}  # the one that each run is writing

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A watcher first hears where the log stands, and what is being written."""
        kept = ((run, block) for run, block in self._blocks.items() if block.shown.tell() <= _KEPT_CHARACTERS)
        begun = (Delta(run, block.number, block.shown.getvalue(), whole=True) for run, block in kept)
        writer.writelines(encode(signal) + b"\n" for signal in (Appended(self._head), *begun))
        self._watchers.add(writer)
        try:
            await reader.read(1)
        except ConnectionError:
            pass
        finally:
            self._watchers.discard(writer)
            writer.close()

    def delta(self, delta: Delta) -> None:
        if not (block := self._blocks.get(delta.run)) or block.number != delta.block:
            block = self._blocks[delta.run] = _Block(delta.block)
        shown, block.tail = self._masker.mask_chunk(block.tail + delta.text)
        if block.shown.tell() <= _KEPT_CHARACTERS:
            block.shown.write(shown)
        if shown:
            self._send(Delta(delta.run, delta.block, shown))

    def appended(self, head: int) -> None:
        self._head = head
        self._send(Appended(head))

    def forget(self, run: str) -> None:
        self._blocks.pop(run, None)

    def _send(self, signal: Signal) -> None:
        for watcher in list(self._watchers):
            if watcher.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
                watcher.transport.abort()
            else:
                watcher.write(encode(signal) + b"\n")
