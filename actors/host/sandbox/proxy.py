"""The HTTP proxy through which a sandbox with no route of its own reaches other hosts. TLS passes through it unread."""

import socket
import struct
from base64 import b64encode
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.addresses import Address, host_ips, ip_of, is_local, resolve, spelled

_HEAD_BYTES = 2**16
_HOP_HEADERS = (b"connection:", b"proxy-connection:", b"proxy-authorization:", b"keep-alive:")


@dataclass(frozen=True)
class HttpProxy:
    """A relay's handler that passes requests for the granted addresses and, if `is_open`, for any other machine."""

    granted: Collection[Address]
    is_open: bool = False
    env: Mapping[str, str] = field(default_factory=dict)  # whose variables name the operator's own proxy

    def __call__(self, inner: socket.socket) -> None:
        inner.settimeout(relays.CONNECT_S)
        request, *headers = _head(inner).split(b"\r\n")
        method, target, version = request.decode("ascii").split(" ")
        is_tunnel = method == "CONNECT"
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host, port = address = (url.hostname or "", url.port or 80)
        is_granted = address in self.granted
        # A name that is not granted is not even looked up, since a query carries data out too.
        if not is_granted and not self.is_open:
            return _answer(inner, "403 Forbidden", f"The sandbox has no network. allow_hosts opens {spelled(address)}.")
        ips, own = resolve(host), host_ips()
        is_here = any(is_local(ip, own) for ip in ips)
        if is_here and not is_granted:
            return _answer(inner, "403 Forbidden", f"{spelled(address)} is on the host. allow_hosts opens it.")
        upstream = None if is_here else self._upstream("https" if is_tunnel else "http", address)
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        try:
            if upstream and upstream.scheme == "http" and not is_tunnel:
                outer = relays.connected([upstream.hostname or ""], upstream.port or 80)
                path, login = f"http://{spelled(address)}{path}", _login(upstream)
            elif upstream:
                outer, login = _tunnel(upstream, address), []
            elif ips:  # and not the name again, whose answer may have changed
                outer, login = relays.connected([str(ip) for ip in ips], port), []
            else:
                raise ConnectionError("its name is not known")
        except OSError as error:
            return _answer(inner, "502 Bad Gateway", f"Cannot reach {spelled(address)}: {error}.")
        with outer:
            if is_tunnel:
                inner.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                # One request a connection, or a client's next one would go to this host, whichever it names.
                kept = [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
                outer.sendall(_message(f"{method} {path} {version}", [*kept, *login, b"Connection: close"]))
            return relays.join(inner, outer)

    def _upstream(self, scheme: str, address: Address) -> SplitResult | None:
        """The operator's proxy for an address, if there is one."""
        named = {name.lower(): value for name, value in sorted(self.env.items()) if value}
        url = named.get(f"{scheme}_proxy") or named.get("all_proxy")
        if not url or proxy_bypass_environment(spelled(address), {"no": named.get("no_proxy", "")}):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


def _head(connection: socket.socket) -> bytes:
    """Read an HTTP message up to its body, and no further."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > _HEAD_BYTES:
            raise ConnectionError("the headers are too long")
        head += _exactly(connection, 1)
    return bytes(head[:-4])


def _exactly(connection: socket.socket, count: int) -> bytes:
    received = b""
    while len(received) < count:
        if not (more := connection.recv(count - len(received))):
            raise ConnectionError("the connection was closed")
        received += more
    return received


def _message(first_line: str, headers: list[bytes]) -> bytes:
    return b"\r\n".join((first_line.encode(), *headers, b"", b""))


def _answer(inner: socket.socket, status: str, text: str) -> None:
    inner.sendall(_message(f"HTTP/1.1 {status}", [b"Connection: close"]) + f"{text}\n".encode())


def _login(proxy: SplitResult) -> list[bytes]:
    pair = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [b"Proxy-Authorization: Basic " + b64encode(pair)] if proxy.username else []


def _tunnel(proxy: SplitResult, address: Address) -> socket.socket:
    """A connection to an address through the operator's proxy."""
    if proxy.scheme not in ("http", "socks5", "socks5h"):
        raise ConnectionError(f"only pasta can use a proxy of the kind {proxy.scheme}://")
    outer = relays.connected([proxy.hostname or ""], proxy.port or (80 if proxy.scheme == "http" else 1080))
    try:
        if proxy.scheme == "http":
            place = spelled(address)
            outer.sendall(_message(f"CONNECT {place} HTTP/1.1", [f"Host: {place}".encode(), *_login(proxy)]))
            if not (status := _head(outer)[9:12]).startswith(b"2"):
                raise ConnectionError(f"your proxy answered {status.decode(errors='replace')}")
        else:
            _ask_socks(outer, proxy, address)
    except BaseException:
        outer.close()
        raise
    return outer


def _ask_socks(outer: socket.socket, proxy: SplitResult, address: Address) -> None:
    """Open a connection by SOCKS 5 (RFC 1928), with a password (RFC 1929) if the proxy asks for one."""

    def counted(text: str) -> bytes:
        return bytes([len(text.encode())]) + text.encode()

    outer.sendall(b"\5\2\0\2" if proxy.username else b"\5\1\0")
    if refusal := _exactly(outer, 2)[1]:
        if refusal == 2:
            outer.sendall(b"\1" + counted(unquote(proxy.username or "")) + counted(unquote(proxy.password or "")))
            refusal = _exactly(outer, 2)[1]
        if refusal:
            raise ConnectionError("your proxy refused the login")
    host, port = address
    place = (b"\1" if ip.version == 4 else b"\4") + ip.packed if (ip := ip_of(host)) else b"\3" + counted(host)
    outer.sendall(b"\5\1\0" + place + struct.pack("!H", port))
    _, refusal, _, kind = _exactly(outer, 4)
    if refusal:
        raise ConnectionError(f"your proxy answered with the SOCKS error {refusal}")
    _exactly(outer, ({1: 4, 4: 16}.get(kind) or _exactly(outer, 1)[0]) + 2)
