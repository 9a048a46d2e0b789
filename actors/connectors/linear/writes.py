"""Carries out one write of the outbox. Each can be repeated, since a crash can come before its end is recorded."""

from dataclasses import dataclass

from fleetlog.actors.connectors.linear.api import LinearClient, LinearNameMissing
from fleetlog.actors.connectors.linear.conversion import same_name, state_of, with_byline
from fleetlog.actors.connectors.linear.schema import IssueRelation, LinearIssue, LinearWorkflowState
from fleetlog.actors.host.service_errors import ConcurrentEditError
from fleetlog.events.rules.parsing.checkboxes import open_boxes, tick_box
from fleetlog.events.rules.tasks.issue_state import Issue, PendingIssueWrite
from fleetlog.events.settings import LinearSettings


@dataclass(frozen=True)
class LinearWriter:
    """Applies a queued write to one issue."""

    client: LinearClient
    settings: LinearSettings
    issue: LinearIssue  # as it is now
    known: Issue  # as the log has it, which is up to date
    is_personal: bool  # the agent writes through a person's account

    def perform(self, write: PendingIssueWrite, text: str) -> dict[str, list[str]] | None:
        """Apply a write. For one that would close the issue, return the unticked boxes that it found."""
        issue = self.issue
        kind = write.queued.kind
        target = write.queued.target or ""
        column = state_of(issue.state, self.settings).column
        is_closed = column in ("done", "cancelled")
        # A person's move stands. One of Linear's automation does not, unless it closed work that was never shipped.
        is_taken = not self.known.is_displaced if is_closed else column == "other" and not self.known.moved_from
        if write.outdated or (kind in ("move", "ask") and is_taken):
            raise ConcurrentEditError
        match kind:
            case "comment":
                body = with_byline(self.client.agent, text) if self.is_personal else text
                self.client.change("Comment", input={"id": write.id, "issueId": issue.id, "body": body})
            case "move" if column != target:
                self._move(target)
            case "ask":
                self._update(addedLabelIds=[self._blocking_label()], assigneeId=self._owner())
            case "give_back" if is_closed:
                raise ConcurrentEditError
            case "give_back":
                self._update(**{"delegateId" if self.client.viewer.app else "assigneeId": self.client.viewer.id})
            case "blocked_by":
                relation = {"issueId": self.client.issue(target).id, "relatedIssueId": issue.id, "type": "blocks"}
                self.client.change("Relate", input={"id": write.id, **relation})
            case "check":
                self._tick_box(text)
            case "link":
                self.client.change("Attach", input={"issueId": issue.id, "title": text, "url": target})
            case "close" if column == "to_deploy":
                if not (boxes := self._open_boxes()):
                    self._move("done")
                return boxes
            case "close" if column == "done" and self.known.is_displaced:
                return self._open_boxes()
            case "close" if column != "done":
                raise ConcurrentEditError
        return None

    def _tick_box(self, label: str) -> None:
        for identifier, description in self._descriptions().items():
            if ticked := tick_box(description or "", label):
                self.client.change("Update", id=identifier, input={"description": ticked})

    def _open_boxes(self) -> dict[str, list[str]]:
        found = {identifier: open_boxes(text or "") for identifier, text in self._descriptions().items()}
        return {identifier: list(boxes.values()) for identifier, boxes in found.items() if boxes}

    def _descriptions(self) -> dict[str, str | None]:
        """Return the description of the issue, and of each issue that is linked to it as a duplicate."""
        relations = (
            relation
            for operation in ("Relations", "InverseRelations")
            for relation in self.client.each(IssueRelation, operation, id=self.issue.id)
        )
        texts = {self.issue.identifier: self.issue.description}
        texts |= {each.issue.identifier: each.issue.description for each in relations if each.type == "duplicate"}
        return texts

    def _move(self, column: str) -> None:
        name = getattr(self.settings.states, column)
        team = self.issue.team
        states = self.client.each(LinearWorkflowState, "States", id=team.id)
        if not (state := next((state for state in states if same_name(state.name, name)), None)):
            raise LinearNameMissing(
                f'The team {team.key} has no state "{name}".'
                f" Run `fleetlog linear setup`, or set linear.states.{column}."
            )
        self._update(stateId=state.id)

    def _blocking_label(self) -> str:
        name = self.settings.blocked_label
        team = self.issue.team
        if not (label := self.client.label(name, team)):
            raise LinearNameMissing(
                f'The team {team.key} has no label "{name}". Run `fleetlog linear setup`, or set linear.blocked_label.'
            )
        return label.id

    def _owner(self) -> str:
        if name := self.settings.owner:
            return self.client.user(name).id
        if self.is_personal:
            return self.client.viewer.id
        creator = self.issue.creator
        if not creator or creator.id == self.client.viewer.id:
            raise LinearNameMissing(
                f"No person created {self.issue.identifier}. Set linear.owner to the one who is to be asked."
            )
        return creator.id

    def _update(self, **fields: object) -> None:
        self.client.change("Update", id=self.issue.id, input=fields)
