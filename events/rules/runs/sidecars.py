"""Which sidecars are running, and which definitions are approved."""

from msgspec import Struct, field

from fleetlog.events.event import Record
from fleetlog.events.sidecars import SIDECARS, SidecarApprovalChanged, SidecarReady, SidecarStarting, SidecarStopped


class SidecarState(Struct):
    """The sidecars that are starting or running, and the definitions that the operator approved."""

    open: dict[str, SidecarStarting] = field(default_factory=dict)
    ready: set[str] = field(default_factory=set)
    approved: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by project, then by name

    streams = (SIDECARS,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case SidecarStarting():
                self.open[event.id] = event
            case SidecarReady():
                self.ready.add(event.id)
            case SidecarStopped():
                self.open.pop(event.id, None)
                self.ready.discard(event.id)
            case SidecarApprovalChanged():
                self.approved.setdefault(event.project, {})[event.name] = event.digest

    def is_approved(self, project: str, name: str, digest: str) -> bool:
        return self.approved.get(project, {}).get(name) == digest

    def shared(self, name: str) -> list[SidecarStarting]:
        """Return the open sidecars of this name that belong to no single process."""
        return [each for each in self.open.values() if each.name == name and not each.owner]
