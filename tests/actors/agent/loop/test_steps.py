"""Limits, compaction, and going on from recorded steps."""

import json

import pytest

from fleetlog.actors.agent.loop.tool import shortened
from fleetlog.events.live import TextDelta
from fleetlog.events.runs import ContextCompacted, ModelAnswered, ToolCalled, ToolReturned
from tests.support.running import of_type
from tests.support.servers.model_server import MODELS, Step

pytestmark = pytest.mark.xdist_group("loop")
TWO_CALLS = Step("Both.", shell="echo one >> done", more=(("bash", {"command": "echo two >> done"}),))


def test_the_turn_limit_counts_the_steps_that_it_goes_on_from(loop, models):
    again = Step("Again.", tool="ls")
    result, steps = loop(again, max_turns=3)
    assert (result.outcome, len(models.requests), "max_turns" in result.error) == ("capped", 3, True)
    assert loop(again, max_turns=4, earlier=tuple(steps))[0].outcome == "capped"
    assert len(models.requests) == 4


@pytest.mark.parametrize("model", [MODELS[0], MODELS[2]])
def test_cut_off_after_any_step_it_repeats_no_call_and_no_request(loop, models, work, model):
    script = (TWO_CALLS, Step("Done."))
    steps = [step for step in loop(*script, mode="bypass", model=model)[1] if not isinstance(step, TextDelta)]
    for length in range(len(steps) + 1):
        earlier, models.requests = steps[:length], []
        (work / "done").write_text("")
        result, later = loop(*script, mode="bypass", model=model, earlier=tuple(earlier))

        begun, ended = len(of_type(earlier, ToolCalled)), len(of_type(earlier, ToolReturned))
        assert (result.reply, (work / "done").read_text().split()) == ("Done.", ["one", "two"][begun:])
        assert len(models.requests) == 2 - len(of_type(earlier, ModelAnswered))
        assert ("was cut off" in json.dumps(models.requests)) == (begun > ended)
        assert sum(step.is_error for step in of_type(later, ToolReturned)) == begun - ended


def test_steps_that_fill_the_window_are_summarised_and_the_summary_is_recorded(loop, models, work):
    (work / "long").write_text("a needle in the hay\n" * 5000)

    def script(request):
        if "Write the summary" in request:
            return [Step("I read the long file.")]
        return (
            [Step("Finished.")]
            if "I read the long file." in request
            else [Step("Reading.", tool="read", arguments={"path": "long"}, tokens=7000)]
        )

    models.script = script
    result, steps = loop(window=10_000)
    [compacted] = of_type(steps, ContextCompacted)
    assert (result.reply, compacted.summary.content, result.usage.output_tokens) == (
        "Finished.",
        "I read the long file.",
        150,
    )
    assert 8000 < compacted.tokens_before < 10_000
    _, summarising, last = map(json.dumps, models.requests)
    assert ("needle" in summarising, "needle" in last, "Go." in last) == (True, False, True)

    assert loop(window=10_000, earlier=tuple(steps[: steps.index(compacted) + 1]))[0].reply == "Finished."
    assert json.dumps(models.requests[3:]) == f"[{last}]"


def test_a_restored_call_whose_arguments_were_masked_is_not_run(loop, work):
    script = (Step("Writing.", tool="write", arguments={"path": "config", "content": "pw=[secret]"}), Step(""))
    first, steps = loop(*script)
    assert (first.outcome, "added no words" in first.reply) == ("ok", True)
    (work / "config").unlink()
    _, later = loop(*script, earlier=tuple(of_type(steps, ModelAnswered)[:1]))
    assert (of_type(later, ToolReturned)[0].is_error, (work / "config").exists()) == (True, False)


def test_a_long_result_with_few_spaces_keeps_both_of_its_ends():
    kept = shortened('{"ok": ' + "1" * 100_000 + ', "n": 2}', 1000 * 40)
    assert (kept.count("1") > 39_000, kept.startswith('{"ok": 1'), kept.endswith('"n": 2}')) == (True, True, True)
