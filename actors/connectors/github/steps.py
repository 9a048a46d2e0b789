"""The steps that deliver a shipped issue. Each reads GitHub first, so that none is done twice after a crash."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal
from urllib.parse import quote

from fleetlog.actors.host.github_api import GitHubClient, GitHubError
from fleetlog.actors.host.worktrees.worktree import Worktree
from fleetlog.actors.instance.health import read_health
from fleetlog.actors.instance.workspaces import repository_of
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.linear import GitHubWriteBegun, PullRequestChanged
from fleetlog.events.log.protocol import read_strings
from fleetlog.events.rules.issues import issue_work, pull_requests
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.settings import RepositorySettings

Pull = dict[str, Any]

_POLL_DURATION = timedelta(seconds=3)


@dataclass(frozen=True)
class PullRequestPipeline:
    """The steps that deliver one shipped issue: push, open, merge and release."""

    caller: Caller
    scheduler: SchedulerState
    decide: Callable[[Callable[[], Sequence[Event]]], object]
    github: GitHubClient
    repo: RepositorySettings
    task: Task
    issue: Issue
    workspace: Worktree

    def advance(self) -> None:
        """Take every step that can be taken now."""
        env = self.caller.recorder.resolved_environment(self.issue.agent)
        workspace = self.workspace
        workspace.fetch(env)
        if workspace.has_commits_beyond("--remotes"):
            if not (self.repo.merge and self._begin("push", workspace.tip() or "")):
                return None
            try:
                workspace.push(env)
            except Refused as refusal:
                if "[rejected]" not in str(refusal):
                    raise
                return self._send_back(f"its branch has other commits on GitHub. Merge origin/{workspace.branch}.")
        found = self._pulls()
        pull = next((each for each in found if each["state"] == "open"), found[0] if found else None)
        is_covered = not workspace.has_commits_beyond(workspace.base, *(each["head"]["sha"] for each in found))
        if not is_covered and not (pull and pull["state"] == "open"):
            if not (self.repo.merge and self._begin("open", workspace.tip() or "")):
                return None
            pull = self._open()
        if pull:
            pull = self._get(f"pulls/{pull['number']}")
            if not self._is_obsolete(pull):
                return self._follow(pull)
        if workspace.has_work_off_branch():
            return self._send_back(f"its work is not on its branch. Commit it to {workspace.branch}.")
        raise Refused("It is shipped with no new pull request. If it needs none, close it in Linear.")

    def _is_obsolete(self, pull: Pull) -> bool:
        """Say whether a pull request was closed before the issue was reopened."""
        if pull["state"] == "open":
            return False
        return datetime.fromisoformat(pull["closed_at"]) < self.issue.wanted.replace(microsecond=0)

    def _pulls(self) -> list[Pull]:
        """Return the branch's pull requests, newest first, without those from a fork's branch of the same name."""
        head = f"{self.repo.repo.partition('/')[0]}:{self.workspace.branch}"
        found = self.github.each(f"/repos/{self.repo.repo}/pulls", head=head, state="all")
        from_this_repo = (
            pull
            for pull in found
            if (pull["head"]["repo"] or {}).get("full_name", "").lower() == self.repo.repo.lower()
        )
        return sorted(from_this_repo, key=lambda pull: -pull["number"])

    def _open(self) -> Pull:
        details = self.issue.details
        title, url = read_strings(self.caller.log, (details.title, details.url))
        # No closing keyword such as "Fixes", which would let Linear's own integration set Done.
        fields = {"title": f"{details.identifier}: {title}"[:256], "body": f"Part of {url}"}
        pull: Pull = self.github.call(
            "POST", f"/repos/{self.repo.repo}/pulls", head=self.workspace.branch, base=self._base(), **fields
        )
        return pull

    def _follow(self, pull: Pull) -> None:
        """Merge and release a pull request as far as is possible now, and close the issue once it is delivered."""
        if pull["state"] == "open":
            self._record_pull(pull, "open")
            if self._is_mergeable(pull) and self._begin("merge", pull["head"]["sha"]):
                pull = self._merge(pull)
        elif not pull["merged"]:
            self._send_back(f"its pull request #{pull['number']} was closed without a merge.")
        if not pull["merged"] or pull["base"]["ref"] != self._base():
            return
        self._record_pull(pull, "merged")
        if self.repo.deploys or self.repo.release:
            commit = pull["merge_commit_sha"]
            if not self._is_released(commit):
                self._release()
            if not self._is_released(commit):
                return
            self._record_pull(pull, "released")
        self.decide(lambda: issue_work.close_if_shipped(self.task))

    def _is_mergeable(self, pull: Pull) -> bool:
        """Say whether a pull request may be merged now. A conflict or a failed check sends the issue back."""
        app = self.scheduler.settings.agents[self.issue.agent].github.app
        is_own = not app or pull["user"]["login"].lower() == f"{app}[bot]"
        if not self.repo.merge or not is_own or pull["draft"] or pull["base"]["ref"] != self._base():
            return False
        if pull["mergeable"] is False:
            self._send_back(f"pull request #{pull['number']} conflicts with its base. Merge origin/{self._base()}.")
            return False
        checks = self._checks(pull["head"]["sha"])
        status = pull_requests.overall_status(checks)
        if status == "red":
            failing = ", ".join(pull_requests.failed_checks(checks))
            self._send_back(f"checks of pull request #{pull['number']} fail: {failing}.")
        elif names := pull_requests.abandoned_checks(checks):
            raise Refused(f"Checks of #{pull['number']} gave no verdict: {', '.join(names)}. Run them again on GitHub.")
        return status == "green" and pull["mergeable"] is True and pull["mergeable_state"] != "blocked"

    def _merge(self, pull: Pull) -> Pull:
        path = f"pulls/{pull['number']}"
        try:
            guard = {"sha": pull["head"]["sha"], "merge_method": self.repo.merge_method}
            self.github.call("PUT", f"/repos/{self.repo.repo}/{path}/merge", **guard)
        except GitHubError as failure:
            if failure.status != 409:  # the branch has moved since its checks were read
                raise
        return self._get(path)

    def _is_released(self, commit: str) -> bool:
        try:
            tag = self._get("releases/latest")["tag_name"]
        except GitHubError as failure:
            if failure.status != 404:
                raise
            return False
        return self._get(f"compare/{commit}...{quote(tag)}")["status"] in ("ahead", "identical")

    def _release(self) -> None:
        if not self.repo.release or any(self._blocks_release(*pair) for pair in self.scheduler.board.issues):
            return
        commit = self._get(f"branches/{quote(self._base())}")["commit"]["sha"]
        checks = self._checks(commit)
        status = pull_requests.overall_status(checks)
        if status == "red":
            failing = ", ".join(pull_requests.failed_checks(checks))
            raise Refused(f"No release is made while checks of {self._base()} fail: {failing}.")
        if status == "green" and self._begin("release", commit):
            # The tag comes from the commit, so GitHub refuses a second release of it.
            release = {"tag_name": f"release-{commit[:12]}", "target_commitish": commit, "generate_release_notes": True}
            self.github.call("POST", f"/repos/{self.repo.repo}/releases", **release)

    def _blocks_release(self, task: Task, issue: Issue) -> bool:
        is_open = issue.state.column not in ("to_deploy", "done", "cancelled")
        return issue.labels.qa and is_open and repository_of(self.scheduler.settings, task) == self.repo

    def _checks(self, commit: str) -> list[pull_requests.GitHubCheck]:
        path = f"/repos/{self.repo.repo}/commits/{commit}"
        runs = self.github.each(f"{path}/check-runs", "check_runs")
        statuses = self.github.each(f"{path}/status", "statuses")
        found = [
            pull_requests.GitHubCheck(run["name"], run["conclusion"] if run["status"] == "completed" else None)
            for run in runs
        ]
        return found + [pull_requests.GitHubCheck(status["context"], status["state"]) for status in statuses]

    def _base(self) -> str:
        return self.repo.base or self.workspace.default_branch()

    def _get(self, path: str) -> Pull:
        found: Pull = self.github.call("GET", f"/repos/{self.repo.repo}/{path}")
        return found

    def _begin(self, step: Literal["push", "open", "merge", "release"], commit: str) -> bool:
        """Record the intent to take a step, and say whether it may be taken.

        It may not if the fleet is paused, or if no recent poll of Linear shows that the issue is still shipped.
        """
        name = f"linear/{self.issue.agent}"
        last_poll = next((each.last_poll for each in read_health(self.caller.instance) if each.name == name), None)
        if not last_poll or self.caller.now() - last_poll > 2 * self.scheduler.settings.linear.poll + _POLL_DURATION:
            return False
        begun = GitHubWriteBegun(task=self.task.id, own=True, step=step, commit=commit)

        def may_go() -> bool:
            return self.scheduler.control.may_start and self.issue.state.column == "to_deploy"

        self.decide(lambda: [begun] if may_go() and self.issue.step != begun else [])
        return may_go()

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

    def _send_back(self, reason: str) -> None:
        def rule() -> list[Event]:
            transition = self.scheduler.transition(self.task, self.issue.agent, self.caller.now())
            return issue_work.send_back(transition, reason) if issue_work.is_shipped(self.task) else []

        self.decide(rule)
