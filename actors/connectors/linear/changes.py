"""Works out the events that bring the log's copy of an issue up to date with Linear."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from fleetlog.actors.connectors.linear.api import LinearClient
from fleetlog.actors.connectors.linear.conversion import comment_of, details_of, labels_of, state_of
from fleetlog.actors.connectors.linear.schema import LinearComment, LinearHistoryEntry, LinearIssue, LinearUser
from fleetlog.events import linear
from fleetlog.events.event import Event
from fleetlog.events.linear import IssueAssignee, IssueDetails
from fleetlog.events.log.codec import enc_hook
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.settings import LinearSettings
from fleetlog.events.text import Text


@dataclass(frozen=True)
class IssueDiffer:
    """Turns the difference between an issue in Linear and the log's copy into events."""

    log: SqliteEventLog
    settings: LinearSettings
    client: LinearClient
    agent_users: Mapping[str, LinearUser]  # each agent's Linear user, as far as they are known

    def first_seen(self, task: str, remote: LinearIssue) -> list[Event]:
        """Return the event that records an issue for the first time."""
        seen = linear.IssueSeen(
            task=task,
            details=details_of(remote),
            state=state_of(remote.state, self.settings),
            labels=labels_of(remote, self.settings),
            assignee=self.assignee(remote),
            comments=tuple(map(comment_of, self._comments(remote))),
        )
        return [seen]

    def since(self, task: str, known: Issue, remote: LinearIssue, *, deep: bool, own: bool = False) -> list[Event]:
        """Return the events for what has changed in a known issue.

        `deep` also reads its comments and history. `own` says that the fleet has just written to the issue.
        """
        events: list[Event] = []
        details = details_of(remote)
        if self._comparable(details) != self._comparable(known.details):
            events.append(linear.IssueEdited(task=task, own=own, details=details))
        events += self._state_changes(task, known, remote, deep, own)
        if (labels := labels_of(remote, self.settings)) != known.labels:
            events.append(linear.IssueLabelsChanged(task=task, own=own, labels=labels))
        if (assignee := self.assignee(remote, known)) != known.assignee:
            events.append(linear.IssueAssigneeChanged(task=task, own=own, assignee=assignee))
        if deep:
            new_comments = (comment for comment in self._comments(remote) if comment.id not in known.comment_ids)
            events += [self._commented(task, known, comment) for comment in new_comments]
        return events

    def assignee(self, remote: LinearIssue, known: Issue | None = None) -> IssueAssignee:
        """Work out which agent, if any, has the issue.

        Of agents that share one account, the one that had the issue keeps it. If none had, the first gets it.
        """
        for user in filter(None, (remote.delegate, remote.assignee)):
            if agents := [agent for agent, account in self.agent_users.items() if account.id == user.id]:
                return IssueAssignee(known.agent if known and known.agent in agents else agents[0], user.id)
            if known and known.agent not in self.agent_users and known.assignee == IssueAssignee(known.agent, user.id):
                return known.assignee  # the CLI acts as one agent, and does not know the others' users
        return IssueAssignee(None, remote.assignee.id if remote.assignee else None)

    def _state_changes(self, task: str, known: Issue, remote: LinearIssue, deep: bool, own: bool) -> list[Event]:
        """Return the issue's changes of state, including those that it passed through between two polls."""
        history = self.client.each(LinearHistoryEntry, "History", id=remote.id) if deep else ()
        entries = sorted((each for each in history if each.created_at > known.since), key=lambda each: each.created_at)
        steps = [
            (entry.to_state, entry.created_at, self._is_ours(entry.actor_id)) for entry in entries if entry.to_state
        ]
        # The history is read after the issue, so entries that are newer than the issue wait for the next poll.
        steps = [step for step in steps if step[1] <= remote.updated_at]
        events: list[Event] = []
        current = known.state
        for step, time, is_ours in (*steps, (remote.state, remote.updated_at, own)):
            if (state := state_of(step, self.settings)) != current:
                events.append(
                    linear.IssueStateChanged(
                        task=task, state=state, previous=current.name, own=is_ours, occurred_at=time
                    )
                )
                current = state
        return events

    def _commented(self, task: str, known: Issue, comment: LinearComment) -> Event:
        user = self.agent_users.get(known.agent)
        user_names = (user.name, user.display_name) if user else ()
        names = "|".join(re.escape(name) for name in (known.agent, *user_names) if name)
        return linear.IssueCommented(
            task=task,
            own=self._is_ours(comment.user.id if comment.user else None),
            occurred_at=comment.created_at,
            comment=comment_of(comment),
            # Linear stores a mention as the address of a profile.
            calls_agent=bool(re.search(rf"(?:(?<!\w)@|/profiles/)(?:{names})(?![\w-])", comment.body, re.IGNORECASE)),
        )

    def _comments(self, remote: LinearIssue) -> list[LinearComment]:
        comments = self.client.each(LinearComment, "Comments", id=remote.id)
        return sorted(comments, key=lambda each: each.created_at or remote.created_at)

    def _is_ours(self, user: str | None) -> bool:
        return any(account.id == user for account in self.agent_users.values())

    def _comparable(self, details: IssueDetails) -> object:
        """Return details as plain data with their texts masked, so that fresh and stored ones can be compared."""

        def body(text: Text) -> bytes:
            return self.log.masker.mask_bytes(self.log.bodies([text])[0] or b"")

        return msgspec.to_builtins(details, enc_hook=enc_hook(body))
