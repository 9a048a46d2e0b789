"""The events that bring what the log knows of an issue level with what Linear shows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from fleetlog.actors.connectors.linear.api import LinearClient
from fleetlog.actors.connectors.linear.facts import comment_of, details_of, labels_of, state_of
from fleetlog.actors.connectors.linear.schema import HistoryEntry, LinearComment, LinearIssue, LinearUser
from fleetlog.events import linear
from fleetlog.events.event import Event
from fleetlog.events.linear import Assignee, IssueDetails
from fleetlog.events.log.codec import enc_hook
from fleetlog.events.log.file import LogFile
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.settings import LinearSettings
from fleetlog.events.text import Text


@dataclass(frozen=True)
class IssueDiffer:
    """Turns the difference between an issue in Linear and the log's copy into events."""

    log: LogFile
    settings: LinearSettings
    client: LinearClient
    fleet: Mapping[str, LinearUser]  # each agent's user, where Linear has named it

    def first_sight(self, task: str, remote: LinearIssue) -> list[Event]:
        seen = linear.IssueSeen(
            task=task,
            details=details_of(remote),
            state=state_of(remote.state, self.settings),
            labels=labels_of(remote, self.settings),
            assignee=self.assignee(remote),
            comments=tuple(map(comment_of, self._remarks(remote))),
        )
        return [seen]

    def since(self, task: str, known: Issue, remote: LinearIssue, *, deep: bool, own: bool = False) -> list[Event]:
        """`deep` also reads comments and history. `own` says that the fleet has just written to the issue."""
        events: list[Event] = []
        if self._spelled(details := details_of(remote)) != self._spelled(known.details):
            events.append(linear.IssueEdited(task=task, own=own, details=details))
        events += self._states(task, known, remote, deep, own)
        if (labels := labels_of(remote, self.settings)) != known.labels:
            events.append(linear.LabelsChanged(task=task, own=own, labels=labels))
        if (assignee := self.assignee(remote, known)) != known.assignee:
            events.append(linear.AssigneeChanged(task=task, own=own, assignee=assignee))
        remarks = (remark for remark in (self._remarks(remote) if deep else ()) if remark.id not in known.comment_ids)
        return [*events, *(self._commented(task, known, remark) for remark in remarks)]

    def assignee(self, remote: LinearIssue, known: Issue | None = None) -> Assignee:
        """Of agents that share one account, the one that had the issue keeps it, and else the first gets it."""
        for user in filter(None, (remote.delegate, remote.assignee)):
            if agents := [agent for agent, own in self.fleet.items() if own.id == user.id]:
                return Assignee(known.agent if known and known.agent in agents else agents[0], user.id)
            if known and known.agent not in self.fleet and known.assignee == Assignee(known.agent, user.id):
                return known.assignee  # the terminal asks as one agent, and knows no other's user
        return Assignee(None, remote.assignee.id if remote.assignee else None)

    def _states(self, task: str, known: Issue, remote: LinearIssue, deep: bool, own: bool) -> list[Event]:
        """Also those that it passed through between two polls."""
        history = self.client.each(HistoryEntry, "History", id=remote.id) if deep else ()
        moves = sorted((each for each in history if each.created_at > known.since), key=lambda each: each.created_at)
        steps = [(move.to_state, move.created_at, self._is_ours(move.actor_id)) for move in moves if move.to_state]
        # History is read after the issue, and what it has beyond that is for the next poll.
        steps = [step for step in steps if step[1] <= remote.updated_at]
        events, current = list[Event](), known.state
        for step, time, is_ours in (*steps, (remote.state, remote.updated_at, own)):
            if (state := state_of(step, self.settings)) != current:
                events.append(
                    linear.StateChanged(task=task, state=state, previous=current.name, own=is_ours, occurred_at=time)
                )
                current = state
        return events

    def _commented(self, task: str, known: Issue, remark: LinearComment) -> Event:
        user = self.fleet.get(known.agent)
        names = "|".join(
            re.escape(name) for name in (known.agent, *((user.name, user.display_name) if user else ())) if name
        )
        return linear.Commented(
            task=task,
            own=self._is_ours(remark.user.id if remark.user else None),
            occurred_at=remark.created_at,
            comment=comment_of(remark),
            # Linear stores a mention as the address of a profile.
            calls_agent=bool(re.search(rf"(?:(?<!\w)@|/profiles/)(?:{names})(?![\w-])", remark.body, re.IGNORECASE)),
        )

    def _remarks(self, remote: LinearIssue) -> list[LinearComment]:
        return sorted(
            self.client.each(LinearComment, "Comments", id=remote.id),
            key=lambda each: each.created_at or remote.created_at,
        )

    def _is_ours(self, user: str | None) -> bool:
        return any(own.id == user for own in self.fleet.values())

    def _spelled(self, details: IssueDetails) -> object:
        def body(text: Text) -> bytes:
            return self.log.masker.mask_bytes(self.log.bodies([text])[0] or b"")

        return msgspec.to_builtins(details, enc_hook=enc_hook(body))
