"""Sidecar events: programs that run beside an agent, and the operator's approval of those that a project brings."""

from fleetlog.events.event import Event
from fleetlog.events.text import Text

SIDECARS = "sidecars"


class SidecarEvent(Event, frozen=True):
    """The base of events about one sidecar."""

    name: str

    @property
    def stream(self) -> str:
        return SIDECARS


class SidecarApprovalChanged(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.approved"):
    """The operator's approval of a project's sidecar definition, or its withdrawal."""

    project: str
    digest: str | None  # of the definition; None takes the approval back
    grants: Text | None = None  # what the operator was shown


class SidecarStarting(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.starting"):
    """The intent to start a sidecar. It is appended first, so that whatever a crash leaves behind can be found."""

    id: str
    digest: str
    definition: Text  # with its secrets as references
    in_container: bool
    owner: tuple[int, float] | None = None  # the pid and start time of the process that it ends with; None if shared
    run: str | None = None
    host: str | None = None
    port: int | None = None


class SidecarReady(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.ready"):
    """A note that a sidecar has started and can be used."""

    id: str


class SidecarStopped(SidecarEvent, frozen=True, kw_only=True, tag="sidecar.stopped"):
    """The end of a sidecar."""

    id: str
    reason: Text
