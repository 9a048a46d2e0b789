"""Ending runs and workflows, and closing the messages that wait."""

from collections import Counter

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.messages import MessageReceived, StopRequested
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.scheduling import workflow_endings
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.tasks import SCRIPTS
from fleetlog.events.telegram import ChatAddress
from fleetlog.events.workflows import WorkflowEnded


def stop_work(
    caller: Caller,
    agent: str | None = None,
    conversation: str | None = None,
    place: ChatAddress | None = None,
    jobs: bool = False,
) -> dict[str, int]:
    """End the runs and the workflows, and close the waiting messages, of one agent or all. Returns how much each had.

    `conversation` narrows that to one, and `place` to those that have a message from a topic. `jobs` adds the
    background work back.
    """
    caller.must_be_operator("stop an agent")
    scope = _StopScope(caller.known_agent(agent) if agent else None, conversation, place, jobs)
    # First, or a subagent that is stopped would tell its parent so, and start another run.
    workflows = _stop_workflows(caller, scope)
    return workflows | _stop_runs(caller, scope)


class _StopScope(Struct, frozen=True):
    agent: str | None
    conversation: str | None
    place: ChatAddress | None
    jobs: bool

    @property
    def is_narrowed(self) -> bool:
        return bool(self.conversation or self.place)

    def has(self, message: MessageReceived | None) -> bool:
        if not message:
            return False
        return message.conversation == self.conversation or bool(message.origin and message.origin.place == self.place)


def _stop_workflows(caller: Caller, scope: _StopScope) -> Counter[str]:
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)
    owners: dict[str, str] = {}

    def is_meant(workflow: OpenWorkflowState) -> bool:
        begun = workflow.begun
        owners[workflow.id] = begun.agent or workflow.id
        return scope.agent in (None, begun.agent) and (not scope.is_narrowed or scope.has(begun.message))

    events = [record.event for record in folds.decide(lambda: workflow_endings.stop(scheduler, is_meant), caller.by)]
    return Counter(owners[event.workflow] for event in events if isinstance(event, WorkflowEnded))


def _stop_runs(caller: Caller, scope: _StopScope) -> Counter[str]:
    folds = StateTracker(caller.log)
    agents = [scope.agent] if scope.agent else [*caller.settings.agents, SCRIPTS]
    inboxes = [folds.add(Inbox(name)) for name in agents]
    counts: Counter[StopRequested] = Counter()

    def requests() -> list[StopRequested]:
        counts.clear()
        for inbox in inboxes:
            if not scope.is_narrowed:
                counts.update(StopRequested(agent=inbox.agent) for _ in inbox.work)
            elif scope.jobs:
                request = StopRequested(agent=inbox.agent, conversation=scope.conversation, jobs=True)
                counts.update(request for _ in inbox.jobs)
            for message in filter(scope.has, (turn.message for turn in inbox.turns.values())):
                counts[StopRequested(agent=inbox.agent, conversation=message.conversation)] += 1
        return list(counts)

    folds.decide(requests, caller.by)
    return Counter(request.agent for request in counts.elements())
