"""An agent's request to push, and the push itself. The sandbox has no key, so the host does it once an owner agrees."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.host.git import current_branch, git, git_bytes, has_commit, is_ancestor, printable
from fleetlog.actors.host.locks import locked_unless
from fleetlog.actors.host.remotes import GitRemote, github_repository, github_token
from fleetlog.actors.host.worktrees.history import files_changed_by, secret_files_in
from fleetlog.actors.host.worktrees.leftovers import WorktreeLeftovers
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.identity import web_url
from fleetlog.actors.instance.projects import ProjectOptions, is_operators, repository_around
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.runs.receipts import RunReceipt, receipt
from fleetlog.actors.operations.validation import checked_free_of_secrets
from fleetlog.events.approvals import APPROVALS, ApprovalAnswered, ApprovalRequested
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import EventFilter, EventLog, read_string, scan
from fleetlog.events.pushes import PullRequestDraft, PushFinished, PushRequested
from fleetlog.events.rules.changes.pushes import PushesState, ci_files_among, finish
from fleetlog.events.rules.chat import approvals
from fleetlog.events.rules.chat.approvals import ApprovalsState
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.settings import Settings
from fleetlog.events.text import Text, excerpt, first_few

_POLL_S = 0.2
_MOST_NAMED = 15
_MOST_BODY_CHARACTERS = 60_000  # GitHub takes 65,536


class PushOptions(Struct, frozen=True, kw_only=True):
    """What an agent asks to have pushed. The defaults are its own branch, its last commit and the usual remote."""

    branch: str | None = None
    commit: str | None = None
    remote: str | None = None
    title: str | None = None  # of a pull request
    body: str = ""
    base: str | None = None


class PushStatus(Struct, frozen=True):
    """How far a request to push is."""

    id: str
    status: Literal["pending", "denied", "pushing", "pushed", "failed"]
    detail: str


def request_push(caller: Caller, options: PushOptions) -> str:
    """Ask for a commit of the calling run's repository to be pushed, and return the id of the request for approval."""
    if not (caller.principal.agent and caller.principal.run):
        raise Refused("Only a run can ask for a push. Push with git yourself.")
    run = receipt(caller, caller.principal.run)
    repository, folder, own_branch = _repository_of(caller, run)
    remote = GitRemote(repository, options.remote)
    branch = _branch_named(caller, repository, options.branch or own_branch or current_branch(folder))
    commit = _commit_named(folder, options.commit or "HEAD")
    tips, default = remote.branches()
    if branch in tips and not is_ancestor(repository, tips[branch], commit):
        raise Refused(
            f"{branch} on {remote.name} has commits that yours lacks, and nothing is ever force-pushed."
            " Merge them if you have them, or push to a new branch."
        )
    known = list(_present(repository, list(tips.values())))
    copied = WorktreeLeftovers(folder, caller.instance.trash).record().copied if own_branch else []
    if secret := secret_files_in(repository, commit, known, copied):
        raise Refused(f"Those commits add {printable(min(secret))}, which holds secrets. Take it out of each of them.")
    files = list(map(printable, files_changed_by(repository, commit, known)))
    board = fold(caller.log, Board())
    is_standing = ProjectOptions.of(caller.instance, caller.settings, board, repository).settings.auto_push
    is_own_work = branch == own_branch and has_commit(repository, branch, commit)
    is_usual_remote = remote.name == GitRemote.default_name(repository)
    push = PushRequested(
        task=run.started.task,
        approval="",
        repository=str(repository),
        remote=remote.name,
        url=remote.url,
        branch=branch,
        commit=commit,
        pull_request=_pull_request(caller, board, run, options, remote, tips, default),
        standing=is_standing and is_own_work and is_usual_remote and not ci_files_among(files),
    )
    return _ask(caller, push, _describe(push, branch in tips, known, files))


