import pytest

from tests.support.servers.model_server import Quota
from tests.support.session_fleet import session_fleet


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with session_fleet(tmp_path_factory.mktemp("sessions")) as both:
        yield both


@pytest.fixture
def fleet(running):
    return running[0]


@pytest.fixture
def models(running):
    server = running[1]
    server.requests, server.cues, server.quota, server.status = [], {}, Quota(), 200
    return server
