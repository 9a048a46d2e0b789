"""Streams a response as server-sent events."""

from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import closing
from math import inf

from anyio import CapacityLimiter, to_thread
from sse_starlette import EventSourceResponse
from starlette.responses import Response

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.events.log.codec import encode


def event_stream(
    instance: Instance, source: Callable[[Caller], Iterator[object]], headers: dict[str, str] | None = None
) -> Response:
    """Stream what `source` yields as server-sent events.

    The source may block, but must yield None while nothing happens, so that a client that has left is noticed.
    A list is that many events, which are sent at once.
    """

    def encoded() -> Generator[bytes, None, None]:
        with open_caller(instance) as caller:
            for found in source(caller):
                batch = found if isinstance(found, list) else [found]
                yield b"".join(b"data: " + encode(each) + b"\n\n" for each in batch if each is not None)

    async def events() -> AsyncIterator[bytes]:
        own_threads = CapacityLimiter(inf)  # open streams must not use up the threads that answer requests
        with closing(encoded()) as lines:
            while (line := await to_thread.run_sync(next, lines, None, limiter=own_threads)) is not None:
                if line:
                    yield line

    return EventSourceResponse(events(), headers=headers, sep="\n")
