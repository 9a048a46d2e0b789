"""Reads a request's body within limits of size, time and memory, and decodes it."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from fleetlog.actors.operations.endpoints import BadArguments

T = TypeVar("T")
_ALWAYS_ADMITTED_BYTES = 2**14  # so that large bodies cannot keep out a sign-in or a token's refresh


class BodyReader:
    """Reads the bodies of one kind of request, and holds at most `total_bytes` of them at a time.

    A body may pause for `pause_s`. It has that long in all, and another second for each `least_rate` bytes.
    """

    def __init__(self, *, total_bytes: int, pause_s: float, least_rate: int) -> None:
        self._free_bytes = total_bytes
        self._pause_s = pause_s
        self._least_rate = least_rate

    @asynccontextmanager
    async def read(self, request: Request, limit: int) -> AsyncIterator[bytes]:
        """Yield the whole body, which counts as held until the block ends. Raises HTTPException or ClientDisconnect."""
        too_long = HTTPException(413, f"The body is over the limit of {_in_words(limit)}. Send less.")
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > limit:
            raise too_long
        began = time.monotonic()
        chunks = list[bytes]()
        size = 0
        try:
            is_whole = False
            while not is_whole:
                left_s = began + self._pause_s + size / self._least_rate - time.monotonic()
                try:
                    with anyio.fail_after(min(left_s, self._pause_s)):
                        message = await request.receive()
                except TimeoutError:
                    raise HTTPException(
                        408, "The body came too slowly. Send it again.", {"connection": "close"}
                    ) from None
                if message["type"] != "http.request":
                    raise ClientDisconnect
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                self._free_bytes -= len(chunks[-1])
                is_whole = not message.get("more_body")
                if size > limit:
                    raise too_long
                if self._free_bytes < 0 and size > _ALWAYS_ADMITTED_BYTES:
                    raise HTTPException(
                        503, "Too many large bodies are on their way. Try again.", {"retry-after": "10"}
                    )
            chunks = [b"".join(chunks)]
            yield chunks[0]
        finally:
            chunks.clear()  # a traceback would keep them
            self._free_bytes += size


async def decode_body(request: Request, kind: type[T], needs: str) -> T:
    """Decode a request's body as `kind`. `needs` tells the client what an invalid body should have held."""
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadArguments(f"{error}. Send a JSON object with {needs}.") from None


def _in_words(size: int) -> str:
    return f"{size // 10**6} MB" if size % 2**20 else f"{size // 2**20} MiB"
