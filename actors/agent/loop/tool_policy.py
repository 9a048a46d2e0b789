"""What the built-in tools may touch in each permission mode, and when a person is asked."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.runners.asking import ask_for_approval
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.host.sandbox.git_guard import is_in_git_directory
from fleetlog.actors.host.sandbox.path_policy import PathPolicy, resolve_path
from fleetlog.events.errors import Refused


@dataclass(frozen=True)
class ToolPermissionChecker:
    """The permission checks of one run's built-in tools."""

    request: RunRequest
    cancel: CancelToken
    max_bytes: int  # how many bytes one result may have

    @property
    def workdir(self) -> Path:
        return self.request.workdir.resolve()

    @property
    def has_network(self) -> bool:
        return not self.request.sandbox or self.request.sandbox.network

    def path_policy(self) -> PathPolicy:
        is_unconfined = self.request.mode == "bypass" and not self.request.is_sandboxed
        return PathPolicy((Path("/"),)) if is_unconfined else self.request.path_policy()

    def path(self, typed: str, action: str, change: Callable[[Path], str | None] | None = None) -> Path:
        """Return where a path leads, once the action on it is allowed or approved.

        `change` describes what would be written there. Raises Refused otherwise.
        """
        request = self.request
        path = resolve_path(self.workdir, typed)
        path_policy = self.path_policy()
        is_inside = path_policy.can_read(path) if change is None else path_policy.can_write(path)
        guards_git = request.mode != "bypass" or request.is_sandboxed
        is_git_file = change is not None and guards_git and is_in_git_directory(path)
        if is_inside and not is_git_file:
            return path
        is_closed = not is_inside and any(path.is_relative_to(each) for each in path_policy.closed)
        # In a sandbox only an approval opens a file outside, and not even that opens git's or the fleet's own.
        if request.is_sandboxed and (is_git_file or is_closed or request.mode == "bypass"):
            raise Refused(
                f"{path} is outside your sandbox, or read-only in it. Go on without it, or say what you need."
            )
        folder = path if path.is_dir() else path.parent
        why = "which git obeys outside the run too" if is_git_file else "outside its work directory"
        grantable_folder = folder if folder.is_dir() and not (is_git_file or is_closed) else None
        self.ask(f"{action} {path}, {why}." + ("" if change is None else f"\n\n{change(path)}"), grantable_folder)
        return path

    def ask(self, action: str, folder: Path | None = None) -> None:
        """Wait for a person to approve an action. Raises Refused if nobody does."""
        ask_for_approval(self.request, action, folder, self.cancel)
