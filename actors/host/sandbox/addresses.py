"""Network addresses, and which of them lead to this machine."""

import socket
import time
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from threading import Thread

import psutil

Address = tuple[str, int]  # a host's name or IP address, and a port
IP = IPv4Address | IPv6Address

_LOOKUP_S = 1.0
# Where a cloud hands its servers their credentials.
_METADATA = (
    *("169.254.0.0/16", "168.63.129.16", "100.100.100.200", "192.0.0.192"),  # most, then Azure, Alibaba and Oracle
    *("fd00:ec2::/112", "fd20:ce::254", "fd00:42::42"),  # AWS, Google and Scaleway
    *("fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1", "fe80::a9fe:a9fe"),  # Oracle, Akamai and OpenStack
)
METADATA_NETWORKS = tuple(map(ip_network, _METADATA))


def parse_ip(host: str) -> IP | None:
    """Parse an IP address, without its zone and with an IPv4-mapped one as IPv4. A name gives None."""
    try:
        found = ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return getattr(found, "ipv4_mapped", None) or found


def host_ips() -> set[IP]:
    """Return the addresses of this machine's interfaces."""
    assigned = (each for interface in psutil.net_if_addrs().values() for each in interface)
    families = (socket.AF_INET, socket.AF_INET6)
    return {ip for each in assigned if each.family in families and (ip := parse_ip(each.address))}


def is_host_or_metadata(ip: IP, local_ips: Collection[IP]) -> bool:
    """Whether `ip` is the machine whose addresses are `local_ips`, or its cloud's metadata service."""
    return ip.is_loopback or ip.is_unspecified or ip in local_ips or any(ip in each for each in METADATA_NETWORKS)


def loopback_ips(host: str) -> list[IP]:
    """Return the loopback addresses that a host stands for, as far as that is known without DNS."""
    if host == "localhost" or host.endswith(".localhost"):
        return [ip_address("127.0.0.1"), ip_address("::1")]
    if (ip := parse_ip(host)) and ip.is_unspecified:
        return [ip_address("127.0.0.1" if ip.version == 4 else "::1")]
    return [ip] if ip and ip.is_loopback else []


def resolve(host: str) -> list[IP]:
    """Return a host's addresses, or none if its name is unknown."""
    with suppress(OSError, UnicodeError):
        return loopback_ips(host) or [
            ip
            for *_, sockaddr in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
            if (ip := parse_ip(str(sockaddr[0])))
        ]
    return []


def resolve_with_timeout(hosts: Collection[str]) -> dict[str, list[IP]]:
    """Resolve hosts in parallel. One whose name server is slow gets no address, so that a run still starts."""
    found: dict[str, list[IP]] = {host: [] for host in hosts}
    lookups = [Thread(target=lambda host=host: found.update({host: resolve(host)}), daemon=True) for host in found]
    deadline = time.monotonic() + _LOOKUP_S
    for lookup in lookups:
        lookup.start()
    for lookup in lookups:
        lookup.join(max(deadline - time.monotonic(), 0))
    return dict(found)


def name_servers() -> list[IP]:
    """Return the name servers that programs ask. With none configured, the C library asks loopback."""
    lines = list[str]()
    with suppress(OSError):
        lines = Path("/etc/resolv.conf").read_text(errors="replace").splitlines()
    named = (words[1] for words in map(str.split, lines) if len(words) > 1 and words[0] == "nameserver")
    return [ip for ip in map(parse_ip, named) if ip] or [ip_address("127.0.0.1")]


def format_address(address: Address) -> str:
    """Format an address as HOST:PORT, as in a URL or `allow_hosts`."""
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
