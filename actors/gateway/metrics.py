"""`/metrics`, for Prometheus."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from fleetlog.actors.operations.budget.status import quota_statuses
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.status.fleet_status import fleet_status
from fleetlog.events.runs import DEFAULT_ACCOUNT

_STATES = ("working", "idle", "starting", "asleep")


def render_metrics(caller: Caller) -> bytes:
    """Return the fleet's metrics in Prometheus's text format."""
    return generate_latest(_MetricsCollector(caller))


@dataclass
class _MetricsCollector:
    caller: Caller

    def collect(self) -> Iterator[Metric]:
        status = fleet_status(self.caller)
        agents = status.agents
        budgets = quota_statuses(self.caller)
        accounts = [(each.backend, "" if each.account == DEFAULT_ACCOUNT else each.account, each) for each in budgets]
        windows = [(backend, account, window) for backend, account, each in accounts for window in each.windows]
        yield CounterMetricFamily("fleetlog_events", "Events in the log.", value=status.seq)
        yield _gauge("paused", "1 while the fleet is paused.", (), [(status.paused,)])
        yield _gauge("problems", "How many problems `status` shows.", (), [(len(status.problems),)])
        yield _gauge("nodes", "Machines that are alive.", (), [(len(status.nodes) or 1,)])
        yield _gauge("approvals_waiting", "Requests that wait for a person.", (), [(len(status.approvals),)])
        yield _gauge("views_lag_events", "Events that the views have not seen.", (), [(status.views_lag,)])
        yield _gauge("tasks", "Tasks that are not done.", ("status",), status.tasks.items())
        states = ((each.name, state, each.state == state) for each in agents for state in _STATES)
        yield _gauge("agent_state", "1 for the state that an agent is in.", ("agent", "state"), states)
        waiting = ((each.name, each.waiting) for each in agents)
        yield _gauge("agent_waiting", "Messages and jobs that have no run yet.", ("agent",), waiting)
        for name, purpose in (
            ("runs", "Runs in the last 24 hours."),
            ("failed", "Runs that failed, or whose task did, in the last 24 hours."),
            ("cost_usd", "The known cost of the last 24 hours, in dollars."),
            ("billed_usd", "What of that cost is billed."),
        ):
            current = ((each.name, getattr(each, f"{name}_24h")) for each in agents)
            removed = ((each.key, getattr(each, name)) for each in status.removed_24h)
            yield _gauge(f"agent_{name}_24h", purpose, ("agent",), (*current, *removed))
            yield _gauge(f"{name}_24h", purpose, (), [(getattr(status.spent_24h, name),)])
        yield _gauge("budget_holds", "Caps and parkings that hold work.", (), [(len(budgets[0].holds),)])
        for name, purpose in (
            ("utilization", "The quota that is used."),
            ("pace_target", "What the gate allows by now."),
        ):
            rows = ((backend, window.key, account, getattr(window, name)) for backend, account, window in windows)
            yield _gauge(f"quota_{name}_percent", purpose, ("backend", "window", "account"), rows)
        polls = ((each.name, each.last_poll.timestamp()) for each in status.connectors if each.last_poll)
        yield _gauge("connector_last_poll_timestamp_seconds", "The last poll that went well.", ("connector",), polls)


def _gauge(name: str, purpose: str, labels: tuple[str, ...], rows: Iterable[tuple[str | float | None, ...]]) -> Metric:
    """Build a gauge from rows of labels and a value. An unknown value is left out, as is an empty label."""
    gauge = GaugeMetricFamily(f"fleetlog_{name}", purpose, labels=labels)
    for *values, value in rows:
        if value is not None:
            named = {label: str(each) for label, each in zip(labels, values, strict=True) if each != ""}
            gauge.add_sample(gauge.name, named, float(value))
    return gauge
