import sys
from datetime import timedelta

import pytest

from tests.support.live import is_gone
from tests.support.running import run


def python(tmp_path, source, **changes):
    return run("command", tmp_path, command=(sys.executable, "-Sc", f"import os, sys, time; {source}"), **changes)[0]


def test_a_program_that_prints_while_it_is_fed_gets_the_whole_prompt(tmp_path):
    result, _ = run("command", tmp_path, command=("cat",), user="é" * 1_000_000)
    assert result.reply == "You like tea.\n\n" + "é" * 1_000_000


def test_a_program_need_not_read_its_prompt(tmp_path):
    assert python(tmp_path, "os.close(0); print('fine')", user="x" * 1_000_000).reply == "fine"


def test_the_reply_arrives_although_a_child_keeps_stdout_open(tmp_path):
    source = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    result = python(tmp_path, source, own={"sandbox": "none"})  # a sandbox has process ids of its own
    assert is_gone(int(result.reply))


@pytest.mark.parametrize(
    ("source", "limit", "cause"),
    [
        ("time.sleep(600)", "silence", "silent for 1s"),
        ("os.close(1); os.close(2); time.sleep(600)", "silence", "silent for 1s"),
        ("[(print(n, flush=True), time.sleep(0.1)) for n in range(6000)]", "timeout", "ran for 1s"),
    ],
)
def test_a_run_past_a_time_limit_is_a_timeout(tmp_path, source, limit, cause):
    result = python(tmp_path, source, **{limit: timedelta(seconds=1)})
    assert (result.outcome, result.reply) == ("timeout", "")
    assert cause in result.error


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("print('half'); sys.exit('no\\ncheese')", "exited with 1: no cheese"),
        ("os.kill(os.getpid(), 9)", "signal (Killed)"),
        ("[print('x' * 9999) for _ in iter(int, 1)]", "more than 8 MiB"),
    ],
)
def test_a_failure_names_its_cause_and_is_no_answer(tmp_path, source, cause):
    result = python(tmp_path, source)
    assert (result.outcome, result.reply) == ("crash", "")
    assert cause in result.error


def test_a_long_error_is_cut_between_words(tmp_path):
    error = python(tmp_path, "sys.exit('0123456789abcdef ' * 9999)").error
    assert set(error.partition("… ")[2].split()) == {"0123456789abcdef"}


def test_what_is_not_there_is_named(tmp_path):
    assert "Cannot start no-such-program" in run("command", tmp_path, command=("no-such-program",))[0].error
    assert "npm install -g @openai/codex" in run("codex", tmp_path, env={"PATH": str(tmp_path)})[0].error
    assert "work directory" in run("command", tmp_path, command=("true",), workdir=tmp_path / "gone")[0].error
