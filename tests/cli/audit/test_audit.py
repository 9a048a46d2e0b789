"""`audit`, with the fleet down."""

import apsw
import pytest

from tests.support.live import send


@pytest.fixture(autouse=True)
def agents(fleetlog):
    fleetlog.instance.settings_file.write_text('timezone = "Asia/Tokyo"\n[agents.ada]\n[agents.bo]\n')


def test_audit_finds_an_altered_event(fleetlog):
    seq = send(fleetlog, "ada", "one")
    assert "verifies" in fleetlog("audit", "verify", "--head", fleetlog("audit", "head").stdout).stdout
    apsw.Connection(str(fleetlog.instance.log_file)).execute("update events set by = 'x' where seq = ?", (seq,))
    assert f"Event {seq} was altered" in fleetlog.refused("audit", "verify")
