import json
from itertools import count

import pytest

from fleetlog.events.rules.runs.repetition import RepeatedCallDetector
from fleetlog.events.runs import ToolCalled, ToolReturned
from fleetlog.events.text import Text
from tests.support.given import MINUTE, NOON

FRESH = count()


def most_repeats(*calls, takes=0 * MINUTE):
    """Make these calls twenty times over. `{n}` is a new number each time."""
    detector, counts = RepeatedCallDetector(), []
    for name, arguments, output in calls * 20:
        given, output = (text.replace("{n}", str(next(FRESH))) for text in (json.dumps(arguments), output))
        detector.called(ToolCalled(run="r1", call="c", name=name, arguments=Text.of(given)), NOON)
        counts.append(detector.returned(ToolReturned(run="r1", call="c", output=Text.of(output)), NOON + takes)[1])
    return max(counts)


TESTS = ("Bash", {"command": "pytest"}, "1 failed")


@pytest.mark.parametrize(
    "calls",
    [
        [TESTS],
        [TESTS, ("Read", {"file_path": "a.py"}, "pass")],
        [("Bash", {"command": "pytest", "description": "Try {n}"}, "1 failed")],
        [("Bash", {"command": "sleep 0; grep -r asleep ."}, "")],
    ],
)
def test_a_loop_adds_up(calls):
    assert most_repeats(*calls) >= 19


@pytest.mark.parametrize(
    "calls",
    [
        [TESTS, ("Edit", {"new_string": "{n}"}, "Done")],
        [("Bash", {"command": "tail build.log"}, "step {n}")],
        [("Bash", {"command": "sleep 30 && gh run view"}, "queued")],
        [("Bash", {"command": "gh run view"}, "queued"), ("Bash", {"command": "sleep 0.5"}, "")],
        [("Bash", {"command": "python -c 'import time; time.sleep(5)'"}, "")],
        [("mcp__fleetlog__subagent_result", {"id": "W-1", "wait_seconds": 5}, "open")],
        [("page_down", {}, "ok"), ("look", {}, "[image]")],
    ],
)
def test_work_and_polls_that_sleep_do_not(calls):
    assert most_repeats(*calls) == 1


def test_a_call_that_blocks_is_a_wait():
    assert most_repeats(("Bash", {"command": "gh run watch"}, "queued"), takes=MINUTE) == 1
