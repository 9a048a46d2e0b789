import os
from pathlib import Path

import pytest
from hypothesis import settings
from xdist.scheduler import LoadGroupScheduling

from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap
from fleetlog.events.log.file import LogFile
from tests.support.github_server import GitHubServer
from tests.support.linear_server import LinearServer
from tests.support.model_server import ModelServer
from tests.support.programs import program
from tests.support.terminal import Terminal

SHARED = Path(__file__).parents[2] / "shared"

# The same examples in every run. `--hypothesis-profile explore` draws new ones.
settings.register_profile("explore", deadline=None, derandomize=False)
settings.register_profile("steady", deadline=None, derandomize=True)
settings.load_profile("steady")


@pytest.fixture
def log(tmp_path):
    with LogFile(tmp_path / "log.db") as opened:
        yield opened


@pytest.fixture
def fleetlog(tmp_path):
    """The real command, on a new instance with no agent."""
    with Terminal(tmp_path) as terminal:
        terminal.init()
        yield terminal


@pytest.fixture
def models():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared():
    """The folder of cases that is kept beside the checkout, where there is one."""
    if not SHARED.is_dir():
        pytest.skip("needs the shared cases beside the checkout")
    return SHARED


def pytest_collection_modifyitems(items):
    """The longest tests start first and the quickest come last, so that the workers end together."""

    def turn(item):
        if (group := item.get_closest_marker("xdist_group")) and group.args == ("waiting",):
            return -1
        if item.get_closest_marker("long"):
            return 0
        if group:
            return 1
        return 2 if item.nodeid.startswith(("tests/actors/", "tests/past/", "tests/simulation/")) else 3

    items.sort(key=turn)


class WithAWaiter(LoadGroupScheduling):
    """Two cores carry two busy workers. A third takes the tests that mostly wait, and then no more."""

    def _reschedule(self, node):
        if len(self.nodes) > 2 and "waiting" in self.assigned_work[node]:
            node.shutdown()
        super()._reschedule(node)


def pytest_xdist_make_scheduler(config, log):
    return WithAWaiter(config, log)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("FLEETLOG_REQUIRE_PROGRAMS") and "needs the program" in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture
def linear(shared):
    with LinearServer(shared) as server:
        yield server


@pytest.fixture
def github(tmp_path):
    with GitHubServer(tmp_path) as server:
        yield server


@pytest.fixture
def walls():
    program("bwrap")
    return bubblewrap() or pytest.skip("needs the program bwrap to be allowed its namespaces")
