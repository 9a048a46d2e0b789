"""Who a credential names."""

import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.run_tokens import digest, run_of
from fleetlog.actors.instance.seed import API_KEY
from fleetlog.actors.operations.access import browsers
from fleetlog.actors.operations.access.clients import ClientsUnreadable, clients_of
from fleetlog.actors.operations.caller import Caller, open_caller
from fleetlog.events.log.folds import Folds, fold
from fleetlog.events.oauth import ClientSeen
from fleetlog.events.rules.chat.inbox import Inbox

_SEEN_EVERY = timedelta(minutes=10)


@dataclass(frozen=True)
class Principal:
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
            yield replace(caller, person=self.client and f"client/{self.client}", cwd=self.cwd)


def identify(caller: Caller, token: str) -> Principal | None:
    if (key := caller.recorder.secret(API_KEY)) and hmac.compare_digest(digest(token), digest(key)):
        return Principal()
    if token.startswith(browsers.PREFIX):
        return Principal() if browsers.is_signed_in(caller, token) else None
    if signed := run_of(caller.instance, token):
        agent, run = signed
        is_open = agent in caller.settings.agents and any(w.run == run for w in fold(caller.log, Inbox(agent)).work)
        return Principal(agent, run, tools=caller.settings.agents[agent].tools) if is_open else None
    try:
        return _client(caller, digest(token))
    except ClientsUnreadable:
        return None


def _client(caller: Caller, wanted: str) -> Principal | None:
    clients, now = clients_of(folds := Folds(caller.log)).clients, caller.now()
    if not (name := next((name for name, client in clients.items() if client.token == wanted), None)):
        return None

    def is_news() -> bool:
        return name in clients and not ((seen := clients[name].seen) and now - seen < _SEEN_EVERY)

    folds.decide(lambda: [ClientSeen(client=name)] if is_news() else [], f"client/{name}")
    return Principal(client=name, tools=clients[name].tools) if name in clients else None