def _repository_of(caller: Caller, run: RunReceipt) -> tuple[Path, Path, str | None]:
    """Return a run's repository, the checkout that it works in, and the branch that Fleetlog made for it."""
    if run.started.mode == "plan" or caller.settings.agents[run.started.agent].node:
        raise Refused("Nothing can be pushed in plan mode, or from another node. Say what should be pushed.")
    worktree = run.worktree
    if worktree and worktree.repository and worktree.folder:
        if Path(worktree.repository).is_relative_to(caller.instance.root / "work/_repos"):
            raise Refused("An issue's branch is pushed when you ship it. End your reply with LINEAR_SHIP.")
        return Path(worktree.repository), Path(worktree.folder), worktree.branch
    if not (repository := repository_around(caller.instance, Path(run.started.workdir))):
        raise Refused("Your work directory is in no git repository, so there is nothing to push.")
    if not is_operators(caller.instance, caller.settings, repository):
        raise Refused(
            f"A run may have made the repository {repository}, so the operator's credentials are not used there."
            " The operator can allow that with `fleetlog project set`."
        )
    return repository, repository, None


def _branch_named(caller: Caller, repository: Path, typed: str | None) -> str:
    if not typed:
        raise Refused("You are on no branch. Name the branch to push to.")
    name = checked_free_of_secrets(caller, typed).strip().removeprefix("refs/heads/")
    with suppress(Refused, ValueError):
        if len(name) <= 200 and not name.startswith(("-", "+", "refs/")) and name != "HEAD":
            git(repository, "check-ref-format", f"refs/heads/{name}")
            return name
    raise Refused(f"{typed[:60]!r} is not the name of a branch. Give one such as fix-login.")


def _commit_named(folder: Path, typed: str) -> str:
    with suppress(Refused, ValueError):
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{typed.strip()}^{{commit}}")
    raise Refused(f"{typed[:60]!r} is not a commit. Commit your work first.")


def _present(repository: Path, commits: list[str]) -> Iterator[str]:
    """Yield those of the commits that a repository has."""
    listed = git_bytes(repository, "cat-file", "--batch-check", stdin="\n".join(commits).encode()).decode()
    return (line.split()[0] for line in listed.splitlines() if line.split()[1] == "commit")


def _pull_request(
    caller: Caller,
    board: Board,
    run: RunReceipt,
    options: PushOptions,
    remote: GitRemote,
    tips: dict[str, str],
    default: str | None,
) -> PullRequestDraft | None:
    if not (options.title or "").strip():
        if options.body or options.base:
            raise Refused("A pull request needs a title. Give one, or leave out its body and base.")
        return None
    if not github_repository(remote.url, web_url(caller.settings)):
        raise Refused(f"{remote.name} is not on GitHub, so no pull request can be opened. Ask for the push alone.")
    if len(options.body) > _MOST_BODY_CHARACTERS:
        raise Refused(f"A pull request's body can have {_MOST_BODY_CHARACTERS:,} characters. Shorten it.")
    change = board.changes.open.get(run.started.task or "")
    base = options.base or (change.begun.target if change and change.begun.target in tips else default)
    if not base or base not in tips:
        raise Refused(f"{remote.name} has no branch {str(base)[:60]!r}. Name the branch that the pull request is for.")
    return PullRequestDraft(title=Text.of(excerpt(str(options.title), 250)), body=Text.of(options.body), base=base)


def _describe(push: PushRequested, is_there: bool, known: list[str], files: list[str]) -> str:
    """Say exactly what an owner is asked to approve."""
    span = "".join(f"{line}\n" for line in (push.commit, *(f"^{each}" for each in known))).encode()
    listed = git_bytes(Path(push.repository), "rev-list", "--oneline", "--stdin", stdin=span).decode(errors="replace")
    commits = [excerpt(line, 100) for line in listed.split("\n") if line]
    lines = [
        f"Push commit {push.commit} of {push.repository}{f', for {push.task},' if push.task else ''}",
        f"to the {'' if is_there else 'new '}branch {push.branch} of {push.remote} ({push.url}).",
        *(f"It changes CI files, which the remote may run: {_first(ci)}." for ci in [ci_files_among(files)] if ci),
        f"Files: {_first(files) or 'none'}.",
        f"Commits that the remote lacks: {len(commits):,}",
        *(f"  {commit}" for commit in commits[:_MOST_NAMED]),
    ]
    if pull := push.pull_request:
        lines += [f"Then open a pull request into {pull.base}: {pull.title.content}", excerpt(pull.body.content, 1500)]
    return "\n".join(filter(None, lines))


