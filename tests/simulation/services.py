"""Telegram and Linear in memory, behind the calls that the real outbox sender and the real sync make."""

from copy import copy
from datetime import timedelta
from types import SimpleNamespace

from fleetlog.actors.connectors.linear.schema import (
    LinearComment,
    LinearHistoryEntry,
    LinearIssue,
    LinearPage,
    LinearPageInfo,
    LinearTeam,
    LinearUser,
    LinearWorkflowState,
)
from fleetlog.actors.host.service_errors import ServiceOutageError

_KINDS = {"Ready": "unstarted", "In Progress": "started", "To deploy": "started", "Done": "completed"}
STATES = {name: LinearWorkflowState(name, name, kind) for name, kind in _KINDS.items()}
ADA, PERSON = LinearUser("u-ada", "ada"), LinearUser("u-kim", "kim")


class FakeBot:
    """The Telegram client's calls, kept in memory, with fault points."""

    name = "shared"

    def __init__(self, posted, fault):
        self._posted, self._fault = posted, fault

    def call(self, _kind, _method, text, **_):
        self._fault("service.before")
        self._posted.append(text)
        self._fault("service.after")
        return SimpleNamespace(message_id=len(self._posted))


class FakeLinear:
    """Linear's issues, comments and history, in memory."""

    def __init__(self, clock):
        self._clock, self._last = clock, clock()
        self.issues, self.comments, self.history = {}, {}, {}
        self.closed_over_a_box = []

    def _now(self):
        self._last = max(self._clock(), self._last + timedelta(microseconds=1))
        return self._last

    def add(self, description):
        name, now, nothing = f"OPS-{len(self.issues) + 1}", self._now(), LinearPage([], LinearPageInfo())
        facts = name, name, "An issue", "", 3, now, now, LinearTeam("t", "OPS"), STATES["Ready"], nothing, nothing
        self.issues[name] = LinearIssue(*facts, description=description, assignee=ADA, creator=PERSON)
        self.comments[name], self.history[name] = {}, []

    def update(self, name, by, description=None, stateId=None):
        issue = self.issues[name]
        issue.description, issue.updated_at = description or issue.description, self._now()
        if stateId:
            issue.state = STATES[stateId]
            self.history[name].append(LinearHistoryEntry(issue.updated_at, by.id, issue.state))
        if stateId == "Done" and "[ ]" in issue.description:
            self.closed_over_a_box.append(name)

    def comment(self, id, issueId, body):
        self.comments[issueId].setdefault(id, LinearComment(id, body, self._now(), ADA))


class FakeLinearClient:
    """The Linear client's calls, answered from memory, with fault points."""

    agent, viewer = "ada", ADA

    def __init__(self, tracker, fault, is_down):
        self._tracker, self._fault, self._is_down = tracker, fault, is_down

    def issue(self, name):
        return copy(self._tracker.issues[name])

    def issues(self, _operation, filter=None, **_):
        known = self._tracker.issues.values()
        return [self.issue(i.id) for i in known if (i.id in filter["id"]["in"] if filter else not i.state.is_closed)]

    def each(self, _kind, operation, id):
        if operation == "States":
            return iter(STATES.values())
        lists = {"Comments": self._tracker.comments[id].values(), "History": self._tracker.history[id]}
        return iter(lists.get(operation, ()))

    def change(self, operation, input, id=None):
        self._fault("service.before")
        if operation == "Comment":
            self._tracker.comment(**input)
        else:
            self._tracker.update(id, ADA, **input)
        self._fault("service.after")
        if self._is_down():
            raise ServiceOutageError("The answer was lost.")
