"""What the built-in tools may touch in each permission mode, and when a person is asked."""

from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.runners.protocol import Halt, Request
from fleetlog.actors.host.git_guard import is_gits_own
from fleetlog.actors.host.reach import Reach, located
from fleetlog.events.errors import Refused


@dataclass(frozen=True)
class Warden:
    request: Request
    halt: Halt
    room: int  # how many bytes one result may have

    @property
    def workdir(self) -> Path:
        return self.request.workdir.resolve()

    def reach(self) -> Reach:
        request = self.request
        if request.mode == "bypass":
            return Reach((Path("/"),))
        git = [request.git_folder.resolve()] if request.git_folder else []
        allowed = request.owner.folders() if request.owner else ()
        return Reach((self.workdir, *git, *allowed), tuple(path.resolve() for path in request.guarded))

    def path(self, typed: str, action: str, change: str | None = None) -> Path:
        """Where a path leads, once the action on it is allowed. `change` is what would be written."""
        path = located(self.workdir, typed)
        if self.request.mode == "bypass":
            return path
        detail = "" if change is None else f"\n\n{change}"
        if not (reach := self.reach()).holds(path):
            folder = path if path.is_dir() else path.parent
            can_last = folder.is_dir() and not any(path.is_relative_to(each) for each in reach.closed)
            self.ask(f"{action} {path}, outside its work directory.{detail}", folder if can_last else None)
        elif change is not None and is_gits_own(path):
            self.ask(f"{action} {path}, which git obeys outside the run too.{detail}")
        else:
            return path
        if located(self.workdir, str(path)) != path:
            raise Refused(f"{path} became a link while its approval waited. Ask again.")
        return path

    def ask(self, action: str, folder: Path | None = None) -> None:
        if not self.request.owner:
            raise Refused("That needs approval, and this run has nobody to ask. Go on without it.")
        self.request.owner.approve(action, folder, self.halt)
