"""The machines of a fleet, and which of them an agent belongs on."""

import socket
from collections.abc import Sequence
from typing import Self
from zlib import crc32

from msgspec import Struct

from fleetlog.events.errors import Refused

NODE_TOKEN = "FLEETLOG_NODE_TOKEN"
# A joined node's actors find its folder and its operator's home in these.
NODE_DIR, NODE_HOME = "FLEETLOG_NODE_DIR", "FLEETLOG_NODE_HOME"
DEFAULT_NODE_DIR = "~/.fleetlog-node"
JOIN_REFUSED_EXIT_CODE = 78  # the exit code of a process that met `ClusterJoinError`
_PORT = 6379  # as is usual for Ray


class ClusterJoinError(Refused):
    """A refusal to join a fleet, for which trying again would not help."""


class NodeAddress(Struct, frozen=True):
    """The host and port at which a head node listens."""

    host: str  # IPv4
    port: int

    @classmethod
    def of(cls, typed: str) -> Self:
        """Parse HOST or HOST:PORT, and resolve the host."""
        host, colon, port = typed.strip().partition(":")
        if not host or (colon and not (port.isdecimal() and len(port) < 6 and 0 < int(port) < 2**16)):
            raise Refused(f"{typed[:80]!r} is not an address. Write it as HOST or HOST:PORT, such as 10.0.0.5:{_PORT}.")
        try:
            return cls(socket.gethostbyname(host), int(port or _PORT))
        except (OSError, UnicodeError):
            raise Refused(f"There is no host {host[:80]!r}. Give its IPv4 address.") from None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def must_be_free_here(self) -> None:
        if self.host == "0.0.0.0":
            raise Refused(
                "Other machines are told this address, so it cannot be 0.0.0.0. Give the one that they reach."
            )
        try:
            socket.create_server((self.host, self.port)).close()
        except OSError as error:
            raise Refused(
                f"Cannot listen on {self}: {error.strerror}. Give an address of this machine, and a free port."
            ) from None

    def local_address(self) -> str:
        """Connect to this address, and return this machine's own address on that connection."""
        try:
            with socket.create_connection((self.host, self.port), 5) as connection:
                return str(connection.getsockname()[0])
        except OSError as error:
            raise Refused(
                f"Nothing answers at {self} ({error.strerror or error}). Is it up, and listening there?"
            ) from None


class Node(Struct, frozen=True, kw_only=True):
    """One machine of a fleet."""

    id: str
    name: str
    address: str
    labels: dict[str, str]
    is_head: bool = False

    def has(self, label: str) -> bool:
        """Say whether a label matches this node: its name, a KEY, or a KEY=VALUE."""
        key, _, value = label.partition("=")
        return label == self.name.lower() or (key in self.labels and value in ("", self.labels[key]))


def nodes_with(label: str | None, nodes: Sequence[Node], agent: str) -> list[Node]:
    """Return the nodes that have a label. Each agent gets its own order, which spreads agents over the nodes."""
    return sorted(
        (node for node in nodes if label and node.has(label)), key=lambda node: crc32(f"{agent} {node.name}".encode())
    )
