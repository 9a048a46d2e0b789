"""The steps that deliver a shipped issue. Each reads GitHub first, so that none is done twice after a crash."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from fleetlog.actors.connectors.github.access import RepositoryAccess
from fleetlog.actors.connectors.github.repository import HostedRepository, Pull
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.workspaces import repository_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.linear import GitHubStep, GitHubWriteBegun, PullRequestChanged
from fleetlog.events.log.protocol import read_string, read_strings
from fleetlog.events.rules.issues import issue_work, merging, pull_requests
from fleetlog.events.rules.issues.unlinking import unlinked_body
from fleetlog.events.rules.issues.waits import DeliveryWait
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.settings import RepositorySettings

_PUSH_REFUSAL = re.compile(r"\[remote rejected\] \S+ -> \S+ \(([^)]*)|(returned error: 403)")


class _StepForbidden(Exception):
    """No write may be made now: the fleet is paused, or Linear does not show that the issue is still shipped."""


@dataclass(frozen=True)
class PullRequestPipeline:
    """The steps that deliver one shipped issue: push, open, update, merge and release."""

    caller: Caller
    scheduler: SchedulerState
    decide: Callable[[Callable[[], Sequence[Event]]], object]
    is_linear_fresh: Callable[[], bool]
    access: RepositoryAccess
    repo: RepositorySettings
    task: Task
    issue: Issue
    workspace: Worktree

    def advance(self) -> DeliveryWait | None:
        """Take every step that can be taken now, and return what the issue then waits for."""
        try:
            return self._advance()
        except _StepForbidden:
            return DeliveryWait("a poll of Linear that shows it is still shipped.", is_brief=True)

    @cached_property
    def _github(self) -> HostedRepository:
        return HostedRepository(self.access.client, self.repo.repo)

    @cached_property
    def _base(self) -> str:
        return self.repo.base or self.workspace.default_branch()

    def _advance(self) -> DeliveryWait | None:
        workspace = self.workspace
        if (self.repo.merge or self.repo.release) and not self.access.token:
            return DeliveryWait(
                f"a login to GitHub. Run `gh auth login` as the fleet's user, or give {self.issue.agent} an App.",
                is_fault=True,
            )
        found = self._github.pulls(workspace.branch)
        heads = [each["head"]["sha"] for each in found]
        # A branch that GitHub has updated, merged and deleted is left only under its pull request.
        closed = [f"refs/pull/{each['number']}/head" for each in found if each["state"] != "open"]
        workspace.fetch(self.access.git_environment, *(closed if workspace.has_commits_beyond(*heads) else ()))
        if workspace.has_commits_beyond("--remotes", *heads):
            if not self.repo.merge:
                return self._wait_for_a_person(f"to push {workspace.branch} from {workspace.folder}")
            if outcome := self._push():
                return outcome if isinstance(outcome, DeliveryWait) else self._send_back(outcome.reason)
        pull = next((each for each in found if each["state"] == "open"), found[0] if found else None)
        if workspace.has_commits_beyond(workspace.base, *heads) and not (pull and pull["state"] == "open"):
            if not self.repo.merge:
                return self._wait_for_a_person(f"to open a pull request from {workspace.branch}")
            pull = self._open()
        if pull and not self._is_obsolete(pull := self._github.pull(pull["number"])):
            return self._follow(pull)
        if workspace.has_work_off_branch():
            return self._send_back(f"its work is not on its branch. Commit it to {workspace.branch}.")
        return DeliveryWait(
            "a person to close it, if it needs no change. It is shipped with no new pull request.", is_fault=True
        )

    def _wait_for_a_person(self, action: str) -> DeliveryWait:
        return DeliveryWait(
            f"a person {action}, since `merge` is off for {self.repo.repo}. With `Ignore"
            f" {self.issue.details.identifier}` in the pull request's description, Linear does not move the issue."
        )

    def _is_obsolete(self, pull: Pull) -> bool:
        """Say whether a pull request was closed before the issue was reopened."""
        if pull["state"] == "open":
            return False
        return datetime.fromisoformat(pull["closed_at"]) < self.issue.wanted.replace(microsecond=0)

    def _push(self) -> DeliveryWait | merging.ReturnToAgent | None:
        """Push the branch. A commit that was refused for its workflows is pushed again once that is allowed."""
        access, issue, branch = self.access, self.issue, self.workspace.branch
        tip = self.workspace.tip() or ""
        reason = f"the permission to push {branch}, which changes .github/workflows. {access.workflows_remedy}"
        was_tried = issue.step is not None and (issue.step.step, issue.step.commit) == ("push", tip)
        if was_tried and issue.wait and read_string(self.caller.log, issue.wait.reason) == reason:
            if access.may_change_workflows() is False:
                return DeliveryWait(reason, is_fault=True)
            access.forget()
        self._begin("push", tip)
        try:
            self.workspace.push(access.git_environment)
        except Refused as refusal:
            if "[rejected]" in str(refusal):
                return merging.ReturnToAgent(f"its branch has other commits on GitHub. Merge origin/{branch}.")
            if not (refused := _PUSH_REFUSAL.search(str(refusal))):
                raise
            access.forget()
            if "update workflow" in refused[0]:
                return DeliveryWait(reason, is_fault=True, backs_off=access.may_change_workflows() is not False)
            return DeliveryWait(
                f"GitHub to take a push of {branch}, which it refuses: {refused[1] or 'no write access'}."
                f" Check the repository's rules, and `fleetlog agent identity {issue.agent} --check`.",
                is_fault=True,
                backs_off=True,
            )
        return None

    def _open(self) -> Pull:
        self._begin("open", self.workspace.tip() or "")
        details = self.issue.details
        title, url = read_strings(self.caller.log, (details.title, details.url))
        title = f"{details.identifier}: {title}"[:256]
        body = self._unlinked(url, title)
        pull: Pull = self._github.call(
            "POST", "pulls", head=self.workspace.branch, base=self._base, title=title, body=body
        )
        return pull

    def _unlinked(self, body: str, title: str) -> str:
        return unlinked_body(body, self.issue.details.identifier, title)

    def _follow(self, pull: Pull) -> DeliveryWait | None:
        """Merge and release a pull request as far as is possible now, and close the issue once it is delivered."""
        name = f"pull request #{pull['number']}"
        if pull["state"] == "open":
            self._record_pull(pull, "open")
            wait = self._towards_merge(pull, name)
            if wait != "merged":
                return wait
            if not (pull := self._github.pull(pull["number"]))["merged"]:
                return DeliveryWait(f"the checks of {name} to end.", is_brief=True)  # of the head that came meanwhile
        elif not pull["merged"]:
            return self._send_back(f"its {name} was closed without a merge.")
        if (base := pull["base"]["ref"]) != self._base:
            return DeliveryWait(f"a person to close it. Its {name} was merged into {base}, and not into {self._base}.")
        self._record_pull(pull, "merged")
        if self.repo.deploys or self.repo.release:
            if wait := self._towards_release(pull["merge_commit_sha"], name):
                return wait
            self._record_pull(pull, "released")
        self.decide(lambda: issue_work.close_if_shipped(self.task))
        return None

    def _towards_merge(self, pull: Pull, name: str) -> DeliveryWait | Literal["merged"] | None:
        """Take an open pull request's next step. "merged" means that its merge was asked for."""
        if not self.repo.merge:
            return self._wait_for_a_person(f"to merge {name}")
        head, author = pull["head"]["sha"], pull["user"]["login"]
        if (body := self._unlinked(pull["body"] or "", pull["title"])) != (pull["body"] or ""):
            self._must_be_allowed()
            self._github.call("PATCH", f"pulls/{pull['number']}", body=body)
        app = self.scheduler.settings.agents[self.issue.agent].github.app
        if app and author.lower() != f"{app}[bot]":
            return DeliveryWait(f"a person to merge {name}. {author} opened it, and an App merges only its own.")
        if (base := pull["base"]["ref"]) != self._base:
            return DeliveryWait(f"{name} to have the base {self._base}. It has {base}.")
        found = self._github.describe(pull)
        last = self.issue.step
        was_queued = last is not None and (last.step, last.commit) == ("enqueue", head)
        was_ejected = was_queued and last is not None and last.removal != found.last_removal
        match merging.next_step(found, was_ejected=was_ejected):
            case DeliveryWait() as wait:
                return wait
            case merging.ReturnToAgent(reason=reason):
                return self._send_back(reason)
            case "update":
                self._begin("update", head)
                self._github.update_branch(pull)
                return DeliveryWait(f"GitHub to bring {name} up to date with {base}.", is_brief=True)
            case "enqueue":
                self._begin("enqueue", head, found.last_removal)
                self._github.enqueue(pull)
                return merging.wait_in_queue(found)
        self._begin("merge", head)
        self._github.merge(pull, merging.merge_methods(found, self.repo.merge_method))
        return "merged"

    def _towards_release(self, merge: str, name: str) -> DeliveryWait | None:
        """Publish a release if that is allowed, and return None once the latest release contains the merge."""
        if self._github.is_released(merge):
            return None
        unreleased = DeliveryWait(f"a release of {self.repo.repo} that contains {name}.", is_brief=self.repo.release)
        if not self.repo.release:
            return unreleased
        issues = self.scheduler.board.issues
        if qa := sorted(issue.details.identifier for task, issue in issues if self._blocks_release(task, issue)):
            return DeliveryWait(f"{', '.join(qa)}, since no release is made while a QA issue is open.")
        commit = self._github.tip(self._base)
        checks = self._github.checks(commit)
        if failing := ", ".join(sorted(pull_requests.failed_checks(checks))):
            return DeliveryWait(f"a release. None is made while checks of {self._base} fail: {failing}.", is_fault=True)
        if wait := merging.wait_for_checks(checks, self._base):
            return wait
        self._begin("release", commit)
        self._github.release(commit)
        return None if self._github.is_released(merge) else unreleased

    def _blocks_release(self, task: Task, issue: Issue) -> bool:
        is_open = issue.state.column not in ("to_deploy", "done", "cancelled")
        return issue.labels.qa and is_open and repository_of(self.scheduler.settings, task) == self.repo

    def _begin(self, step: GitHubStep, commit: str, removal: str | None = None) -> None:
        """Record the intent to take a step. Raises _StepForbidden if it may not be taken."""
        begun = GitHubWriteBegun(task=self.task.id, own=True, step=step, commit=commit, removal=removal)
        self.decide(lambda: [begun] if self._is_allowed() and self.issue.step != begun else [])
        self._must_be_allowed()

    def _is_allowed(self) -> bool:
        return self.scheduler.control.may_start and self.issue.state.column == "to_deploy" and self.is_linear_fresh()

    def _must_be_allowed(self) -> None:
        if not self._is_allowed():
            raise _StepForbidden

    def _record_pull(self, pull: Pull, status: Literal["open", "merged", "released"]) -> None:
        def rule() -> list[Event]:
            known = self.issue.pull
            number = pull["number"]
            url = pull["html_url"]
            changed = PullRequestChanged(task=self.task.id, own=True, number=number, url=url, status=status)
            if known and known.number == number:
                return [changed] if known.status not in (status, "released") else []
            return [changed, issue_work.queue_write(self.task, "link", f"Pull request #{number}", target=url)]

        self.decide(rule)

    def _send_back(self, reason: str) -> DeliveryWait | None:
        """Return the issue to its agent, with any commit that GitHub has added to its branch. It waits for nothing."""

        def rule() -> list[Event]:
            transition = self.scheduler.transition(self.task, self.issue.agent, self.caller.now())
            return issue_work.send_back(transition, reason) if issue_work.is_shipped(self.task) else []

        if issue_work.is_shipped(self.task):
            self.workspace.fast_forward(self.access.git_environment)
        self.decide(rule)
        return None
