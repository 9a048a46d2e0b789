import pytest

from tests.support.cued import CuedFleet
from tests.support.repository import Repository


@pytest.fixture(scope="package")
def team(tmp_path_factory):
    """One fleet for this folder."""
    with CuedFleet(tmp_path_factory.mktemp("workflows")) as fleetlog:
        fleetlog.init()
        fleetlog.set("http.port", 0)
        for name in ("ada", "bo"):
            fleetlog.cued_agent(name)
        fleetlog("up", "--detach")
        yield fleetlog


@pytest.fixture
def shop(team, tmp_path):
    return Repository(team, tmp_path / "my shop é")
