import pytest

from fleetlog.events.rules.signals import Signal, signal_in


@pytest.mark.parametrize(
    "reply",
    [
        "TASK_DONE T-7",
        "All good.\r\n\r\n**TASK_DONE T-7**\r\n",
        "`TASK_DONE T-7`",
        "**TASK_DONE** t-7",
        "TASK_DONE",
        "TASK_FAIL T-7 at first\nTASK_DONE T-7",
        "```\ncode\n```\nTASK_DONE T-7",
    ],
)
def test_a_control_word_counts_at_the_start_of_a_line(reply):
    assert signal_in(reply, "T-7") == Signal("TASK_DONE")


@pytest.mark.parametrize(
    "reply",
    [
        "I won't say TASK_DONE T-7",
        "```\nTASK_DONE T-7\n```",
        "~~~\nTASK_DONE T-7",
        "Like this:\n\n    TASK_DONE T-7",
        "> TASK_DONE T-7",
        '"TASK_DONE T-7"',
        "TASK_DONE T-70",
        "TASK_DONE T-8",
        "TASK_DONE is what I would say",
    ],
)
def test_a_mention_or_anothers_id_does_nothing(reply):
    assert signal_in(reply, "T-7") is None


def test_a_reason_is_kept():
    assert signal_in("**TASK_ERROR T-7: the disk is full**", "T-7") == Signal("TASK_ERROR", "the disk is full")
