"""Carries the ACP library's messages to and from an agent's process."""

import asyncio
import json

from fleetlog.actors.agent.runners.output_parser import Json
from fleetlog.actors.host.child import StdinWriter


class AcpPipeTransport:
    """The library's transport, over the pipes of a process that Fleetlog starts and ends by itself."""

    def __init__(self) -> None:
        self.stdin = StdinWriter()
        self.received = asyncio.Queue[Json | None]()

    def write(self, message: Json) -> None:
        self.stdin.write(f"{json.dumps(message)}\n".encode())

    async def send(self, message: Json) -> None:
        self.write(message)

    async def receive(self) -> Json | None:
        return await self.received.get()

    async def close(self) -> None:
        self.received.put_nowait(None)
