"""The repository that a workflow works on, and the commands that check it."""

import secrets
import unicodedata
from pathlib import Path

from fleetlog.actors.host.git import current_commit, enclosing_repository, has_commit, tip_of
from fleetlog.actors.host.worktrees.target_branch import checked_out_branch, snapshot_commit
from fleetlog.actors.instance.projects import project_name
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.messages import MessageReceived
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.tasks import JobAssigned
from fleetlog.events.text import Text
from fleetlog.events.workflows import ProjectChecksSet, WorkflowProjectChosen


def project_around(folder: Path) -> str:
    """Return the top folder of the git repository around a folder. Raises Refused if there is none."""
    if not (resolved := folder.expanduser().resolve()).is_dir():
        raise Refused(f"The project {folder} is not a folder. Check the path.")
    if not (repository := enclosing_repository(resolved)):
        raise Refused(f"{resolved} is not in a git repository. Run `git init` there, or name the project's folder.")
    return unicodedata.normalize("NFC", str(repository))


def must_have_a_commit(project: str) -> str:
    if not (commit := current_commit(Path(project))):
        raise Refused(f"{project} has no commit for a worktree to start from. Make a first one.")
    return commit


def target_of(project: str) -> str:
    """Return the project's current branch, which work is merged into."""
    return checked_out_branch(Path(project))


def must_have_its_work(plan: OpenWorkflowState, target: str) -> None:
    """Refuse a new target branch that lacks a plan's merged work, since its later tasks build on that."""
    project = Path(plan.begun.project)
    merged = plan.last_merged
    before = plan.target
    if not merged or not before or before == target or merged.branch != before or not tip_of(project, before):
        return
    if has_commit(project, before, merged.commit) and not has_commit(project, target, merged.commit):
        raise Refused(f"The work of {plan.id} is on {before}, and {target} lacks it. Switch back, or merge {before}.")


def snapshot_of(fleet: OpenInstance, project: str) -> str:
    """Make a commit with the operator's uncommitted changes, and without an instance that lies among them."""
    must_have_a_commit(project)
    return snapshot_commit(Path(project), fleet.instance.protected_paths)


def branch_stem(workflow: str) -> str:
    """Return the prefix of a workflow's branches.

    It has a random part, since ids begin again in each instance, and a repository can outlive several.
    """
    return f"fleetlog/{workflow.lower()}-{secrets.token_hex(2)}"


def set_checks(caller: Caller, project: str, test: str | None, lint: str | None) -> None:
    """Set a project's test and lint commands.

    None leaves a command as it is, and an empty one lets the project's files decide again.
    """
    if test is None and lint is None:
        return
    caller.must_be_operator("set a project's checks")
    name = project_name(caller.instance, caller.settings, Path(project))
    if test is not None and name and caller.settings.projects[name].test not in (None, test):
        raise Refused(
            f"fleet.toml sets projects.{name}.test. Leave --test out, or run `fleetlog project set --test COMMAND`."
        )
    known = fold(caller.log, Board()).workflows.project(project)
    checks = ProjectChecksSet(project=project, test=_new_command(known.test, test), lint=_new_command(known.lint, lint))
    caller.log.append(AppendRequest([checks], caller.by))


def _new_command(old: Text | None, typed: str | None) -> Text | None:
    if typed is None:
        return old
    return Text.of(typed) if typed.strip() else None


def choose_project(caller: Caller, path: str) -> str:
    caller.must_be_operator("choose a project")
    project = project_around((caller.principal.cwd or Path("/")) / Path(path).expanduser())
    caller.log.append(
        AppendRequest([WorkflowProjectChosen(project=project, folder=str(caller.principal.cwd or ""))], caller.by)
    )
    return project


def folder_of(caller: Caller) -> Path | None:
    """Return where a client works: in its task's project, the one that it chose, or its own folder."""
    board = fold(caller.log, Board())
    trigger = caller.trigger
    if isinstance(trigger, JobAssigned) and (task := board.tasks.get(trigger.task)) and not task.issue:
        return Path(task.spec.project)
    if isinstance(trigger, MessageReceived) and trigger.workdir:
        return Path(trigger.workdir)
    chosen = board.workflows.chosen.get(f"{caller.by} {caller.principal.cwd or ''}")
    return Path(chosen) if chosen else caller.principal.cwd


def project_of(caller: Caller) -> str:
    if not (folder := folder_of(caller)):
        raise Refused("No project is chosen. Call forge_set_project with its path.")
    return project_around(folder)
