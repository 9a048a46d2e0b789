"""`/metrics`, for Prometheus."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from fleetlog.actors.operations.budget.readings import budget_status
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.status.fleet_status import fleet_status
from fleetlog.events.runners import QUOTA_REPORTERS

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
        windows = [
            (backend, window) for backend in QUOTA_REPORTERS for window in budget_status(self.caller, backend).windows
        ]
        yield CounterMetricFamily("fleetlog_events", "Events in the log.", value=status.seq)
        yield _gauge("paused", "1 while the fleet is paused.", (), [(status.paused,)])
        yield _gauge("problems", "How many problems `status` shows.", (), [(len(status.problems),)])
        yield _gauge("nodes", "Machines that are alive.", (), [(len(status.nodes) or 1,)])
        yield _gauge("approvals_waiting", "Requests that wait for a person.", (), [(len(status.approvals),)])
        yield _gauge("views_lag_events", "Events that the views have not seen.", (), [(status.views_lag,)])
        yield _gauge("tasks", "Tasks that are not done.", ("status",), status.tasks.items())
        states = ((each.name, state, each.state == state) for each in agents for state in _STATES)
        yield _gauge("agent_state", "1 for the state that an agent is in.", ("agent", "state"), states)
        for name, purpose in (
            ("waiting", "Messages and jobs that have no run yet."),
            ("runs_24h", "Runs in the last 24 hours."),
            ("failed_24h", "Runs that failed in the last 24 hours."),
            ("cost_usd_24h", "Their known cost, in dollars."),
        ):
            yield _gauge(f"agent_{name}", purpose, ("agent",), ((each.name, getattr(each, name)) for each in agents))
        for name, purpose in (
            ("utilization", "The quota that is used."),
            ("pace_target", "What the gate allows by now."),
        ):
            rows = ((backend, window.key, getattr(window, name)) for backend, window in windows)
            yield _gauge(f"quota_{name}_percent", purpose, ("backend", "window"), rows)
        polls = ((each.name, each.last_poll.timestamp()) for each in status.connectors if each.last_poll)
        yield _gauge("connector_last_poll_timestamp_seconds", "The last poll that went well.", ("connector",), polls)


def _gauge(name: str, purpose: str, labels: tuple[str, ...], rows: Iterable[tuple[str | float | None, ...]]) -> Metric:
    """Build a gauge from rows of labels and a value. An unknown value is left out, since it is not zero."""
    gauge = GaugeMetricFamily(f"fleetlog_{name}", purpose, labels=labels)
    for *values, value in rows:
        if value is not None:
            gauge.add_metric(list(map(str, values)), float(value))
    return gauge
