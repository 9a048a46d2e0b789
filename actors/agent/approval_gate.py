"""A run's requests for approval. Each ends with an answer, with a timeout, or with the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.actors.host.sandbox.path_policy import resolve_path
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.approvals import ApprovalRequested
from fleetlog.events.duration import format_duration
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.chat import approvals
from fleetlog.events.rules.chat.approvals import ApprovalsState
from fleetlog.events.rules.chat.routing import default_address
from fleetlog.events.rules.fleet.configuration import SettingsState
from fleetlog.events.settings import AgentSettings
from fleetlog.events.telegram import ChatAddress
from fleetlog.events.text import Text

_TICK_S = 0.25


@dataclass
class ApprovalGate:
    """The `Approver` of one run: it records each request in the log, and waits for a person's answer."""

    consumer: EventConsumer
    agent: str
    run: str
    started: int | None
    place: ChatAddress | None = None  # where the run's message came from
    root: Path = Path("/")
    is_unattended: bool = False  # after one request that nobody answered, the run waits for no other

    @cached_property
    def _folds(self) -> StateTracker:
        return StateTracker(self.consumer.log)

    @property
    def _agent_settings(self) -> AgentSettings:
        return self._folds.add(SettingsState()).settings.agents.get(self.agent, AgentSettings())

    def folders(self) -> Sequence[Path]:
        """Return the folders in the agent's `allow_dirs`, as the settings are now."""
        self._folds.add(SettingsState())
        self._folds.catch_up()
        return [resolve_path(self.root, folder) for folder in self._agent_settings.allow_dirs]

    def approve(self, action: str, folder: Path | None, cancel: CancelToken) -> None:
        """Ask for approval of an action, and wait. Raises Refused unless the answer is yes."""
        if self.is_unattended:
            raise Refused(
                "That needs approval, and nobody is there to give it. Go on without it, or say what you need."
            )
        consumer, folds = self.consumer, self._folds
        timeout = self._agent_settings.approval_wait
        state = folds.add(ApprovalsState())
        deadline = consumer.now() + timeout
        request = ApprovalRequested(
            approval="",
            text=Text.of(action),
            agent=self.agent,
            run=self.run,
            place=self.place or default_address(folds.add(SettingsState()).settings, self.agent),
            holds_run=True,
            folder=Text.of(str(folder)) if folder else None,
        )
        stored = consumer.decide_on(folds, lambda: approvals.request(state, request), self.started)[0].event
        assert isinstance(stored, ApprovalRequested)
        while stored.approval in state.waiting and not cancel.reason and deadline - consumer.now() > timedelta(0):
            folds.take(consumer.log.wait(folds.unseen(), _TICK_S))
        if self.withdraw():
            self.is_unattended = not cancel.reason
            raise Refused(
                f"Nobody approved that within {format_duration(timeout)}. Go on without it, or say what you need."
            )
        if not state.answers[stored.approval]:
            raise Refused("The operator denied that. Do not try it another way.")

    def withdraw(self) -> bool:
        """Withdraw the run's open requests. True if there was one."""
        state = self._folds.add(ApprovalsState())
        return bool(self.consumer.decide_on(self._folds, lambda: approvals.withdraw(state, self.run), self.started))
