"""Relays: sockets that a sandbox can connect to, each served by a thread on the host."""

import os
import shlex
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import BoundedSemaphore, Thread

from fleetlog.actors.host.sandbox.addresses import Address, format_address, loopback_ips

Handler = Callable[[socket.socket], None]

CONNECT_S = 15
_MOST_CONNECTIONS = 400
_CHUNK_BYTES = 2**16


@contextmanager
def serve_unix_sockets(handlers: Mapping[Path, Handler]) -> Iterator[None]:
    """Serve a Unix socket at each path."""
    with ExitStack() as stack:
        listeners = {stack.enter_context(socket.socket(socket.AF_UNIX)): path for path in handlers}
        for listener, path in listeners.items():
            listener.bind(str(path))
        with accepting({listener: handlers[path] for listener, path in listeners.items()}):
            yield


@contextmanager
def accepting(handlers: Mapping[socket.socket, Handler]) -> Iterator[None]:
    """Pass each connection of these bound sockets to its handler, and cut those that are left at the end."""
    slots = BoundedSemaphore(_MOST_CONNECTIONS)
    connections: set[socket.socket] = set()

    def serve_connection(connection: socket.socket, handler: Handler) -> None:
        with connection, suppress(OSError, ValueError, subprocess.SubprocessError):
            handler(connection)
        connections.discard(connection)
        slots.release()

    def accept(listener: socket.socket, handler: Handler) -> None:
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                if slots.acquire(blocking=False):
                    connections.add(connection)
                    Thread(target=serve_connection, args=(connection, handler), daemon=True).start()
                else:
                    connection.close()

    for listener, handler in handlers.items():
        listener.listen(_MOST_CONNECTIONS)
        Thread(target=accept, args=(listener, handler), daemon=True).start()
    try:
        yield
    finally:
        for each in (*handlers, *connections.copy()):
            _shut(each)


@contextmanager
def forwarding_queries(listener: socket.socket, server: Address) -> Iterator[None]:
    """Pass each datagram of a bound socket to a name server, and its answer back."""
    slots = BoundedSemaphore(_MOST_CONNECTIONS)

    def ask(query: bytes, client: Address) -> None:
        with suppress(OSError), socket.socket(listener.family, socket.SOCK_DGRAM) as outer:
            outer.settimeout(CONNECT_S)
            outer.connect(server)
            outer.send(query)
            listener.sendto(outer.recv(_CHUNK_BYTES), client)
        slots.release()

    def receive() -> None:
        with suppress(OSError):
            # A socket that was shut down gives no sender.
            while (received := listener.recvfrom(_CHUNK_BYTES))[1]:
                if slots.acquire(blocking=False):
                    Thread(target=ask, args=received, daemon=True).start()

    Thread(target=receive, daemon=True).start()
    try:
        yield
    finally:
        _shut(listener)


def to_address(address: Address) -> Handler:
    """Return a handler that joins each connection to one address."""

    def handle(inner: socket.socket) -> None:
        host, port = address
        with connect_first([str(ip) for ip in loopback_ips(host)] or [host], port) as outer:
            join(inner, outer)

    return handle


def to_program(argv: Sequence[str], env: Mapping[str, str]) -> Handler:
    """Return a handler that runs a program on the host, with the connection as its input and output."""

    def handle(inner: socket.socket) -> None:
        subprocess.run(
            argv, stdin=inner.fileno(), stdout=inner.fileno(), stderr=subprocess.DEVNULL, env=env, cwd="/", timeout=120
        )

    return handle


def connect_first(hosts: Sequence[str], port: int) -> socket.socket:
    """Connect to the first of the hosts that answers."""
    for host in hosts[:-1]:
        with suppress(OSError):
            return socket.create_connection((host, port), CONNECT_S)
    return socket.create_connection((hosts[-1], port), CONNECT_S)


def join(inner: socket.socket, outer: socket.socket) -> None:
    """Copy both ways until both ends have finished."""
    for end in (inner, outer):
        end.settimeout(None)
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    (sending := Thread(target=_copy, args=(inner, outer), daemon=True)).start()
    _copy(outer, inner)
    sending.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        for chunk in iter(partial(source.recv, _CHUNK_BYTES), b""):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)  # the other direction may still have an answer to carry
    except OSError:
        _shut(source)
        _shut(sink)


def _shut(each: socket.socket) -> None:
    """Shut a socket down, which wakes the thread that waits on it."""
    with suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)


def with_socat_relays(sockets: Mapping[Address, Path], argv: Sequence[str]) -> list[str]:
    """Return a container's command line, which runs `argv` once socat passes each address on to its Unix socket."""
    missing = "The image has no socat, through which a container reaches the fleet and the host. Add it to the image."
    lines = [f"command -v socat >{os.devnull} || {{ echo {shlex.quote(missing)} >&2; exit 127; }}", "wanted=0"]
    checks = list[str]()
    for number, (address, path) in enumerate(sockets.items()):
        is_ipv6 = ":" in address[0]
        host, _, port = format_address(address).rpartition(":")
        ends = (f"TCP{6 if is_ipv6 else 4}-LISTEN:{port},bind={host},fork,nodelay,backlog=128", f"UNIX-CONNECT:{path}")
        start = f"(trap '' INT; exec socat -t 600 {shlex.join(ends)}) <{os.devnull} >{os.devnull} 2>&1 &"
        start += f" relay{number}=$!; wanted=$((wanted + 1))"
        lines.append(f"if grep -qs ' lo$' /proc/net/if_inet6; then {start}; fi" if is_ipv6 else start)
        why = shlex.quote(f"The container cannot listen on {format_address(address)}. Check containers.run_args.")
        checks.append(f"kill -0 ${{relay{number}:-$$}} 2>{os.devnull} || {{ echo {why} >&2; exit 125; }}")
    lines += [
        "tries=0",
        # Docker's own name server listens at 127.0.0.11, and is not counted.
        f'until [ "$(cat /proc/net/tcp* 2>{os.devnull} | grep -v " 0B00007F:" | grep -c " 0A ")" -ge $wanted ]; do',
        *checks,
        '[ $((tries += 1)) -lt 2000 ] || { echo "The sandbox could not open its relays." >&2; exit 125; }',
        "sleep 0.005; done",
        'exec "$@"',
    ]
    return ["/bin/sh", "-c", "\n".join(lines), "sh", *argv]
