"""The calls that the CLI makes to Linear directly, which work while the fleet is down."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from msgspec import Struct

from fleetlog.actors.connectors.linear.api import LinearClient
from fleetlog.actors.connectors.linear.conversion import details_of, labels_of, state_of
from fleetlog.actors.connectors.linear.sync import LinearSync
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.rules.tasks.issue_state import QUEUE_COLUMNS, queue_order, why_not_queued


class QueuedIssue(Struct, frozen=True, kw_only=True):
    """An issue in an agent's queue, as the terminal lists it."""

    identifier: str
    id: str
    title: str
    state: str
    priority: int
    url: str
    labels: tuple[str, ...]
    created: datetime
    waits: str | None


def client_of(caller: Caller, typed: str) -> LinearClient:
    """Return a client for the named agent. Only the operator may act as another agent."""
    agent = caller.known_agent(typed)
    if caller.principal.agent not in (None, agent):
        caller.must_be_operator("act in Linear as another agent")
    if not caller.settings.agents[agent].linear.enabled:
        raise Refused(f"{agent} has no Linear identity. `fleetlog agent identity {agent} --linear` gives it one.")
    return LinearClient(caller, agent)


def queued_issues(caller: Caller, agent: str) -> list[QueuedIssue]:
    """Return the agent's issues in the queue's columns, in the queue's order."""
    settings = caller.settings.linear
    ranked = []
    for remote in client_of(caller, agent).issues("Queue"):
        if (state := state_of(remote.state, settings)).column in QUEUE_COLUMNS:
            details = details_of(remote)
            labels = labels_of(remote, settings)
            row = QueuedIssue(
                **{name: getattr(remote, name) for name in ("identifier", "id", "title", "url")},
                state=state.name,
                priority=details.priority,
                labels=labels.names,
                created=details.created,
                waits=why_not_queued(state, labels, details),
            )
            ranked.append((queue_order(state, details), row))
    return [row for _, row in sorted(ranked, key=lambda pair: pair[0])]


@contextmanager
def synced(client: LinearClient, caller: Caller, issue: str) -> Iterator[None]:
    """Bring the log up to date with an issue before the block, and send the writes that it queued after it."""
    sync = LinearSync(caller)
    with sync.lock():
        sync.look_up(client, issue)
    yield
    with sync.lock():
        try:
            if problems := sync.write(client):
                raise Refused(problems[0])
        except Refused as refusal:
            raise Refused(f"{refusal} The change is kept, and a running fleet writes it once it can.") from None
