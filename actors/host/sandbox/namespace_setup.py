"""A script that joins a sandbox's network namespace, adds routes there, and binds sockets for its parent to serve.

It is a process of its own because one with threads cannot join a user namespace. It imports little, to start quickly.
Its arguments are the descriptors of the user namespace, the network namespace and a socket to its parent, and then any
of `local,DEVICE,NETWORK,BITS`, `tcp,ADDRESS,PORT` and `udp,ADDRESS,PORT`.
"""

import ctypes
import errno
import os
import socket
import struct
import sys

_IP_FREEBIND = 15
_RTM_NEWROUTE = 24
_REQUEST_ACK_CREATE = 0x405
_TABLE_LOCAL, _PROTOCOL_STATIC, _SCOPE_HOST, _TYPE_LOCAL = 255, 4, 254, 2
_DESTINATION, _DEVICE, _METRIC = 1, 4, 6


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _add_local_route(device: str, network: str, bits: int) -> None:
    """Add a local route, as `ip route add local NETWORK/BITS dev DEVICE metric 1` does."""
    family = _family(network)
    attributes = {
        _DESTINATION: socket.inet_pton(family, network),
        _DEVICE: struct.pack("I", socket.if_nametoindex(device)),
        _METRIC: struct.pack("I", 1),
    }
    route = struct.pack("8BI", family, bits, 0, 0, _TABLE_LOCAL, _PROTOCOL_STATIC, _SCOPE_HOST, _TYPE_LOCAL, 0)
    route += b"".join(struct.pack("HH", 4 + len(value), kind) + value for kind, value in attributes.items())
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(route), _RTM_NEWROUTE, _REQUEST_ACK_CREATE, 1, 0) + route)
        if code := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            raise OSError(code, os.strerror(code))


def _send_bound(parent: socket.socket, request: str, kind: str, address: str, port: int) -> None:
    with socket.socket(_family(address), socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as bound:
        bound.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        bound.bind((address, port))
        socket.send_fds(parent, [request.encode()], [bound.fileno()])


def main(user: str, network: str, channel: str, *requests: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    parent = socket.socket(fileno=int(channel))
    if libc.setns(int(user), 0) or libc.setns(int(network), 0):
        sys.exit(f"setns: {os.strerror(ctypes.get_errno())}")
    for request in requests:
        kind, *words, number = request.split(",")
        try:
            if kind == "local":
                _add_local_route(words[0], words[1], int(number))
            else:
                _send_bound(parent, request, kind, words[0], int(number))
        except OSError as error:
            if error.errno != errno.EAFNOSUPPORT:  # as on a kernel without IPv6
                sys.exit(f"{request}: {error.strerror}")


if __name__ == "__main__":
    main(*sys.argv[1:])
