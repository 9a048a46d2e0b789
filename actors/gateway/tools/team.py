"""Talking to agents and the owner, and looking at the fleet."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from fleetlog.actors.gateway.tools.arguments import Count, Search
from fleetlog.actors.operations.budget import reports
from fleetlog.actors.operations.budget.status import quota_statuses
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat import approvals, notifications
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.endpoints import PngResult, ToolOrRouteTable
from fleetlog.actors.operations.memory import message_search
from fleetlog.actors.operations.memory.message_search import MessageHit, SearchScope
from fleetlog.actors.operations.replay.why import WhyExplanation
from fleetlog.actors.operations.replay.why import why as explain
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.runs.receipts import receipt, receipt_as_dict
from fleetlog.actors.operations.status.fleet_status import fleet_status
from fleetlog.actors.operations.workflows import subagents
from fleetlog.events.messages import is_private

TOOLS = ToolOrRouteTable()

# Base64 adds a third, and some clients refuse a result over 1 MiB.
MAX_PICTURE_BYTES = 750_000
_MAX_READINGS = 400
Wait = Annotated[int, Meta(ge=0, le=240, description="How many seconds to wait for the answer.")]


@TOOLS.reading
def agent_status(caller: Caller) -> dict[str, object]:
    """What each agent is doing, and any trouble."""
    status = fleet_status(caller)
    return {name: getattr(status, name) for name in ("running", "paused", "agents", "tasks", "problems", "spent_24h")}


@TOOLS.reading
def budget_status(caller: Caller) -> dict[str, object]:
    """Claude's and Codex's use of their quota against its pace, and which work the gate lets through."""
    backends = quota_statuses(caller)
    return {
        "generated_at": caller.now(),
        "timezone": caller.settings.timezone,
        "backends": backends,
        "holds": backends[0].holds,
    }


@TOOLS.reading
def budget_chart(caller: Caller) -> PngResult | dict[str, object]:
    """The week's use as a picture, with its series. Only the series where no picture can be given."""
    series = reports.quota_series(caller)
    weekly = [point for point in series.readings if point.window == "seven_day"]
    points = weekly or series.readings
    step = len(points) // _MAX_READINGS + 1
    sampled = points[::-step][::-1]  # counted from the end, so that the latest reading is kept
    data = {"readings": sampled, "blocked": series.blocked[-_MAX_READINGS:]}
    if not any(point.resets_at for point in weekly):
        return {"picture": "There is none: no backend has a dated week.", **data}
    png = reports.budget_chart(caller, series)
    if len(png) > MAX_PICTURE_BYTES:
        return {"picture": "There is none: it is too large to send.", **data}
    return PngResult(png, data)


@TOOLS.reading
def telegram_history_search(
    caller: Caller, query: Search, agent: str | None = None, limit: Count = 20
) -> list[MessageHit]:
    """Search what people and agents have said, on any screen. Private conversations are left out."""
    return message_search.search(caller, query, SearchScope(agent), limit)


@TOOLS.reading
def telegram_history_recent(
    caller: Caller,
    agent: str,
    limit: Count = 20,
    session_id: Annotated[str, Meta(description="One conversation, such as main or private.")] | None = None,
) -> list[MessageHit]:
    """An agent's latest messages, in order."""
    return message_search.recent(caller, SearchScope(agent, is_private(session_id or ""), session_id), limit)


@TOOLS.writing
def telegram_send(caller: Caller, agent: str, message: str) -> dict[str, bool]:
    """Post in an agent's topic, for people to read. It starts no run. A repeat within a minute is dropped."""
    return {"queued": notifications.notify(caller, agent, message) is not None}


@TOOLS.writing
def message_agent(caller: Caller, agent: str, message: str) -> dict[str, int]:
    """Give an agent a message, which it answers in a run of its own. This does not wait for that."""
    return {"seq": send_message(caller, SendOptions(agent=agent), message)}


@TOOLS.writing
def delegate(caller: Caller, prompt: str) -> dict[str, str]:
    """Start a background subagent in your work directory, which sees only this prompt, and go on.

    In a conversation, its result comes as a new message. In a workflow's task, wait for it with subagent_result.
    """
    return {"id": subagents.delegate(caller, prompt)}


@TOOLS.writing
def subagent_result(caller: Caller, id: str, wait_seconds: Wait = 50) -> dict[str, str | None]:
    """Wait for a subagent. Its status is open, done, failed or stopped."""
    row = subagents.join(caller, id, timedelta(seconds=wait_seconds))
    return {"id": row.id, "status": row.status, "result": row.result}


@TOOLS.writing
def ask_owner(caller: Caller, question: str) -> dict[str, str]:
    """Put a question to the operator. Then end your run: it goes on once they have answered."""
    return {"asked": notifications.ask_owner(caller, question)}


@TOOLS.writing
def request_approval(caller: Caller, action: str, wait_seconds: Wait = 50) -> dict[str, str]:
    """Ask an owner to approve an action. Go ahead only if the answer is approved. approval_status waits on."""
    return _answer(caller, approvals.request_approval(caller, action), wait_seconds)


@TOOLS.reading
def approval_status(caller: Caller, id: str, wait_seconds: Wait = 50) -> dict[str, str]:
    """Whether a request is approved, denied or pending."""
    return _answer(caller, id, wait_seconds)


def _answer(caller: Caller, approval: str, wait_s: int) -> dict[str, str]:
    answer = approvals.await_answer(caller, approval, timedelta(seconds=wait_s), deny_on_timeout=False)
    return {"id": approval, "answer": {True: "approved", False: "denied", None: "pending"}[answer]}


@TOOLS.reading
def run_receipt(caller: Caller, run: Annotated[str, Meta(description="Such as r42.")]) -> dict[str, object]:
    """A run's trigger, exact prompt, steps, reply and cost."""
    return receipt_as_dict(caller.log, receipt(caller, run))


@TOOLS.reading
def why(
    caller: Caller, ref: Annotated[str, Meta(description="A seq, or such as r42, T-7 or OPS-42.")]
) -> WhyExplanation:
    """What led to an event, a run, a task or an issue and what it cost, or what holds it back."""
    return explain(caller, ref)
