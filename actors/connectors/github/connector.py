"""The GitHub connector's loop. It makes no call while no issue waits to be deployed."""

from datetime import datetime, timedelta
from functools import partial

import structlog
from msgspec.structs import replace

from fleetlog.actors.connectors.github.access import RepositoryAccess
from fleetlog.actors.connectors.github.steps import PullRequestPipeline
from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.connectors.shared.pauses import PAUSE_AFTER_REFUSAL
from fleetlog.actors.host.github_api import GitHubError
from fleetlog.actors.instance.health import read_health
from fleetlog.actors.instance.workspaces import repository_of, workspace_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import LONGEST_WAIT, EventConsumer
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.issues.issue_work import is_shipped
from fleetlog.events.rules.issues.waits import DeliveryWait, note_wait
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import RepositorySettings

_POLL_DURATION = timedelta(seconds=3)
_PATIENCE_POLLS = 3  # a wait that usually ends by itself is posted on its issue once it has lasted this long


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
            if is_due and is_shipped(task) and issue.agent in settings.agents:
                self._due[task.id] = self._look_at(task, issue) + now()
        waiting = {task.id for task, issue in self._scheduler.board.issues if issue.state.column == "to_deploy"}
        self._due = {task: time for task, time in self._due.items() if task in waiting}
        self._problems = {task: problem for task, problem in self._problems.items() if task in waiting}
        problem = " ".join(f"{task}: {problem}" for task, problem in self._problems.items())
        self._health.report(problem or None)
        return min(
            (time - now() for time in (*self._due.values(), self._limited_until) if time > now()),
            default=min(settings.github.poll, LONGEST_WAIT),
        )

    def _look_at(self, task: Task, issue: Issue) -> timedelta:
        """Take the issue's next step, say what it then waits for, and return how long to leave it alone."""
        problem = None
        may_post = self._is_linear_fresh(issue.agent)  # or the comment would arrive late, and out of date
        wait: DeliveryWait | None
        if not (repo := repository_of(self._settings, task)):
            wait = DeliveryWait("a person to close it, since no repository in `github.repos` serves its team.")
        elif not self._scheduler.control.may_start:
            wait = DeliveryWait("`fleetlog resume`, since the fleet is paused.", is_brief=True)
        else:
            access = RepositoryAccess(self._caller, issue.agent, repo.repo)
            try:
                wait = self._advance(task, issue, repo, access)
            except Refused as refusal:
                problem = str(refusal)
                wait = self._wait_after(refusal, access, is_repeated=self._problems.get(task.id) == problem)
        if wait:
            wait = replace(wait, reason=self._caller.log.masker.mask(wait.reason))
            problem = problem or (f"It waits for {wait.reason}" if wait.is_fault else None)
        self._note_problem(task, problem)
        self._note_wait(task, wait, may_post=may_post)
        return PAUSE_AFTER_REFUSAL if wait and wait.backs_off else self._settings.github.poll

    def _advance(
        self, task: Task, issue: Issue, repo: RepositorySettings, access: RepositoryAccess
    ) -> DeliveryWait | None:
        caller = self._caller
        workspace = workspace_of(caller.instance, self._settings, task)
        is_fresh = partial(self._is_linear_fresh, issue.agent)
        return PullRequestPipeline(
            caller, self._scheduler, self._consumer.decide, is_fresh, access, repo, task, issue, workspace
        ).advance()

    def _wait_after(self, refusal: Refused, access: RepositoryAccess, *, is_repeated: bool) -> DeliveryWait:
        if not isinstance(refusal, GitHubError):
            # Its text can have this machine's paths, and can differ at each try.
            return DeliveryWait("an end to an error on Fleetlog's side. `fleetlog status` shows it.", is_brief=True)
        if refusal.retry_after_s:
            self._limited_until = self._consumer.now() + timedelta(seconds=refusal.retry_after_s)
            return DeliveryWait("GitHub's rate limit to be reset.", is_brief=True)
        if refusal.status not in range(400, 500):
            return DeliveryWait("GitHub to answer again.", is_brief=True)
        if refusal.status in (401, 403, 404):
            access.forget()
        return DeliveryWait(f"an end to this refusal. {refusal}", is_brief=not is_repeated, backs_off=is_repeated)

    def _note_problem(self, task: Task, problem: str | None) -> None:
        if problem and problem != self._problems.get(task.id):
            structlog.get_logger().warning("a shipped issue is held up", task=task.id, problem=problem)
        self._problems.pop(task.id, None)
        if problem:
            self._problems[task.id] = problem

    def _note_wait(self, task: Task, wait: DeliveryWait | None, *, may_post: bool) -> None:
        read = partial(read_string, self._caller.log)
        patience = _PATIENCE_POLLS * self._settings.github.poll
        self._consumer.decide(
            lambda: note_wait(task, wait, read, self._consumer.now(), patience=patience, may_post=may_post)
        )

    def _is_linear_fresh(self, agent: str) -> bool:
        """Say whether a recent poll of Linear has read all of an agent's issues."""
        polls = (each.last_poll for each in read_health(self._caller.instance) if each.name == f"linear/{agent}")
        last = next(polls, None)
        return last is not None and self._caller.now() - last <= 2 * self._settings.linear.poll + _POLL_DURATION
