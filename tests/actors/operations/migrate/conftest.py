import pytest
from typer.testing import CliRunner

from fleetlog.cli import context
from fleetlog.cli.main import app
from tests.actors.operations.migrate.sources import AgentForgeSource


@pytest.fixture
def forge(tmp_path):
    return AgentForgeSource(tmp_path / "forge")


@pytest.fixture
def caller(fleetlog):
    with fleetlog.caller() as opened:
        yield opened


@pytest.fixture
def command(tmp_path, monkeypatch):
    """`fleetlog migrate`, in this process."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(context, "chosen_root", None)
    return lambda root, *words: CliRunner().invoke(app, ["--root", str(root), "migrate", *map(str, words)])
