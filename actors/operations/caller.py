"""The caller of an operation: a principal on an open instance, with the checks of what it may do.

Every command loads this file, so the rules that few of them need are imported where they are used.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.recorder import ConfigChangeRecorder
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.principal import OPERATOR, Principal
from fleetlog.actors.operations.relocation import follow_move
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event, Record
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.log.protocol import AppendRequest, EventFilter, record_at
from fleetlog.events.messages import MessageReceived
from fleetlog.events.origins import WorkOrigin
from fleetlog.events.rules.access.owners import WHERE_OWNERS_ARE_LISTED, is_owner
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.routing import default_address
from fleetlog.events.rules.fleet.control import FleetControlState
from fleetlog.events.runs import trigger_seq
from fleetlog.events.telegram import ChatAddress


@dataclass(frozen=True)
class Caller(OpenInstance):
    """An open instance with the principal that acts on it.

    A function that checks a permission, or records who did something, takes this. Any other takes an `OpenInstance`.
    """

    principal: Principal = field(default_factory=Principal)

    @property
    def by(self) -> str:
        """The name under which this caller's events are recorded."""
        return self.principal.name

    def acting_for(self, person: str | None) -> Self:
        return replace(self, principal=replace(self.principal, person=person))

    def as_operator(self) -> Self:
        """Return a caller that may read everything, for an operation which then hides what this one may not."""
        return replace(self, principal=Principal())

    def in_folder(self, cwd: Path | None) -> Self:
        return replace(self, principal=replace(self.principal, cwd=cwd))

    @property
    def _trigger_record(self) -> Record | None:
        return record_at(self.log, seq) if (seq := trigger_seq(self.principal.run or "")) else None

    @property
    def trigger(self) -> Event | None:
        """The message or job that the calling run serves."""
        return record.event if (record := self._trigger_record) else None

    @property
    def trigger_message(self) -> MessageReceived | None:
        """The trigger, if that is a message."""
        return trigger if isinstance(trigger := self.trigger, MessageReceived) else None

    @property
    def reply_place(self) -> ChatAddress | None:
        """Where in Telegram this caller asks a person: where its run was asked, or else its usual place."""
        message = self.trigger_message
        return (
            message.origin.place if message and message.origin else default_address(self.settings, self.principal.agent)
        )

    @property
    def cause(self) -> int | None:
        """The seq at which the calling run started."""
        work = fold(self.log, Inbox(self.principal.agent)).work if self.principal.agent and self.principal.run else []
        return next((each.started for each in work if each.run == self.principal.run), None)

    @property
    def work_origin(self) -> WorkOrigin | None:
        """What the calling run goes back to, and so all that it sets in motion. None for a person."""
        if not (trigger := self._trigger_record):
            return None
        starts = EventFilter(
            trigger.seq, None, [trigger.stream], ["run.started"], having=("run", self.principal.run or "")
        )
        return next((getattr(each.event, "work_origin", None) for each in self.log.read(starts).records), None)

    @property
    def answers_a_person(self) -> bool:
        """Whether the calling run answers a person's own message, so that what it does may have been asked for."""
        return bool((message := self.trigger_message) and not message.hops)

    @property
    def began(self) -> int:
        """The seq before which the calling agent's name was a removed agent's. It is 0 for a person."""
        return fold(self.log, Inbox(self.principal.agent)).began if self.principal.agent else 0

    def is_agent_of(self, record: Record) -> bool:
        """Say whether an event is the calling agent's own, and not that of a removed agent of its name."""
        return self.principal.agent == getattr(record.event, "agent", "") and record.seq > self.began

    def is_key_used(self, key: str) -> bool:
        """Say whether events are stored under an idempotency key. An empty append returns them."""
        return bool(self.log.append(AppendRequest([], self.by, key=key)))

    def next_hop(self) -> int:
        """Return the hop count for new work.

        Agents that keep making work for each other, or for themselves, are refused here, and the operator is told.
        """
        hops = getattr(self.trigger, "hops", 0) + 1 if self.principal.agent else 0
        if hops > (limit := self.settings.fleet.hops):
            self._alert_to_hops(limit)
            raise Refused(f"Agents have handed this work on {limit} times, the limit. Finish it, or ask a person.")
        return hops

    def _alert_to_hops(self, limit: int) -> None:
        from fleetlog.events.rules.budget.origins import hop_alert

        if origin := self.work_origin:
            folds = StateTracker(self.log)
            control = folds.add(FleetControlState())
            folds.decide(lambda: hop_alert(control, origin, limit, self.now()), self.by)

    def must_be_operator(self, action: str) -> None:
        if self.principal.agent:
            raise Refused(f"Only the operator can {action}, and this call comes from a run of {self.principal.agent}.")

    @property
    def lacks_private_grant(self) -> bool:
        """Whether this is an MCP client that the operator has not allowed to read private conversations."""
        from fleetlog.events.rules.access.clients import OAuthClientsState

        kind, _, name = (self.principal.person or "").partition("/")
        if kind != "client":
            return False
        client = fold(self.log, OAuthClientsState()).clients.get(name)
        return not (client and client.reads_private)

    def must_read_all_private(self) -> None:
        self.must_be_operator("read another agent's private conversations")
        if self.lacks_private_grant:
            client = self.by.removeprefix("client/")
            raise Refused(
                f"That is private. The operator can allow it: `fleetlog mcp clients grant {client} --private`."
            )

    @property
    def reads_transcripts(self) -> bool:
        """Whether the caller may read the operator's own sessions. Someone in Telegram may be asking in a group."""
        if agent := self.principal.agent:
            return agent in (name.strip().lower() for name in self.settings.transcripts.readers)
        return self.by == OPERATOR or (self.by.startswith("client/") and not self.lacks_private_grant)

    def must_read_transcripts(self) -> None:
        if self.reads_transcripts:
            return
        if agent := self.principal.agent:
            raise Refused(f"That is private. The operator can allow it by adding {agent} to transcripts.readers.")
        self.must_read_all_private()
        raise Refused("That is private. The web app and the terminal show it.")

    def must_be_owner(self, action: str) -> None:
        self.must_be_operator(action)
        if not is_owner(self.settings, self.principal.person):
            raise Refused(f"Only an owner can {action}. {WHERE_OWNERS_ARE_LISTED}")


@contextmanager
def open_caller(instance: Instance, agent: str | None = None, run: str | None = None) -> Iterator[Caller]:
    """Open an instance for the operator or, given an agent, for one of its runs."""
    if not instance.exists():
        raise Refused(
            f"There is no Fleetlog instance in {instance.root}. `fleetlog up` or `fleetlog init` creates one,"
            " and --root DIR names another."
        )
    with instance.open_log(SecretMasker()) as log:
        # A file does not say who edited it, and it is the operator's.
        caller = Caller(
            instance, log, ConfigChangeRecorder(instance, log, os.environ, by=OPERATOR), Principal(agent, run)
        )
        caller.refresh_settings()
        follow_move(instance, log)
        log.before_append = caller.recorder.learn_new_secrets  # a command can wait long for its input
        if agent:
            caller.recorder.learn_secrets_of(agent)
        yield caller


def own_agent(instance: Instance) -> str | None:
    """Return the agent in whose run on this instance the process is, if any."""
    return os.environ.get("FLEETLOG_AGENT") if os.environ.get(FLEET_MARK) == instance.id else None


def open_own_caller(instance: Instance) -> AbstractContextManager[Caller]:
    """Open an instance for the operator or, inside one of the instance's runs, for that run's agent."""
    agent = own_agent(instance)
    return open_caller(instance, agent, os.environ.get("FLEETLOG_RUN") if agent else None)
