"""Programs that run beside an agent, and the operator's trust in those that a project brings."""

from fleetlog.events.event import Event
from fleetlog.events.text import Text

SIDECARS = "sidecars"


class SidecarEvent(Event, frozen=True):
    name: str

    @property
    def stream(self) -> str:
        return SIDECARS


class SidecarApproved(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.approved"):
    project: str
    digest: str | None  # of the definition; None takes the approval back
    grants: Text | None = None  # what the operator was shown


class SidecarStarting(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.starting"):
    """Appended first, so that whatever a crash leaves can be found."""

    id: str
    digest: str
    definition: Text  # with its secrets as references
    in_container: bool
    owner: tuple[int, float] | None = None  # the pid and start time of the process that it ends with; None if shared
    run: str | None = None
    host: str | None = None
    port: int | None = None


class SidecarReady(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.ready"):
    id: str


class SidecarStopped(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.stopped"):
    id: str
    reason: Text
