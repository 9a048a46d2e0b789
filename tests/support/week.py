"""A seeded week of twelve agents. `python -m tests.support.week FILE` draws it, as it stands on Friday evening."""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from structlog.testing import capture_logs

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.operations.budget.reports import budget_chart, quota_series
from fleetlog.events.tasks import TaskSpec
from fleetlog.events.text import Text
from tests.support.simulation import Simulation

MONDAY = datetime(2027, 1, 11, tzinfo=UTC)
AGENTS = [f"agent{number}" for number in range(12)]


def busy_week(folder, tasks=2000, seed=7):
    """Tasks come in office hours, Monday to Friday, and far faster than the quota allows."""
    (folder / "fleet.toml").write_text("".join(f'[agents.{name}]\nsandbox = "none"\n' for name in AGENTS))
    simulation = Simulation(Instance(folder), MONDAY, seed)
    random = simulation.random
    for number in range(tasks):
        spec = TaskSpec(
            title=Text.of(f"Task {number}"),
            list=AGENTS[0] if random.random() < 0.2 else random.choice([*AGENTS, "_team"]),
            project=str(folder),
            priority=random.choice(["high", "medium", "unset", "low"]),
            starred=random.random() < 0.05,
            files=(f"src/{random.randrange(20)}.py",),
        )
        time = MONDAY + timedelta(days=random.randrange(5), hours=random.uniform(9, 18))
        simulation.at(time, partial(simulation.add_task, spec))
    return simulation


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, capture_logs():
        week = busy_week(Path(scratch), tasks=1300)
        week.run_until(MONDAY + timedelta(days=4, hours=19))
        Path(sys.argv[1]).write_bytes(budget_chart(week.caller, quota_series(week.caller)))
