"""What the built-in tools may touch in each permission mode, and when a person is asked."""

from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.host.sandbox.git_guard import is_gits_own
from fleetlog.actors.host.sandbox.path_policy import PathPolicy, located
from fleetlog.events.errors import Refused


@dataclass(frozen=True)
class ToolPolicy:
    request: RunRequest
    cancel: CancelToken
    room: int  # how many bytes one result may have

    @property
    def workdir(self) -> Path:
        return self.request.workdir.resolve()

    @property
    def has_network(self) -> bool:
        return not self.request.sandbox or self.request.sandbox.network

    def path_policy(self) -> PathPolicy:
        is_free = self.request.mode == "bypass" and not self.request.is_sandboxed
        return PathPolicy((Path("/"),)) if is_free else self.request.path_policy()

    def path(self, typed: str, action: str, change: str | None = None) -> Path:
        """Where a path leads, once the action on it is allowed. `change` is what would be written."""
        request, path, path_policy = self.request, located(self.workdir, typed), self.path_policy()
        is_inside = path_policy.shows(path) if change is None else path_policy.holds(path)
        is_gits = change is not None and (request.mode != "bypass" or request.is_sandboxed) and is_gits_own(path)
        if is_inside and not is_gits:
            return path
        is_closed = not is_inside and any(path.is_relative_to(each) for each in path_policy.closed)
        # In a sandbox, only a person's yes opens a file, and nothing opens git's or the fleet's own.
        if request.is_sandboxed and (is_gits or is_closed or request.mode == "bypass"):
            raise Refused(
                f"{path} is outside your sandbox, or read-only in it. Go on without it, or say what you need."
            )
        folder = path if path.is_dir() else path.parent
        why = "which git obeys outside the run too" if is_gits else "outside its work directory"
        lasting = folder if folder.is_dir() and not (is_gits or is_closed) else None
        self.ask(f"{action} {path}, {why}." + ("" if change is None else f"\n\n{change}"), lasting)
        return path

    def ask(self, action: str, folder: Path | None = None) -> None:
        if not self.request.owner:
            raise Refused("That needs approval, and this run has nobody to ask. Go on without it.")
        self.request.owner.approve(action, folder, self.cancel)