def _first(names: list[str]) -> str:
    return first_few([excerpt(name, 200) for name in names], _MOST_NAMED)


def _ask(caller: Caller, push: PushRequested, text: str) -> str:
    request = ApprovalRequested(
        approval="",
        text=Text.of(text),
        agent=caller.principal.agent,
        run=caller.principal.run,
        place=caller.reply_place,
    )
    folds = StateTracker(caller.log)
    state = folds.add(ApprovalsState())

    def rule() -> list[Event]:
        asked, *posts = approvals.request(state, request)
        assert isinstance(asked, ApprovalRequested)
        then = [ApprovalAnswered(approval=asked.approval, approved=True)] if push.standing else posts
        return [asked, replace(push, approval=asked.approval), *then]

    asked = folds.decide(rule, caller.by, caller.cause)[0].event
    assert isinstance(asked, ApprovalRequested)
    return asked.approval


def push_status(log: EventLog, approval: str, timeout: timedelta = timedelta(0)) -> PushStatus | None:
    """Return how far a request to push is, after waiting for its end. None if that request is about something else."""
    deadline = time.monotonic() + timeout.total_seconds()
    status = None
    seen = 0
    while True:
        for record in scan(log, EventFilter(seen, None, [APPROVALS], having=("approval", approval))):
            seen = record.seq
            match event := record.event:
                case PushRequested():
                    status = PushStatus(
                        approval, "pending", "It is pushed once an owner approves, even after your run."
                    )
                case ApprovalAnswered() if status:
                    status = PushStatus(approval, "pushing" if event.approved else "denied", "")
                case PushFinished():
                    status = PushStatus(approval, "pushed" if event.ok else "failed", read_string(log, event.detail))
        if not status or status.status not in ("pending", "pushing") or time.monotonic() >= deadline:
            return status
        time.sleep(_POLL_S)


def pushing(instance: Instance) -> AbstractContextManager[None]:
    """Hold the lock under which approved pushes are made, so that each is made once."""
    return locked_unless(instance.data / "locks/push", lambda: False)


def push_approved(log: EventLog, settings: Settings, by: str) -> None:
    """Make each approved push, under `pushing`, and record its outcome. One that was cut off is safe to repeat."""
    folds = StateTracker(log)
    pushes = folds.add(PushesState())
    for push in list(pushes.approved.values()):
        try:
            ok, detail = True, _push(log, settings, push)
        except Refused as refusal:
            ok, detail = False, str(refusal)
        folds.decide(lambda push=push, ok=ok, detail=detail: finish(pushes, push, ok, Text.of(detail)), by)  # type: ignore[misc]


def _push(log: EventLog, settings: Settings, push: PushRequested) -> str:
    remote = GitRemote(Path(push.repository), push.remote)
    if remote.url != push.url:
        raise Refused(f"{push.remote} no longer leads to {push.url}, so nothing was pushed. Have it asked for again.")
    remote.push(push.commit, push.branch)
    pushed = f"Pushed {push.commit[:10]} to {push.branch} of {push.remote}."
    if not push.pull_request:
        return pushed
    try:
        return f"{pushed} Its pull request is {_open_pull_request(log, settings, push, push.pull_request)}"
    except Refused as refusal:
        raise Refused(f"{pushed} Its pull request was not opened. {refusal}") from None


def _open_pull_request(log: EventLog, settings: Settings, push: PushRequested, pull: PullRequestDraft) -> str:
    from fleetlog.actors.host.github_api import GitHubClient, GitHubError

    site = web_url(settings)
    repo = github_repository(push.url, site)
    client = GitHubClient(settings.github.api_url, github_token(site), "Check your own login with `gh auth status`.")
    try:
        found = client.call(
            "GET", f"/repos/{repo}/pulls", head=f"{str(repo).partition('/')[0]}:{push.branch}", state="open"
        )
        fields = {"title": read_string(log, pull.title), "body": read_string(log, pull.body)}
        opened = (
            found[0]
            if found
            else client.call("POST", f"/repos/{repo}/pulls", head=push.branch, base=pull.base, **fields)
        )
    except GitHubError as error:
        raise Refused(str(error)) from None
    return str(opened["html_url"])
