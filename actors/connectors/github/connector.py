"""The GitHub connector's loop. It makes no call while no issue waits to be deployed."""

from datetime import datetime, timedelta

import structlog

from fleetlog.actors.connectors.github.steps import PullRequestPipeline
from fleetlog.actors.connectors.github.tokens import GitHubApp
from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.connectors.shared.pauses import PAUSE_AFTER_REFUSAL
from fleetlog.actors.host.github_api import GitHubClient, GitHubError
from fleetlog.actors.instance.workspaces import repository_of, workspace_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, EventConsumer
from fleetlog.events.errors import Refused
from fleetlog.events.rules.issues.issue_work import is_shipped
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.settings import RepositorySettings


class GitHubConnector:
    """Takes each shipped issue through its pull request, its merge and its release."""

    def __init__(self, caller: Caller, consumer: EventConsumer) -> None:
        self._caller = caller
        self._consumer = consumer
        self._scheduler = fold_scheduler_state(consumer.folds)
        self._settings = self._scheduler.settings
        self._health = ConnectorHealthReporter(caller, "github")
        self._due: dict[str, datetime] = {}
        self._problems: dict[str, str] = {}
        self._limited_until = consumer.now()

    def act(self) -> timedelta | None:
        settings = self._caller.settings
        now = self._consumer.now
        if self._consumer.control.stopping_since or not settings.github.repos:
            self._health.forget()
            return None
        if settings != self._settings:
            self._settings = settings
            self._due = {}
        for task, issue in self._scheduler.board.issues:
            is_due = max(self._due.get(task.id, self._limited_until), self._limited_until) <= now()
            if (
                is_due
                and self._scheduler.control.may_start
                and is_shipped(task)
                and issue.agent in settings.agents
                and (repo := repository_of(settings, task))
            ):
                self._due[task.id] = self._advance(task, issue, repo) + now()
        waiting = {task.id for task, issue in self._scheduler.board.issues if issue.state.column == "to_deploy"}
        self._due = {task: time for task, time in self._due.items() if task in waiting}
        self._problems = {task: problem for task, problem in self._problems.items() if task in waiting}
        problem = " ".join(f"{task}: {problem}" for task, problem in self._problems.items())
        self._health.report(problem or None)
        return min(
            (time - now() for time in self._due.values() if time > now()),
            default=min(settings.github.poll, LONGEST_WAIT),
        )

    def _advance(self, task: Task, issue: Issue, repo: RepositorySettings) -> timedelta:
        """Take the issue's next step, and return how long to leave it alone."""
        caller = self._caller
        settings = self._settings
        owner = repo.repo.partition("/")[0]
        app = GitHubApp(caller.instance, settings.github.api_url, issue.agent, caller.recorder.secret)
        try:
            has_app = settings.agents[issue.agent].github.app
            token = app.token(owner) if has_app else caller.recorder.resolved_environment(issue.agent).get("GH_TOKEN")
            github = GitHubClient(settings.github.api_url, token)
            workspace = workspace_of(caller.instance, settings, task)
            steps = PullRequestPipeline(
                caller, self._scheduler, self._consumer.decide, github, repo, task, issue, workspace
            )
            steps.advance()
        except Refused as refusal:
            is_repeated = self._problems.get(task.id) == str(refusal)
            self._problems[task.id] = str(refusal)
            if not is_repeated:
                structlog.get_logger().warning("a shipped issue is held up", task=task.id, problem=str(refusal))
            if isinstance(refusal, GitHubError):
                if refusal.status == 401:
                    app.forget(owner)
                if refusal.retry_after_s:
                    wait = timedelta(seconds=refusal.retry_after_s)
                    self._limited_until = self._consumer.now() + wait
                    return wait
                if is_repeated and refusal.status in range(400, 500):
                    return PAUSE_AFTER_REFUSAL
        else:
            self._problems.pop(task.id, None)
        return settings.github.poll
