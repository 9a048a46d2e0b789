"""Who a credential names."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.run_tokens import digest, run_of
from fleetlog.actors.instance.seed import API_KEY
from fleetlog.actors.operations.access import browsers
from fleetlog.actors.operations.access.clients import ClientsUnreadable, clients_of
from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.log.folds import Folds, fold
from fleetlog.events.oauth import ClientSeen
from fleetlog.events.rules.chat.inbox import Inbox

_SEEN_EVERY = timedelta(minutes=10)


@dataclass(frozen=True)
class Credential:
    """With neither an agent nor a client, the operator."""

    agent: str | None = None
    run: str | None = None
    client: str | None = None
    tools: tuple[str, ...] = ()  # patterns; with none, every tool
    cwd: Path | None = None

    @property
    def is_operator(self) -> bool:
        return not (self.agent or self.client)

    @contextmanager
    def calling(self, instance: Instance) -> Iterator[Caller]:
        with open_caller(instance, self.agent, self.run) as caller:
            yield caller.acting_for(self.client and f"client/{self.client}").in_folder(self.cwd)


def identify(fleet: OpenInstance, token: str) -> Credential | None:
    if (key := fleet.recorder.secret(API_KEY)) and hmac.compare_digest(digest(token), digest(key)):
        return Credential()
    if token.startswith(browsers.PREFIX):
        return Credential() if browsers.is_signed_in(fleet, token) else None
    if signed := run_of(fleet.instance, token):
        agent, run = signed
        is_open = agent in fleet.settings.agents and any(w.run == run for w in fold(fleet.log, Inbox(agent)).work)
        return Credential(agent, run, tools=fleet.settings.agents[agent].tools) if is_open else None
    try:
        return _client(fleet, digest(token))
    except ClientsUnreadable:
        return None


def _client(fleet: OpenInstance, wanted: str) -> Credential | None:
    clients, now = clients_of(folds := Folds(fleet.log)).clients, fleet.now()
    if not (name := next((name for name, client in clients.items() if client.token == wanted), None)):
        return None

    def is_news() -> bool:
        return name in clients and not ((seen := clients[name].seen) and now - seen < _SEEN_EVERY)

    folds.decide(lambda: [ClientSeen(client=name)] if is_news() else [], f"client/{name}")
    return Credential(client=name, tools=clients[name].tools) if name in clients else None
