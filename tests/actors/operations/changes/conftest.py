import pytest

from tests.support.cued import SteppedFleet
from tests.support.repository import Repository


@pytest.fixture
def fleet(tmp_path):
    with SteppedFleet(tmp_path) as fleetlog:
        fleetlog.init()
        fleetlog.cued_agent("ada")
        yield fleetlog


@pytest.fixture
def shop(fleet, tmp_path):
    return Repository(fleet, tmp_path / "my shop é")
