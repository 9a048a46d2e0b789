"""From Linear's shapes to the log's facts. Names are matched to the settings here, once, so that no rule has to."""

import re

from msgspec.structs import asdict

from fleetlog.actors.connectors.linear.schema import LinearComment, LinearIssue, WorkflowState
from fleetlog.events.linear import Column, IssueComment, IssueDetails, IssueLabels, IssueState
from fleetlog.events.settings import LinearSettings
from fleetlog.events.text import Text


def same_name(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()


def state_of(state: WorkflowState, settings: LinearSettings) -> IssueState:
    names: dict[Column, str] = asdict(settings.states)  # type: ignore[assignment]
    usual: Column = "done" if state.type == "completed" else "cancelled" if state.is_closed else "other"
    return IssueState(
        state.name, next((column for column, name in names.items() if same_name(name, state.name)), usual)
    )


def labels_of(issue: LinearIssue, settings: LinearSettings) -> IssueLabels:
    names = tuple(sorted(label.name for label in issue.labels.nodes))
    blocked, qa = (any(same_name(n, wanted) for n in names) for wanted in (settings.blocked_label, settings.qa_label))
    return IssueLabels(names, blocked, qa)


def details_of(issue: LinearIssue) -> IssueDetails:
    blockers = (each.issue for each in issue.inverse_relations.nodes if each.type == "blocks")
    return IssueDetails(
        id=issue.id,
        identifier=issue.identifier,
        team=issue.team.key,
        url=Text.of(issue.url),
        title=Text.of(" ".join(issue.title.split())),
        description=Text.of(_quoted(issue.description or "")),
        priority=int(issue.priority),
        created=issue.created_at,
        blockers=tuple(sorted(blocker.identifier for blocker in blockers if not blocker.state.is_closed)),
    )


def comment_of(remark: LinearComment) -> IssueComment:
    author = " ".join(remark.user.name.split()) if remark.user else "an integration"
    return IssueComment(remark.id, Text.of(f"From {author}:\n{_quoted(remark.body)}"))


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in re.split(r"\r\n?|\n", text))
