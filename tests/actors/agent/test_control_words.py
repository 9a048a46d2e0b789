from datetime import UTC

import pytest

from fleetlog.actors.agent.control_words import signals_in
from fleetlog.events.rules.scheduling import jobs
from fleetlog.events.runs import RunFinished, Usage
from fleetlog.events.text import Text
from tests.support.given import HOUR, NOON
from tests.support.scheduler_story import SchedulerStory


def ending_of(reply):
    world = SchedulerStory()
    task = world.add()
    [job] = world.serve()
    finished = RunFinished(agent="ada", run="r1", outcome="ok", usage=Usage(), reply=Text.of(reply))
    return jobs.settle(world.scheduler, job, finished, signals_in(reply, task, None, NOON, UTC), NOON)[0]


@pytest.mark.parametrize(
    ("reply", "summary"),
    [
        ("Sent.\n\n**TASK_DONE** T-1", "Sent."),
        ("Sent.\n\n✅ TASK_DONE T-1\n\nBye.", "Sent.\n\nBye."),
        ("## TASK_DONE T-1\nSent.", "Sent."),
        ("**TASK_DONE T-1: sent**", "sent"),
        ("**TASK_DONE** T-1 see `a.py`", "see `a.py`"),
        ("```\nTASK_FAIL\n```\nTASK_DONE", "```\nTASK_FAIL\n```"),
        ("TASK_DONE T-1 ✅", None),
    ],
)
def test_a_summary_is_the_reply_without_its_control_words(reply, summary):
    assert ending_of(reply).summary == (summary and Text.of(summary))


@pytest.mark.parametrize(
    ("words", "hours"), [("tomorrow at 9 as CI is down", 21), ("in an hour and a half, then retry", 1.5), ("2h but", 2)]
)
def test_a_deferral_takes_the_time_before_its_reason(words, hours):
    assert ending_of(f"TASK_DEFER_UNTIL T-1 {words}").until == NOON + hours * HOUR


@pytest.mark.parametrize(("words", "cause"), [("friday at 5 I think", "17:00"), ("friday at 25:00", "not a time")])
def test_a_deferral_is_not_cut_down_to_a_time_that_was_not_meant(words, cause):
    assert cause in ending_of(f"TASK_DEFER_UNTIL T-1 {words}").reason.content
