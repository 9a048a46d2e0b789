"""The connector's loop: for each agent with an identity, its writes at once and its poll in turn."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import structlog

from fleetlog.actors.connectors.linear.api import Denied, LinearClient, Outage, Rejected, credentials
from fleetlog.actors.connectors.linear.sync import LinearSync
from fleetlog.actors.instance.health import ConnectorHealth, forget_health, write_health
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.events.errors import Refused
from fleetlog.events.rules.tasks.board import Board

_IDLE = timedelta(seconds=2)  # a new key in .env is no event
# A refusal is not tried again until the key or the settings change, apart from a rare look.
_AFTER_A_REFUSAL = timedelta(minutes=15)
_BETWEEN_NUDGED_POLLS = timedelta(seconds=10)  # a busy workspace's webhooks must not use the rate limit up
_STALLED = timedelta(minutes=5)


@dataclass
class _LinearAccount:
    client: LinearClient
    poll_at: datetime
    write_at: datetime
    asked_at: datetime  # when its last poll began
    failures: int = 0
    last_poll: datetime | None = None
    tries: int = 0  # of writes that still wait
    unread: Sequence[str] = ()


class Connector:
    def __init__(self, caller: Caller, consumer: Consumer) -> None:
        self._caller = caller
        self._consumer = consumer
        self._board = consumer.folds.add(Board())
        self._sync = LinearSync(caller)
        self._access: object = None
        self._accounts: dict[str, _LinearAccount] = {}

    def act(self) -> timedelta | None:
        if self._consumer.control.stopping_since:
            return None
        self._configure()
        nudge = self._caller.instance.linear_nudge
        nudged = datetime.fromtimestamp(nudge.stat().st_mtime, UTC) if nudge.exists() else None
        for agent, account in self._accounts.items():
            now = self._caller.now()
            has_writes = any(issue.pending and issue.agent == agent for _, issue in self._board.issues)
            if nudged and account.last_poll and not account.failures and nudged > account.asked_at:
                account.poll_at = min(account.poll_at, account.asked_at + _BETWEEN_NUDGED_POLLS)
            if now >= account.poll_at or (has_writes and now >= account.write_at):
                with self._sync.turn():
                    self._attend(account)
                self._consumer.folds.catch_up()
        waits = [account.poll_at - self._caller.now() for account in self._accounts.values()]
        return min(_IDLE, *waits) if waits else None

    def _configure(self) -> None:
        caller, now = self._caller, self._caller.now()
        keys = {name: credentials(caller, name) for name, own in caller.settings.agents.items() if own.linear.enabled}
        if self._access == (access := (caller.settings.linear, keys)):
            return
        forget_health(caller.instance, "linear")
        self._access, self._sync = access, LinearSync(caller)
        self._accounts = {agent: _LinearAccount(LinearClient(caller, agent), now, now, now) for agent in keys}
        # All are known before any polls, so that an issue which passes between two agents is seen to.
        for agent, account in self._accounts.items():
            with suppress(Refused):
                self._sync.fleet[agent] = account.client.viewer
        with self._sync.turn():
            for agent in {issue.agent for _, issue in self._board.issues} - keys.keys():
                for task, issue in self._sync.of_agent(agent):
                    self._sync.drop(task, issue)

    def _attend(self, account: _LinearAccount) -> None:
        now, interval, client = self._caller.now, self._caller.settings.linear.poll, account.client
        try:
            unwritten = self._sync.write(client)
            if now() >= account.poll_at:
                account.asked_at = now()
                account.unread = self._sync.poll(client)
                account.last_poll, account.poll_at = account.last_poll if account.unread else now(), now() + interval
            account.failures, account.tries = 0, account.tries + 1 if unwritten else 0
            account.write_at = now() + _growing(account.tries, interval) if unwritten else now()
            problem = " ".join((*unwritten, *account.unread)) or None
        except (Outage, Denied, Rejected) as failure:
            account.failures, problem = account.failures + 1, str(failure)
            growing = _growing(account.failures, interval)
            wait = (failure.wait or growing) if isinstance(failure, Outage) else _AFTER_A_REFUSAL
            account.poll_at = account.write_at = now() + wait
            structlog.get_logger().warning("cannot reach Linear", agent=client.agent, problem=problem)
        name, stalls_at = f"linear/{client.agent}", account.poll_at + _STALLED
        write_health(
            self._caller.instance,
            ConnectorHealth(name=name, last_poll=account.last_poll, stalls_at=stalls_at, problem=problem),
        )


def _growing(failures: int, interval: timedelta) -> timedelta:
    return min(timedelta(seconds=2 ** min(failures - 1, 8)), max(interval, _IDLE))
