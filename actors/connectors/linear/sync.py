"""Keeps the log and Linear in sync. Writes and polls take turns, so that no poll sees a state older than the log's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog

from fleetlog.actors.connectors.linear.api import LinearClient, LinearNameMissing
from fleetlog.actors.connectors.linear.changes import IssueDiffer
from fleetlog.actors.connectors.linear.schema import LinearIssue, LinearUser
from fleetlog.actors.connectors.linear.writes import LinearWriter
from fleetlog.actors.host.locks import locked
from fleetlog.actors.host.service_errors import ConcurrentEditError, RejectedRequestError, ServiceOutageError
from fleetlog.actors.instance.workspaces import repository_of, workspace_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.control import AlertRaised
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.linear import IssueUnwatched, IssueWriteEnded
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import read_strings
from fleetlog.events.rules.fleet.control import clear_alerts
from fleetlog.events.rules.issues import issue_work
from fleetlog.events.rules.tasks.issue_state import Issue, PendingIssueWrite, task_name
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.text import Text

_CLOCK_SKEW = timedelta(minutes=5)


class LinearSync:
    """Sends an agent's queued writes to Linear, and records what changed there."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._folds = StateTracker(caller.log)
        self._scheduler = fold_scheduler_state(self._folds)
        self.agent_users: dict[str, LinearUser] = {}
        self._updated: dict[str, datetime] = {}  # when each issue had last changed, as of its last reading
        self._polled: dict[str, datetime] = {}  # when each agent's last complete poll began

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the lock on syncing. The CLI syncs too, and so does a connector that is being replaced."""
        with locked(self._caller.instance.data / "linear.lock"):
            self._folds.catch_up()
            yield

    def issues_of(self, agent: str) -> list[tuple[Task, Issue]]:
        return [(task, issue) for task, issue in self._scheduler.board.issues if issue.agent == agent]

    def write(self, client: LinearClient) -> list[str]:
        """Send the agent's queued writes, each issue's in order, and return why some must wait."""
        problems = list[str]()
        for task, issue in self.issues_of(client.agent):
            with _collecting_problems(issue.details.identifier, problems):
                while issue.pending and issue.pending[0].seq not in self._scheduler.control.held:
                    self._perform(client, task, issue, issue.pending[0])
        return list(dict.fromkeys(problems))

    def _perform(self, client: LinearClient, task: Task, issue: Issue, write: PendingIssueWrite) -> None:
        text = "".join(read_strings(self._caller.log, write.queued.texts))
        settings = self._caller.settings
        is_personal = bool(settings.agents[client.agent].linear.label)
        boxes = None
        ended = IssueWriteEnded(task=task.id, write=write.seq)
        changes: list[Event] = []
        try:
            remote = client.issue(issue.details.id)
            self._record_changes(client, remote)  # so that a person's earlier changes are not put down to this write
            boxes = LinearWriter(client, settings.linear, remote, issue, is_personal).perform(write, text)
            remote = client.issue(remote.id)
            is_comment = write.queued.kind == "comment"
            changes = self._differ(client).since(task.id, issue, remote, deep=is_comment, own=True)
            if (
                write.queued.kind == "ask"
                and is_personal
                and remote.assignee
                and remote.assignee.id == client.viewer.id
            ):
                changes.append(_question_alert(task, issue))
        except ConcurrentEditError:
            ended = IssueWriteEnded(task=task.id, write=write.seq, overtaken=True)
        except RejectedRequestError as rejection:
            ended = IssueWriteEnded(task=task.id, write=write.seq, refusal=Text.of(str(rejection)))

        def rule() -> list[Event]:
            transition = self._scheduler.transition(task, issue.agent, self._caller.now())
            return [ended, *(() if boxes is None else issue_work.judge_done(transition, boxes)), *changes]

        self._decide(rule, write.seq)

    def poll(self, client: LinearClient) -> list[str]:
        """Record what has changed in the agent's issues, and return why some could not be read."""
        began = self._caller.now()
        problems = list[str]()
        since = self._polled.get(client.agent, datetime(2000, 1, 1, tzinfo=UTC)) - _CLOCK_SKEW
        found = {remote.id: remote for remote in client.issues("Poll", since=since)}
        # Known issues that the poll no longer lists are closed, deleted, or assigned to someone else.
        if left := [issue.details.id for _, issue in self.issues_of(client.agent) if issue.details.id not in found]:
            others = client.issues("Poll", since=since, archived=True, filter={"id": {"in": left}})
            found |= {remote.id: remote for remote in others if not remote.archived_at}
        for remote in found.values():
            with _collecting_problems(remote.identifier, problems):
                self._record_changes(client, remote)
        for task, issue in self.issues_of(client.agent):
            self._decide(partial(self._follow_up, task, issue))
            if issue.details.id not in found or _is_over(issue):
                self.drop(task, issue)
        if not problems:
            self._polled[client.agent] = began
        return problems

    def _follow_up(self, task: Task, issue: Issue) -> list[Event]:
        """Return what the fleet does about the changes that a poll found in an issue."""
        repo = repository_of(self._caller.settings, task)
        return [
            *issue_work.give_back_if_answered(task),
            *issue_work.answer_automation(task, awaits_release=bool(repo and (repo.deploys or repo.release))),
            *([] if issue.labels.blocked else clear_alerts(self._scheduler.control, _question_subject(task))),
        ]

    def look_up(self, client: LinearClient, name: str) -> None:
        """Read one issue, and record what has changed in it."""
        self._record_changes(client, client.issue(name))

    def drop(self, task: Task, issue: Issue) -> None:
        """Stop following an issue, and remove its worktree if it is done."""
        kept: Sequence[Event] = []
        if issue.state.column == "done":
            if task.claim:
                return  # its run ends first
            try:
                workspace = workspace_of(self._caller.instance, self._caller.settings, task)
                workspace.remove()
                kept = workspace.what_was_kept(task.id, notify=True)
            except (Refused, OSError) as error:
                structlog.get_logger().warning("cannot remove a worktree", task=task.id, problem=str(error))
        control = self._scheduler.control
        self._decide(lambda: [*kept, *clear_alerts(control, _question_subject(task)), IssueUnwatched(task=task.id)])

    def _record_changes(self, client: LinearClient, remote: LinearIssue) -> None:
        differ = self._differ(client)
        board = self._scheduler.board
        if known := next((pair for pair in board.issues if pair[1].details.id == remote.id), None):
            task, issue = known
            latest = remote.comments
            has_new_comments = latest and (
                latest.page_info.has_next_page or {comment.id for comment in latest.nodes} - issue.comment_ids
            )
            deep = bool(has_new_comments) or self._updated.get(remote.id) != remote.updated_at
            events = differ.since(task.id, issue, remote, deep=deep)
        elif differ.assignee(remote).agent and not remote.state.is_closed:
            events = differ.first_seen(task_name(remote.identifier), remote)
        else:
            return
        self._decide(lambda: events)
        self._updated[remote.id] = remote.updated_at

    def _differ(self, client: LinearClient) -> IssueDiffer:
        self.agent_users[client.agent] = client.viewer
        return IssueDiffer(self._caller.log, self._caller.settings, client, self.agent_users)

    def _decide(self, rule: Callable[[], Sequence[Event]], cause: int | None = None) -> None:
        self._folds.decide(rule, "linear", cause)


