"""The ways out of a sandbox. Each is a Unix socket that leads to one place, or to a proxy that knows a few."""

import os
import shlex
import socket
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import BoundedSemaphore, Thread
from urllib.parse import urlsplit

Address = tuple[str, int]
Handler = Callable[[socket.socket], None]

_CONNECT_S = 15
_AT_ONCE = 200
_HEAD_BYTES = 2**16
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\nThe sandbox has no network. allow_hosts opens a host.\n"


@contextmanager
def served(handlers: Mapping[Path, Handler]) -> Iterator[None]:
    room = BoundedSemaphore(_AT_ONCE)

    def attend(connection: socket.socket, handler: Handler) -> None:
        with connection, suppress(OSError, ValueError, subprocess.SubprocessError):
            handler(connection)
        room.release()

    def accept(listener: socket.socket, handler: Handler) -> None:
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                if room.acquire(blocking=False):
                    Thread(target=attend, args=(connection, handler), daemon=True).start()
                else:
                    connection.close()

    with ExitStack() as stack:
        for path, handler in handlers.items():
            (listener := stack.enter_context(socket.socket(socket.AF_UNIX))).bind(str(path))
            listener.listen()
            stack.callback(listener.shutdown, socket.SHUT_RDWR)  # which wakes its thread
            Thread(target=accept, args=(listener, handler), daemon=True).start()
        yield


def to(address: Address) -> Handler:
    return lambda inner: _join(inner, address, b"")


def proxy_to(allowed: Collection[Address]) -> Handler:
    """An HTTP proxy. TLS passes through it unread."""

    def handle(inner: socket.socket) -> None:
        inner.settimeout(_CONNECT_S)
        received = b""
        while b"\r\n\r\n" not in received and len(received) < _HEAD_BYTES and (more := inner.recv(_HEAD_BYTES)):
            received += more
        method, target, rest = received.split(b" ", 2)
        is_tunnel = method == b"CONNECT"
        url = urlsplit("//" * is_tunnel + target.decode())
        if (address := (url.hostname or "", url.port or 80)) not in allowed:
            return inner.sendall(_REFUSAL)
        if is_tunnel:
            inner.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return _join(inner, address, rest.partition(b"\r\n\r\n")[2] if is_tunnel else received)

    return handle


def to_program(argv: Sequence[str], env: Mapping[str, str]) -> Handler:
    """It runs on the host, with what the connection sends as its input."""

    def handle(inner: socket.socket) -> None:
        subprocess.run(
            argv, stdin=inner.fileno(), stdout=inner.fileno(), stderr=subprocess.DEVNULL, env=env, cwd="/", timeout=120
        )

    return handle


def _join(inner: socket.socket, address: Address, first: bytes) -> None:
    with socket.create_connection(address, _CONNECT_S) as outer:
        outer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for end in (inner, outer):
            end.settimeout(None)
        outer.sendall(first)
        Thread(target=_pour, args=(inner, outer), daemon=True).start()
        _pour(outer, inner)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(2**16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def after_listening(sockets: Mapping[Address, Path], argv: Sequence[str]) -> list[str]:
    """Inside the sandbox, socat answers at each address before the command starts."""
    lines = [
        'command -v socat >/dev/null || { echo "A sandbox with no network needs socat. Install it." >&2; exit 127; }'
    ]
    checks = list[str]()
    for (host, port), path in sockets.items():
        ends = (f"TCP4-LISTEN:{port},bind={host},fork,nodelay", f"UNIX-CONNECT:{path}")
        lines.append(f"(trap '' INT; exec socat {shlex.join(ends)}) <{os.devnull} >{os.devnull} 2>&1 &")
        lines.append(f"relay{len(checks)}=$!")
        why = f"The sandbox cannot relay {host}:{port}. Use a port from 1024 up, or turn its network on."
        checks.append(f"kill -0 $relay{len(checks)} 2>{os.devnull} || {{ echo {shlex.quote(why)} >&2; exit 125; }}")
    lines += [
        "tries=0",
        f'until [ "$(grep -c " 0A " /proc/net/tcp)" -ge {len(sockets)} ]; do',
        *checks,
        '[ $((tries += 1)) -lt 2000 ] || { echo "The sandbox could not open its relays." >&2; exit 125; }',
        "sleep 0.005; done",
        'exec "$@"',
    ]
    return ["/bin/sh", "-c", "\n".join(lines), "sh", *argv]
