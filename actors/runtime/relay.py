"""Passes transient signals to whoever watches the live socket."""

import asyncio
import pickle
import socket
from collections import deque
from contextlib import suppress
from io import StringIO

from msgspec import Struct, field

from fleetlog.events.live import LogGrowthNotice, SentDelta, Signal, TextDelta, TextDeltaPosition
from fleetlog.events.log.codec import encode
from fleetlog.events.log.masking import SecretMasker

_MAX_UNREAD_BYTES = 2**22
MAX_DATAGRAM_BYTES = 2**16
_MOST_DATAGRAMS = 100
_KEPT_CHARACTERS = 2**18
_KEPT_ENDED_RUNS = 256


class _StreamingTextBlock(Struct):
    number: int
    series: int
    shown: StringIO = field(default_factory=StringIO)
    tail: str = ""  # held back, since it may begin a secret
    passed: int = 0  # how many of its deltas have been passed on
    early: dict[int, str] = field(default_factory=dict)  # deltas that arrived ahead of their turn, by number


class LiveRelay:
    """The relay that masks runs' streaming text, and sends it and word of each append to every watcher."""

    def __init__(self, masker: SecretMasker, head_seq: int) -> None:
        self._masker = masker
        self._head_seq = head_seq
        self._watchers: set[asyncio.StreamWriter] = set()
        self._blocks: dict[str, _StreamingTextBlock] = {}  # the one that each run is writing
        self._ended = deque[str](maxlen=_KEPT_ENDED_RUNS)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one watcher, which first gets the log's head seq and the text that is being written."""
        kept = ((run, block) for run, block in self._blocks.items() if block.shown.tell() <= _KEPT_CHARACTERS)
        begun = (TextDelta(run, block.number, block.shown.getvalue(), whole=True) for run, block in kept)
        writer.writelines(encode(signal) + b"\n" for signal in (LogGrowthNotice(self._head_seq), *begun))
        self._watchers.add(writer)
        try:
            await reader.read(1)
        except ConnectionError:
            pass
        finally:
            self._watchers.discard(writer)
            writer.close()

    def take_datagrams(self, deltas: socket.socket) -> None:
        """Take the deltas that wait on a socket, but not so many that appends have to wait."""
        with suppress(BlockingIOError):
            for _ in range(_MOST_DATAGRAMS):
                self.take(pickle.loads(deltas.recv(MAX_DATAGRAM_BYTES)))

    def take(self, sent: SentDelta) -> None:
        if sent.secrets:
            self._masker.learn(sent.secrets)
        self.delta(sent.delta, sent.position)

    def delta(self, delta: TextDelta, position: TextDeltaPosition) -> None:
        """Pass on a run's deltas in order.

        Only text in order can be masked, so after a lost delta watchers wait for the whole block.
        """
        block = self._blocks.get(delta.run)
        if not block or block.series < position.series:
            if delta.run in self._ended:
                return
            block = self._blocks[delta.run] = _StreamingTextBlock(delta.block, position.series)
        if block.series == position.series:
            block.early[position.number] = delta.text
            while (text := block.early.pop(block.passed, None)) is not None:
                self._pass_on(delta.run, block, text)

    def _pass_on(self, run: str, block: _StreamingTextBlock, text: str) -> None:
        block.passed += 1
        shown, block.tail = self._masker.mask_chunk(block.tail + text)
        if block.shown.tell() <= _KEPT_CHARACTERS:
            block.shown.write(shown)
        if shown:
            self._send(TextDelta(run, block.number, shown))

    def appended(self, head_seq: int) -> None:
        self._head_seq = head_seq
        self._send(LogGrowthNotice(head_seq))

    def forget(self, run: str) -> None:
        self._blocks.pop(run, None)
        self._ended.append(run)

    def _send(self, signal: Signal) -> None:
        for watcher in list(self._watchers):
            if watcher.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
                watcher.transport.abort()
            else:
                watcher.write(encode(signal) + b"\n")
