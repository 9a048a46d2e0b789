"""The routes of the fleet as a whole: its status, the overview, the pause, and approvals."""

from fleetlog.actors.gateway.api.table import RouteTable, WriteResult
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.approvals import answer_approval
from fleetlog.actors.operations.scheduling.schedule import set_paused
from fleetlog.actors.operations.status.approval_rows import ApprovalRow, waiting_approvals
from fleetlog.actors.operations.status.fleet_status import FleetStatus, fleet_status
from fleetlog.actors.operations.status.overview import Overview, overview

routes = RouteTable()


@routes.get("/api/status")
def status(caller: Caller) -> FleetStatus:
    """The fleet's state, and any trouble."""
    return fleet_status(caller)


@routes.get("/api/overview")
def read_overview(caller: Caller, since: str = "24h") -> Overview:
    """What waits for you, what was done since a time and what it cost, and what goes on now."""
    return overview(caller, caller.past_time(since))


@routes.post("/api/pause")
def pause(caller: Caller, paused: bool) -> WriteResult:
    """Pause the fleet, or resume it."""
    set_paused(caller, paused)
    return WriteResult("The fleet is paused. Open runs go on to their end." if paused else "The fleet is resumed.")


@routes.get("/api/approvals")
def approvals(caller: Caller) -> list[ApprovalRow]:
    """The requests for approval that wait."""
    return waiting_approvals(caller)


@routes.post("/api/approvals/{id}")
def answer(caller: Caller, id: str, approved: bool, always: bool = False) -> dict[str, bool]:
    """Approve or deny a request. `always` also allows the agent its folder."""
    answer_approval(caller, id, approved=approved, lasting=always)
    return {"approved": approved}
