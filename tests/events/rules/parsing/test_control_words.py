import pytest

from fleetlog.events.rules.parsing.control_words import ReplyControlWord, control_words_in, mentions_in


@pytest.mark.parametrize(
    "reply",
    [
        "TASK_DONE T-7",
        "All good.\r\n\r\n**TASK_DONE T-7**\r\n",
        "`TASK_DONE T-7`",
        "**TASK_DONE** t-7",
        "TASK_DONE",
        "✅ TASK_DONE T-7",
        "## TASK_DONE T-7",
        "### ✔️ **TASK_DONE T-7** 🎉",
        "TASK_FAIL T-7 at first\nTASK_DONE T-7",
        "```\ncode\n```\nTASK_DONE T-7",
    ],
)
def test_a_control_word_counts_at_the_start_of_a_line(reply):
    assert control_words_in(reply, "T-7", "TASK_")[-1] == ReplyControlWord("TASK_DONE")


@pytest.mark.parametrize(
    "reply",
    [
        "I won't say TASK_DONE T-7",
        "```\nTASK_DONE T-7\n```",
        "~~~\nTASK_DONE T-7",
        "Like this:\n\n    TASK_DONE T-7",
        "> TASK_DONE T-7",
        "> ✅ TASK_DONE T-7",
        "```\n## TASK_DONE T-7\n```",
        '"TASK_DONE T-7"',
        "TASK_DONE T-70",
        "TASK_DONE T-8",
        "TASK_FAIL: T-8 broke",
        "TASK_FAILED",
        "TASK_DONE is what I would say",
    ],
)
def test_a_mention_or_anothers_id_does_nothing(reply):
    assert control_words_in(reply, "T-7", "TASK_") == []


@pytest.mark.parametrize(
    ("reply", "word", "detail"),
    [
        ("**TASK_ERROR T-7: the disk is full**", "TASK_ERROR", "the disk is full"),
        ("TASK_FAIL: tests are red", "TASK_FAIL", "tests are red"),
        ("TASK_FAIL utf-8 broke it", "TASK_FAIL", "utf-8 broke it"),
        ("TASK_DONE - all tests pass", "TASK_DONE", "all tests pass"),
        ("TASK_DEFER_UNTIL 2h", "TASK_DEFER_UNTIL", "2h"),
    ],
)
def test_a_reason_is_kept_with_or_without_an_id(reply, word, detail):
    assert control_words_in(reply, "T-7", "TASK_") == [ReplyControlWord(word, detail)]


def test_a_mention_is_not_code_a_quote_or_an_address():
    text = "@Bo and @cy-2, not me@ada.org or `@dee` or @types/node.\n> @eve\n\n```\n@fay\n```\n请@gus看 @bo."
    assert mentions_in(text) == ["bo", "cy-2", "gus"]
