import json
from types import SimpleNamespace

import pytest

from fleetlog.actors.agent.runners.cli_sessions import SessionFile, SessionRecorder
from fleetlog.actors.agent.runners.protocol import SessionUnusableError
from fleetlog.actors.agent.sessions.reading import read_cli_session
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.chat.sessions import RunnerSession
from fleetlog.events.sessions import SessionLinesSaved
from fleetlog.events.settings import HistorySettings
from fleetlog.events.text import Text
from tests.support.given import HOUR, MINUTE, NOON
from tests.support.running import request

SECRET = 'pass"word-7\\é'


def saved(log, *chunks):
    log.masker.learn([SECRET])
    for first, text in chunks:
        log.append(
            AppendRequest(
                [SessionLinesSaved(run="r1", session="s", version="1", first=first, lines=Text.of(text))], "test"
            )
        )
    return read_cli_session(log, ["r1"])


def line(**fields):
    return f"{json.dumps(fields)}\n"


def test_a_secret_is_masked_however_deeply_it_is_escaped_and_the_session_stays_whole(log):
    token = "sk-ant-api03-" + "aB3d" * 20
    call = line(call_id="c1", arguments=json.dumps({"cmd": f"login {SECRET}\n{token}"}), input={"id": SECRET})
    [found] = map(json.loads, saved(log, (0, call)).lines)
    assert (json.loads(found["arguments"]), found["call_id"]) == ({"cmd": "login [secret]\n[secret]"}, "c1")


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([(0, line(content=[{"thinking": f"It is {SECRET}", "signature": "abc"}]))], "signed block"),
        ([(0, line(text=SECRET, metadata={"anthropic": {"signature": "abc"}}))], "signed block"),
        ([(0, line(tool_use_id=f"call-{SECRET}"))], "an id"),
        ([(0, line(a=1)), (2, line(b=2))], "missing"),
        ([(0, '{"a": \n')], "missing"),
        ([(0, line(a=1)), (1, "")], "missing"),
        ([], "missing"),
    ],
)
def test_a_session_that_is_altered_or_cut_is_not_resumed(log, chunks, cause):
    with pytest.raises(SessionUnusableError, match=cause):
        saved(log, *chunks)


@pytest.mark.parametrize(
    ("idle", "tokens", "is_resumed"), [(9 * HOUR, 30_000, True), (MINUTE, 150_000, True), (2 * HOUR, 150_000, False)]
)
def test_only_a_session_that_is_both_cold_and_large_is_given_up(idle, tokens, is_resumed):
    session = RunnerSession(["r1"], 2, NOON - idle, "/", (), tokens)
    assert session.is_worth_resuming(HistorySettings(), NOON) == is_resumed


@pytest.mark.parametrize("link", ["projects/s.jsonl", "projects"])
def test_a_link_in_place_of_a_session_makes_the_host_read_and_remove_nothing(tmp_path, link):
    (closed := tmp_path / "work/s").mkdir(parents=True)
    (closed / "kept").touch()
    (tmp_path / "work/s.jsonl").write_text("{}\n")
    (place := tmp_path / "home/.claude" / link).parent.mkdir(parents=True)
    place.symlink_to(tmp_path / link.replace("projects", "work"))
    sandbox = SimpleNamespace(
        env={}, home=tmp_path / "home", path_policy=lambda: PathPolicy((closed.parent,), (closed,))
    )
    asked, steps = request(tmp_path, sandbox=sandbox), []
    folder = EnvOverridablePath(".claude", "", moved_by="CLAUDE_CONFIG_DIR")
    file = SessionFile(SessionRecorder("claude", asked, steps.append, str), asked, folder)
    file.pattern = "projects/s.jsonl"
    with file.in_place():
        pass
    assert (steps, (closed / "kept").exists(), (tmp_path / "work/s.jsonl").exists()) == ([], True, True)
