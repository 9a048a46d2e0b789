"""A sandbox's network: a namespace of its own, with a relay to each address of the host's that it is granted."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from uuid import uuid4

from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.addresses import (
    Address,
    host_ips,
    is_host_or_metadata,
    loopback_ips,
    name_servers,
    resolve_with_timeout,
)
from fleetlog.actors.host.sandbox.namespace import NetworkNamespace, PastaUnavailable, new_namespace
from fleetlog.actors.host.sandbox.proxy import HttpProxy
from fleetlog.actors.host.sandbox.relays import Handler

_PROXY: Address = ("127.0.0.2", 3128)
_DNS_PORT = 53


@dataclass(frozen=True)
class NetworkGrants:
    """What a sandbox may connect to."""

    is_open: bool = False  # to every other machine
    addresses: frozenset[Address] = frozenset()  # on the host or, where it is not open, anywhere
    aliases: tuple[str, ...] = ()  # the names that its /etc/hosts has for some of them
    proxy_env: Mapping[str, str] = field(default_factory=dict)  # the variables that name the operator's proxy


@dataclass(frozen=True)
class LaunchNetworkConfig:
    """How a program gets onto a network that has been set up."""

    namespace: NetworkNamespace | None = None  # under bubblewrap
    sockets: Mapping[Address, Path] = field(default_factory=dict)  # in a container
    proxy_env: Mapping[str, str] | None = None  # in place of the operator's, where there is no route
    without_pasta: str | None = None  # why an open network has only the proxy

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` with the sandbox's proxy variables in place of the operator's, where it has its own."""
        if self.proxy_env is None:
            return dict(env)
        return {name: value for name, value in env.items() if not name.lower().endswith("_proxy")} | {**self.proxy_env}


class SandboxNetworkManager(ExitStack):
    """A network that is set up when a program first needs it, and taken down at the end of the `with` block."""

    def __init__(self, grants: NetworkGrants, sockets_folder: Path | None = None) -> None:
        """Set up nothing yet. A container's network needs `sockets_folder`, which it must see at the same path."""
        super().__init__()
        self.grants = grants
        self._sockets_folder = sockets_folder
        self._access: LaunchNetworkConfig | None = None
        self._lock = Lock()

    def access(self, note: Callable[[str], None] = lambda _: None) -> LaunchNetworkConfig:
        """Return how a program gets onto the network, setting that up at the first call."""
        with self._lock:
            if not self._access:
                folder = self._sockets_folder
                self._access = self._for_container(folder) if folder else self._for_bubblewrap()
            if self._access.without_pasta:
                note(no_pasta_message(self._access.without_pasta))
            return self._access

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Set the network up while the block runs, since that is mostly waiting for other programs."""
        with ThreadPoolExecutor(1) as thread:
            access = thread.submit(self.access)
            yield
            access.result()

    def _for_bubblewrap(self) -> LaunchNetworkConfig:
        if not (self.grants.is_open or self.grants.addresses):
            return LaunchNetworkConfig(proxy_env={})
        inside = self.enter_context(new_namespace())
        without_pasta = None
        if self.grants.is_open:
            try:
                self.enter_context(inside.with_pasta())
            except PastaUnavailable as reason:
                without_pasta = str(reason)
            else:
                local_ips = host_ips()
                resolvers = [(str(ip), _DNS_PORT) for ip in name_servers() if is_host_or_metadata(ip, local_ips)]
                handlers = {each: relays.to_address(each) for each in resolvers} | self._to_the_host()
                self._serve(inside, handlers, resolvers, hides_host=True)
                return LaunchNetworkConfig(inside)
        handlers, proxy_env = self._without_a_route()
        self._serve(inside, handlers, (), hides_host=False)
        return LaunchNetworkConfig(inside, proxy_env=proxy_env, without_pasta=without_pasta)

    def _for_container(self, folder: Path) -> LaunchNetworkConfig:
        """Serve each relay on a Unix socket. The engine gives an open container its route and its DNS."""
        proxy_env = None
        if self.grants.is_open:
            handlers = self._to_loopback()
        else:
            handlers, proxy_env = self._without_a_route()
        sockets = {address: folder / f"{uuid4().hex[:6]}.sock" for address in handlers}
        self.enter_context(
            relays.serve_unix_sockets({sockets[address]: handler for address, handler in handlers.items()})
        )
        return LaunchNetworkConfig(sockets=sockets, proxy_env=proxy_env)

    def _serve(
        self,
        inside: NetworkNamespace,
        handlers: Mapping[Address, Handler],
        resolvers: Sequence[Address],
        *,
        hides_host: bool,
    ) -> None:
        listeners = dict[socket.socket, Handler]()
        for address, bound in inside.bind(list(handlers), resolvers, hides_host=hides_host):
            self.enter_context(bound)
            if bound.type == socket.SOCK_DGRAM:
                self.enter_context(relays.forwarding_queries(bound, address))
            else:
                listeners[bound] = handlers[address]
        self.enter_context(relays.accepting(listeners))

    def _to_loopback(self) -> dict[Address, Handler]:
        granted = sorted(self.grants.addresses)  # so that `localhost`, which tries both addresses, comes last and wins
        return {(str(ip), port): relays.to_address((host, port)) for host, port in granted for ip in loopback_ips(host)}

    def _to_the_host(self) -> dict[Address, Handler]:
        """Return relays for loopback, and for each granted name or address that leads to the host in another way."""
        others = [(host, port) for host, port in self.grants.addresses if not loopback_ips(host)]
        found = resolve_with_timeout({host for host, _ in others})
        local_ips = host_ips()
        on_host = (
            (ip, host, port) for host, port in others for ip in found[host] if is_host_or_metadata(ip, local_ips)
        )
        bindable = (each for each in on_host if each[0].version == 4 or not each[0].is_link_local)
        named = {(str(ip), port): relays.to_address((host, port)) for ip, host, port in bindable}
        return named | self._to_loopback()

    def _without_a_route(self) -> tuple[dict[Address, Handler], dict[str, str]]:
        """Return relays for loopback and a proxy for the rest, with the variables that name that proxy."""
        grants = self.grants
        handlers = self._to_loopback()
        if not grants.is_open and all(loopback_ips(host) for host, _ in grants.addresses):
            return handlers, {}
        direct = dict.fromkeys(("localhost", "127.0.0.1", "::1", *(host for host, _ in handlers), *grants.aliases))
        env = dict.fromkeys(("http_proxy", "https_proxy"), "http://{}:{}".format(*_PROXY))
        env["no_proxy"] = ",".join(direct)
        env |= {name.upper(): value for name, value in env.items()} | {"NODE_USE_ENV_PROXY": "1"}
        return handlers | {_PROXY: HttpProxy(grants.addresses, grants.is_open, grants.proxy_env)}, env


def no_pasta_message(reason: str) -> str:
    """Return the message that says what a sandbox lacks without pasta, and how to get it."""
    return (
        f"Only HTTP and HTTPS leave the sandbox, through a proxy, because {reason}. For SSH, DNS and other protocols,"
        " install pasta (`sudo apt install passt`) and see that it can open /dev/net/tun."
    )
