import pytest

from tests.support.clients import http, key
from tests.support.live import OBEDIENT
from tests.support.terminal import Terminal

SETTINGS = """
[http]
port = 0
public_url = "https://fleet.example"

[telegram.topics.dev]
thread_id = 20
agents = ["ada", "bo"]
"""
WEBHOOK_SECRET = "FLEETLOG_LINEAR_WEBHOOK_SECRET=lin_wh_of-the-stand-in\n"


@pytest.fixture(scope="package")
def fleet(tmp_path_factory):
    """One fleet for this folder. Its agents run the last line of their prompt as Python, and are served no task."""
    with Terminal(tmp_path_factory.mktemp("gateway")) as fleetlog:
        fleetlog.init()
        for name in ("ada", "bo"):
            fleetlog.script_agent(name, OBEDIENT)
            fleetlog.set(f"agents.{name}.jobs", 0)
        for file, text in ((fleetlog.root / "fleet.toml", SETTINGS), (fleetlog.instance.env_file, WEBHOOK_SECRET)):
            file.write_text(file.read_text() + text)
        fleetlog("up", "--detach")
        yield fleetlog


@pytest.fixture
def api(fleet):
    with http(fleet, key(fleet)) as client:
        yield client


@pytest.fixture
def stranger(fleet):
    with http(fleet) as client:
        yield client
