from datetime import UTC, datetime, timedelta

import pytest

from fleetlog.actors.connectors.caldav.connector import CalDavConnector
from fleetlog.actors.instance.health import read_health
from fleetlog.actors.operations.tasks import board, editing
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.log.protocol import EventFilter, scan
from tests.support.servers.radicale import PASSWORD, Radicale


class BoardOperator:
    """The board's side: an operator, and the connector in this process, on a clock of the test's own."""

    def __init__(self, caller):
        self.caller, self.now = caller, datetime(2090, 1, 2, 12, tzinfo=UTC)
        caller.log.clock = lambda: self.now
        self.restart()

    def restart(self):
        self._consumer = EventConsumer("twodo", self.caller.log, self.caller.log.clock)
        self._connector = CalDavConnector(self.caller, self._consumer)

    def sync(self, after=timedelta(minutes=1)):
        """Returns the problem that `status` would show."""
        self.now += after
        self.caller.refresh_settings()  # as the connector's entrypoint does before each step
        self._consumer.folds.catch_up()
        self._consumer.step(self._connector.act)
        assert not self._consumer.control.set_aside
        return next((health.problem for health in read_health(self.caller.instance) if health.name == "twodo"), None)

    def add(self, title, **fields):
        return editing.add_task(self.caller, TaskDraft(title=title, **{"list": "ada", **fields}))

    def update(self, task, **fields):
        self.caller.refresh_settings()  # as a new command would
        editing.update_task(self.caller, task, TaskDraft(**fields))

    def complete(self, task):
        editing.complete_task(self.caller, editing.ClaimRef(task))

    def show(self, task="T-1"):
        return board.show_task(self.caller, task)

    def open(self):
        return {row.id: row.title for row in board.list_tasks(self.caller)}

    def events(self, *types):
        return [record.event for record in scan(self.caller.log, EventFilter(types=types))]


@pytest.fixture(scope="session")
def radicale(tmp_path_factory):
    with Radicale(tmp_path_factory.mktemp("radicale")) as server:
        yield server


@pytest.fixture
def phone(radicale, fleetlog):
    phone = radicale.phone()
    fleetlog.instance.settings_file.write_text(
        f'timezone = "America/Toronto"\n[caldav]\nurl = "{phone.url}"\nusername = "{phone.user}"\n'
        '[agents.ada]\nrunner = "command"\ncommand = "true"\n'
    )
    with fleetlog.instance.env_file.open("a", encoding="utf-8") as env:
        env.write(f'FLEETLOG_CALDAV_PASSWORD="{PASSWORD}"\n')
    with phone.http:
        yield phone


@pytest.fixture
def operator(fleetlog, phone):
    fleetlog.instance.make_runtime_folder()
    with fleetlog.caller() as caller:
        operator = BoardOperator(caller)
        assert operator.sync() is None
        yield operator
    for file in fleetlog.instance.runtime.iterdir():
        file.unlink()
    fleetlog.instance.runtime.rmdir()


@pytest.fixture
def item(operator, phone):
    """The phone's copy of T-1."""
    operator.add("Write the report", notes="Two pages.")
    operator.sync()
    [item] = phone.items("ada")
    return item
