"""The log as an actor reaches it. Calls outlast a restart of the log actor, and a full disk."""

import pickle
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import structlog
from msgspec.structs import replace

from fleetlog.actors.host.pulses import note_progress, note_step
from fleetlog.actors.instance import secret_providers
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.runtime.cluster import ActorHandle, DeadActorError
from fleetlog.actors.runtime.relay import MAX_DATAGRAM_BYTES
from fleetlog.actors.runtime.remote_runs import adapt_to_node
from fleetlog.actors.runtime.run_inputs import RunInputs
from fleetlog.events.errors import Refused, StorageError
from fleetlog.events.event import Record
from fleetlog.events.live import SentDelta, TextDelta, TextDeltaPosition
from fleetlog.events.log.protocol import AppendRequest, ConsumerPosition, EventFilter, RecordPage
from fleetlog.events.text import Text


class RemoteEventLog:
    """A client of the log actor, which retries each call until it succeeds."""

    def __init__(self, actor: ActorHandle, node: Instance | None = None, deltas_socket: Path | None = None) -> None:
        """Wrap the log actor's handle. Another machine gives its folder as `node`, and the head its `deltas_socket`."""
        self._node = node
        self._deltas_socket = deltas_socket
        self._actor = actor
        self._name = uuid4().hex[:16]
        self._appends = count()

    def append(self, append: AppendRequest) -> list[Record]:
        records: list[Record] = self._call("append", self._keyed(append), secret_providers.revealed)
        return records

    def _keyed(self, append: AppendRequest) -> AppendRequest:
        # If the log actor dies between its commit and its answer, the key keeps the repeat from being stored.
        return append if append.key else replace(append, key=f"{self._name}{next(self._appends):06x}")

    def read(self, selection: EventFilter) -> RecordPage:
        page: RecordPage = self._call("read", selection)
        return page

    def wait(self, selection: EventFilter, timeout_s: float) -> RecordPage:
        page: RecordPage = self._call("wait", selection, timeout_s)
        return page

    def bodies(self, texts: Sequence[Text]) -> list[bytes | None]:
        bodies: list[bytes | None] = self._call("bodies", texts)
        return bodies

    def begin(self, consumer: str) -> ConsumerPosition:
        progress: ConsumerPosition = self._call("begin", consumer)
        return progress

    def snapshot(self, name: str) -> bytes | None:
        body: bytes | None = self._call("snapshot", name)
        return body

    def save_snapshot(self, name: str, body: bytes) -> None:
        self._tell("save_snapshot", name, body)

    def begin_run(self, agent: str, append: AppendRequest) -> RunInputs:
        inputs: RunInputs = self._call("begin_run", agent, self._keyed(append))
        if not self._node:
            return inputs
        try:
            return adapt_to_node(inputs, self._call("remote_secrets", inputs), self._node, self._gateway)
        except Refused as refusal:
            return replace(inputs, problem=str(refusal))

    @cached_property
    def _gateway(self) -> str:
        """The address at which this node's runs find the fleet's tools."""
        from fleetlog.actors.runtime.tool_forwarding import serve_tools

        return serve_tools(partial(self._call_once, "forward_to_gateway"))

    def _call_once(self, method: str, *arguments: object) -> Any:
        return pickle.loads(self._actor.call("call_pickled", pickle.dumps((method, arguments))))

    def relay(self, delta: TextDelta, position: TextDeltaPosition) -> None:
        """Send a delta to the log actor: as a datagram where one can carry it, at a fraction of a Ray call's cost."""
        sent = SentDelta(delta, position, secret_providers.revealed)
        if self._deltas_socket and len(datagram := pickle.dumps(sent)) <= MAX_DATAGRAM_BYTES:
            with suppress(OSError):  # the log actor is being replaced
                self._datagrams.sendto(datagram, str(self._deltas_socket))
                return
        self._tell("relay", sent)

    @cached_property
    def _datagrams(self) -> socket.socket:
        return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

    def _tell(self, method: str, *arguments: object) -> None:
        self._actor.tell("call_pickled", pickle.dumps((method, arguments)))

    def _call(self, method: str, *arguments: object) -> Any:
        warned = False
        while True:
            note_step()
            try:
                return self._call_once(method, *arguments)
            except DeadActorError:
                time.sleep(0.1)
            except StorageError as failure:
                if not warned:
                    structlog.get_logger().error("waiting for the disk", problem=str(failure))
                warned = True
                note_progress()  # the loop may be waiting for this thread
                time.sleep(1)
