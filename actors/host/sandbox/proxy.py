"""The HTTP proxy through which a sandbox with no route of its own reaches other hosts. TLS passes through it unread."""

import socket
import struct
from base64 import b64encode
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.addresses import (
    Address,
    format_address,
    host_ips,
    is_host_or_metadata,
    parse_ip,
    resolve,
)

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
        request, *headers = _read_headers(inner).split(b"\r\n")
        method, target, version = request.decode("ascii").split(" ")
        is_tunnel = method == "CONNECT"
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host, port = address = (url.hostname or "", url.port or 80)
        is_granted = address in self.granted
        # A name that is not granted is not even looked up, since a query carries data out too.
        if not is_granted and not self.is_open:
            return _answer(
                inner, "403 Forbidden", f"The sandbox has no network. allow_hosts opens {format_address(address)}."
            )
        ips = resolve(host)
        local_ips = host_ips()
        is_on_host = any(is_host_or_metadata(ip, local_ips) for ip in ips)
        if is_on_host and not is_granted:
            return _answer(inner, "403 Forbidden", f"{format_address(address)} is on the host. allow_hosts opens it.")
        upstream = None if is_on_host else self._upstream("https" if is_tunnel else "http", address)
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        login: list[bytes] = []
        try:
            if upstream and upstream.scheme == "http" and not is_tunnel:
                outer = relays.connect_first([upstream.hostname or ""], upstream.port or 80)
                path = f"http://{format_address(address)}{path}"
                login = _auth_headers(upstream)
            elif upstream:
                outer = _tunnel(upstream, address)
            elif ips:  # the checked addresses, since the name may resolve to others by now
                outer = relays.connect_first([str(ip) for ip in ips], port)
            else:
                raise ConnectionError("its name is not known")
        except OSError as error:
            return _answer(inner, "502 Bad Gateway", f"Cannot reach {format_address(address)}: {error}.")
        with outer:
            if is_tunnel:
                inner.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                # One request a connection, or a client's next one would go to this host, whichever it names.
                kept = [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
                outer.sendall(_message(f"{method} {path} {version}", [*kept, *login, b"Connection: close"]))
            return relays.join(inner, outer)

    def _upstream(self, scheme: str, address: Address) -> SplitResult | None:
        """Return the operator's proxy for an address, if there is one."""
        named = {name.lower(): value for name, value in sorted(self.env.items()) if value}
        url = named.get(f"{scheme}_proxy") or named.get("all_proxy")
        if not url or proxy_bypass_environment(format_address(address), {"no": named.get("no_proxy", "")}):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")


def _read_headers(connection: socket.socket) -> bytes:
    """Read an HTTP message up to its body, and no further."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > _HEAD_BYTES:
            raise ConnectionError("the headers are too long")
        head += _read_exactly(connection, 1)
    return bytes(head[:-4])


def _read_exactly(connection: socket.socket, count: int) -> bytes:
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


def _auth_headers(proxy: SplitResult) -> list[bytes]:
    pair = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [b"Proxy-Authorization: Basic " + b64encode(pair)] if proxy.username else []


def _tunnel(proxy: SplitResult, address: Address) -> socket.socket:
    """Connect to an address through the operator's proxy."""
    if proxy.scheme not in ("http", "socks5", "socks5h"):
        raise ConnectionError(f"only pasta can use a proxy of the kind {proxy.scheme}://")
    outer = relays.connect_first([proxy.hostname or ""], proxy.port or (80 if proxy.scheme == "http" else 1080))
    try:
        if proxy.scheme == "http":
            destination = format_address(address)
            outer.sendall(
                _message(f"CONNECT {destination} HTTP/1.1", [f"Host: {destination}".encode(), *_auth_headers(proxy)])
            )
            if not (status := _read_headers(outer)[9:12]).startswith(b"2"):
                raise ConnectionError(f"your proxy answered {status.decode(errors='replace')}")
        else:
            _socks_handshake(outer, proxy, address)
    except BaseException:
        outer.close()
        raise
    return outer


def _socks_handshake(outer: socket.socket, proxy: SplitResult, address: Address) -> None:
    """Open a connection by SOCKS 5 (RFC 1928), with a password (RFC 1929) if the proxy asks for one."""

    def length_prefixed(text: str) -> bytes:
        return bytes([len(text.encode())]) + text.encode()

    outer.sendall(b"\5\2\0\2" if proxy.username else b"\5\1\0")
    if refusal := _read_exactly(outer, 2)[1]:
        if refusal == 2:
            outer.sendall(
                b"\1" + length_prefixed(unquote(proxy.username or "")) + length_prefixed(unquote(proxy.password or ""))
            )
            refusal = _read_exactly(outer, 2)[1]
        if refusal:
            raise ConnectionError("your proxy refused the login")
    host, port = address
    if ip := parse_ip(host):
        address_type = b"\1" if ip.version == 4 else b"\4"
        destination = address_type + ip.packed
    else:
        destination = b"\3" + length_prefixed(host)
    outer.sendall(b"\5\1\0" + destination + struct.pack("!H", port))
    _, refusal, _, kind = _read_exactly(outer, 4)
    if refusal:
        raise ConnectionError(f"your proxy answered with the SOCKS error {refusal}")
    address_bytes = {1: 4, 4: 16}.get(kind) or _read_exactly(outer, 1)[0]
    _read_exactly(outer, address_bytes + 2)  # the address and the port that the proxy bound, which nothing needs
