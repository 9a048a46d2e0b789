import pytest

from tests.support.model_server import MODELS, UNKNOWN_MODEL, ModelServer
from tests.support.programs import SANDBOX
from tests.support.terminal import Terminal

SETTINGS = f"""
[http]
port = 0

[agents.ada]
runner = "api"
sandbox = "{SANDBOX}"
model = "medium"

[agents.bo]
runner = "api"
sandbox = "{SANDBOX}"
model = "{MODELS[3]}"
approval_wait = "1s"

[models]
local = "{MODELS[3]}"
large = "anthropic:{UNKNOWN_MODEL}"
"""


@pytest.fixture(scope="package")
def models():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="package")
def fleet(tmp_path_factory, models):
    """One fleet for this folder, whose agents run on the built-in loop."""
    with Terminal(tmp_path_factory.mktemp("screens")) as fleetlog:
        fleetlog("init", "--non-interactive")
        (file := fleetlog.instance.settings_file).write_text(file.read_text() + SETTINGS)
        models.provide(fleetlog)
        fleetlog("up", "--detach")
        yield fleetlog
