import pytest

from tests.actors.operations.chat.topics import FleetWithTopics


@pytest.fixture
def fleet(tmp_path):
    with FleetWithTopics(tmp_path) as fleetlog:
        fleetlog.set_up()
        yield fleetlog
