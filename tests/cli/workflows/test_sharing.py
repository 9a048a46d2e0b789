"""Commands that run side by side."""

import pytest

from fleetlog.cli.workflows import sharing
from fleetlog.events.errors import Refused


def test_one_command_at_a_time_works_a_project(fleetlog):
    with fleetlog.caller() as caller:
        refusal = pytest.raises(Refused, match="Another `fleetlog run`")
        with sharing.plan_lock(caller, "/shop"), sharing.plan_lock(caller, "/blog"), refusal:
            sharing.plan_lock(caller, "/shop").__enter__()
        with sharing.plan_lock(caller, "/shop"):
            pass
