import pytest

from fleetlog.actors.agent.loop.thinking import ThinkingFilter, without_thinking


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<think>2 + 2</think>Four.", "Four."),
        ("\n<think>\na < b\n</think>\n\nFour.\n", "Four.\n"),
        ("<think>never closed", ""),
        ("Write <think>this</think>.", "Write <think>this</think>."),
        ("<thin", "<thin"),
        ("<b>Four</b>", "<b>Four</b>"),
    ],
)
def test_thinking_is_taken_out_however_the_stream_is_cut(text, shown):
    stream = ThinkingFilter()
    assert "".join(map(stream.feed, text)) + stream.flush() == without_thinking(text) == shown