@contextmanager
def _collecting_problems(identifier: str, problems: list[str]) -> Iterator[None]:
    """Add one issue's failure to `problems`, so that it does not block the others. A rate limit stops them all."""
    try:
        yield
    except LinearNameMissing as error:
        problems.append(str(error))
    except RejectedRequestError as rejection:
        problems.append(f"{identifier} cannot be read. {rejection} Check the agent's access to it.")
    except ServiceOutageError as outage:
        if outage.retry_after_s:
            raise
        problems.append(f"{identifier}: {outage}")


def _question_subject(task: Task) -> str:
    return f"linear/{task.id}"


def _question_alert(task: Task, issue: Issue) -> AlertRaised:
    """Build the alert for a question to the account's own holder, whom Linear never tells of their own doings."""
    name = issue.details.identifier
    text = f"{issue.agent} needs a decision on {name}. Answer it in Linear, and remove the blocking label."
    return AlertRaised(subject=_question_subject(task), text=Text.of(text))


def _is_over(issue: Issue) -> bool:
    """Say whether an issue no longer needs to be followed."""
    is_watched = issue.assignee.agent or issue.asked or issue.state.column == "to_deploy"
    is_busy = issue.pending or issue.is_displaced
    return not is_busy and (issue.state.column in ("done", "cancelled") or not is_watched)
