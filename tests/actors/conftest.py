import pytest

from fleetlog.events.settings import Settings
from tests.support.podman import podman
from tests.support.programs import program
from tests.support.running import run


@pytest.fixture(scope="session")
def containers():
    with podman() as settings:
        yield settings


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


@pytest.fixture(params=["bwrap", "container"])
def inside(request, tmp_path):
    """What a shell script prints as a `command` agent, in each kind of sandbox."""
    program("socat")
    needed = request.getfixturevalue("bwrap" if request.param == "bwrap" else "containers")
    settings = Settings() if request.param == "bwrap" else Settings(containers=needed)

    def start(script, own=None, **changes):
        own = {"sandbox": request.param, **(own or {})}
        result, _ = run("command", tmp_path, own=own, settings=settings, command=("/bin/sh", "-c", script), **changes)
        assert result.outcome == "ok", result.error
        return result.reply

    start.kind = request.param
    return start


@pytest.fixture
def define(tmp_path):
    """Write a file of a layer: `user`, `fleet` or `work`."""

    def write(path, text):
        (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return write
