"""The hosts and local ports that a sandboxed run is granted."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from fleetlog.actors.agent.environment.configured_urls import TrustedSettingsFiles, model_urls, other_urls
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.agent.sidecars.pool import RunningSidecar
from fleetlog.actors.host.sandbox.addresses import Address
from fleetlog.actors.host.sandbox.network import NetworkGrants, SandboxNetworkManager
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.instance.assets.runner_settings import Table
from fleetlog.actors.instance.identity import web_url
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.events.errors import Refused
from fleetlog.events.settings import AgentSettings, Settings

_PROXY_VARIABLE = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)


@dataclass(frozen=True)
class NetworkPolicy:
    """The settings, variables and servers that decide which addresses a run may reach."""

    settings: Settings
    agent_settings: AgentSettings
    runner: RunnerSpec
    env: Mapping[str, str]
    servers: Sequence[McpServerConfig]
    layered: Table  # the runner's settings, from the operator's layers
    path_policy: PathPolicy
    sidecars: Sequence[RunningSidecar] = ()

    def grants(self) -> NetworkGrants:
        """Collect the addresses that the run may connect to."""
        agent_settings = self.agent_settings
        env = self.env
        files = TrustedSettingsFiles(env, self.path_policy, is_trusted=not agent_settings.login_dir)
        urls = list[str]()
        calls_from_inside = not self.runner.traits.calls_model
        if calls_from_inside:
            urls += [env.get("FLEETLOG_MCP_URL", ""), *model_urls(self.runner.settings, files, self.layered)]
        if agent_settings.network:
            urls += other_urls(self.runner.settings, files, self.layered)
            urls += [server.url for server in self.servers if server.url and calls_from_inside]
            urls += self._github_urls()
        else:
            urls += self.runner.model_hosts
        sidecars = self._sidecar_grants()
        addresses = {*_addresses_among(urls), *map(address_of, agent_settings.allow_hosts), *sidecars.addresses}
        proxy_env = {name: value for name, value in env.items() if _PROXY_VARIABLE.fullmatch(name)}
        return NetworkGrants(agent_settings.network, frozenset(addresses), sidecars.aliases, proxy_env)

    @contextmanager
    def networks(self, given: Path) -> Iterator[dict[bool, SandboxNetworkManager]]:
        """Yield the run's networks, by whether each is open.

        The built-in loop's contained commands use the closed one.
        """
        folder = given if self.agent_settings.sandbox == "container" else None
        with (
            SandboxNetworkManager(self.grants(), folder) as main,
            SandboxNetworkManager(self._sidecar_grants(), folder) as contained,
        ):
            yield {False: contained} | {self.agent_settings.network: main}

    def _sidecar_grants(self) -> NetworkGrants:
        starts = [each.start for each in self.sidecars]
        addresses = frozenset((start.host, start.port) for start in starts if start.host and start.port)
        return NetworkGrants(False, addresses, tuple(name for each in self.sidecars for name in each.sidecar.hosts))

    def _github_urls(self) -> list[str]:
        has_identity = self.agent_settings.github.app or "GH_TOKEN" in self.env
        return [self.settings.github.api_url, web_url(self.settings)] if has_identity else []


def address_of(typed: str) -> Address:
    """Return the address in a URL, or of a host with or without its port."""
    with suppress(ValueError):
        url = urlsplit(typed if "://" in typed else f"https://{typed}")
        web_port = 80 if url.scheme in ("http", "ws") else 443
        default_port = 1080 if url.scheme.startswith("socks") else web_port
        if url.hostname:
            return url.hostname, url.port or default_port
    raise Refused("An entry of allow_hosts, or a server's URL, is no address. Write it as HOST:PORT, or [::1]:PORT.")


def _addresses_among(urls: Iterable[str]) -> Iterator[Address]:
    """Yield the address of each URL, passing over what is none. The program that is given that reports it."""
    for url in urls:
        with suppress(Refused):
            yield address_of(url)
