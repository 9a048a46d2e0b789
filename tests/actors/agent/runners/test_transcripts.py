import json
import sys

import pytest

from fleetlog.actors.agent.runners.claude.output import ClaudeOutputParser
from fleetlog.actors.agent.runners.codex.output import CodexOutputParser
from fleetlog.actors.agent.runners.opencode.output import OpenCodeOutputParser
from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.events.runs import Usage
from tests.support.running import request
from tests.support.transcripts import CODEX_START, OUTPUT, REPLY, codex_usage, printed

PARSERS = {"claude": ClaudeOutputParser, "codex": CodexOutputParser, "opencode": OpenCodeOutputParser}
RESULT = json.dumps({"type": "result", "subtype": "success", "result": "Done."})


def parser(name, tmp_path):
    found = PARSERS[name](request(tmp_path), lambda _: None, CancelToken())
    if name == "codex":
        found.begin({}, None)
    return found


def read_in_chunks(name, output, size, tmp_path):
    transcript = parser(name, tmp_path)
    for start in range(0, len(output), size):
        transcript.feed(output[start : start + size])
    return transcript.result.outcome, transcript.meter.usage.tokens, transcript.result.reply


@pytest.mark.parametrize(
    ("runner", "case", "outcome", "tokens"),
    [
        ("claude", "answer", "ok", 350),
        ("claude", "denied tool", "ok", 350),
        ("claude", "quota warning", "ok", 350),
        ("claude", "spent quota", "quota", 0),
        ("claude", "throttled", "quota", 0),
        ("claude", "refused key", "login", 0),
        ("claude", "money cap", "capped", 350),
        ("codex", "answer", "ok", 460),
        ("codex", "refused key", "login", None),
        ("codex", "spent quota", "quota", None),
        ("opencode", "answer", "ok", 440),
        ("opencode", "throttled", "quota", None),
    ],
)
def test_output_reads_the_same_however_it_is_cut(tmp_path, runner, case, outcome, tokens):
    output = printed(OUTPUT[runner][case])
    for size in (1, 7, len(output)):
        assert read_in_chunks(runner, output, size, tmp_path) == (outcome, tokens, REPLY if outcome == "ok" else "")


def test_output_that_the_real_clis_printed_is_understood(third_party, tmp_path):
    expected = {
        "claude-ok": ("ok", 2700, "All done."),
        "claude-denied": ("ok", 2700, "All done."),
        "claude-oauth-warning": ("ok", 2700, "All done."),
        "claude-oauth-rejected": ("quota", 0, ""),
        "claude-429-bounded": ("quota", 0, ""),
        "claude-401-bounded": ("login", 0, ""),
        "claude-budget": ("capped", 2700, ""),
        "opencode-ok": ("ok", 2700, "All done."),
        "opencode-429": ("quota", None, ""),
    }
    for name, result in expected.items():
        output = third_party(f"cases/streams/{name}.jsonl").read_bytes()
        assert read_in_chunks(name.partition("-")[0], output, 7, tmp_path) == result, name


def test_cumulative_totals_are_not_added_up(tmp_path):
    transcript = parser("codex", tmp_path)
    assert transcript.meter.usage == Usage()
    lines = [*CODEX_START, codex_usage(9100, 100), codex_usage(9100, 100), codex_usage(9250, 150, 120)]
    transcript.feed(printed(lines))
    assert transcript.meter.usage.tokens == 250


def test_lines_of_an_unknown_shape_are_passed_over(tmp_path):
    transcript = parser("claude", tmp_path)
    transcript.feed(b'Update available!\n{"half\n{"type":"assistant","message":7}\n{"type":"new"}\n')
    transcript.feed(f"{RESULT}\r\n".encode())
    assert transcript.result.reply == "Done."


@pytest.mark.parametrize(
    ("source", "outcome"), [(f"print({RESULT!r}, flush=True); time.sleep(600)", "ok"), ("print('{}')", "crash")]
)
def test_only_a_result_is_an_answer_and_a_cli_that_hangs_after_it_is_ended(tmp_path, source, outcome):
    assert parser("claude", tmp_path).follow([sys.executable, "-c", f"import time; {source}"], "").outcome == outcome


def test_opencode_is_not_left_to_ask_for_ever_when_answers_break_off(tmp_path):
    transcript = parser("opencode", tmp_path)
    transcript.feed(printed([{"type": "step_start"}, {"type": "step_finish", "part": {"reason": "unknown"}}] * 3))
    assert transcript.cancel.reason[0] == "overload"
    assert transcript.meter.usage.estimated_usd > 0
