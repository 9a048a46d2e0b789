import json
import sys

import pytest

from fleetlog.actors.agent.runners.claude import ClaudeTranscript
from fleetlog.actors.agent.runners.codex import CodexTranscript
from fleetlog.actors.agent.runners.opencode import OpenCodeTranscript
from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.events.runs import Usage
from tests.support.running import request

PARSERS = {"claude": ClaudeTranscript, "codex": CodexTranscript, "opencode": OpenCodeTranscript}
RESULT = json.dumps({"type": "result", "subtype": "success", "result": "Done."})


def parser(name, tmp_path):
    return PARSERS[name](request(tmp_path), lambda _: None, CancelToken())


@pytest.mark.parametrize(
    ("stream", "outcome", "tokens"),
    [
        ("claude-ok", "ok", 2700),
        ("claude-denied", "ok", 2700),
        ("claude-oauth-warning", "ok", 2700),
        ("claude-oauth-rejected", "quota", 0),
        ("claude-429-bounded", "quota", 0),
        ("claude-401-bounded", "login", 0),
        ("claude-budget", "capped", 2700),
        ("codex-ok", "ok", 2500),
        ("codex-401", "login", None),
        ("codex-usage-limit", "quota", None),
        ("opencode-ok", "ok", 2700),
        ("opencode-429", "quota", None),
    ],
)
def test_a_recorded_stream_reads_the_same_however_it_is_cut(shared, tmp_path, stream, outcome, tokens):
    recorded = (shared / f"cases/streams/{stream}.jsonl").read_bytes()
    for size in (7, len(recorded)):
        transcript = parser(stream.partition("-")[0], tmp_path)
        for start in range(0, len(recorded), size):
            transcript.feed(recorded[start : start + size])
        assert (transcript.result.outcome, transcript.usage.tokens) == (outcome, tokens)
        assert transcript.result.reply == ("All done." if outcome == "ok" else "")


def test_cumulative_totals_are_not_added_up(tmp_path):
    transcript = parser("codex", tmp_path)
    assert transcript.usage == Usage()
    for total in (100, 100, 250):
        transcript.take({"type": "turn.completed", "usage": {"input_tokens": total, "output_tokens": 0}})
    assert transcript.usage.tokens == 250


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
