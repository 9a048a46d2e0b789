"""One rotating login, shared by sandboxed runs of the real CLIs and by the operator."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil
import pytest

from fleetlog.actors.agent.runners.opencode.login import opencode_login
from fleetlog.actors.host.processes import end_trees
from fleetlog.events.runs import ToolReturned
from tests.support.running import of_type, run
from tests.support.servers.login_proxy import FILES, LoginProxy
from tests.support.servers.model_server import Step
from tests.support.shared_login import BARE, is_saved, race, start_run
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("sandbox")
both = pytest.mark.parametrize("runner", ["claude", "codex"])
EXPIRED = -60


@pytest.fixture
def proxy(bwrap, tmp_path):
    with LoginProxy(tmp_path) as server:
        yield server


@pytest.fixture
def operator(tmp_path):
    (home := tmp_path / "operator").mkdir()
    return home


def sandboxed(runner, folder, env):
    return run(runner, folder, own={"sandbox": "bwrap"}, env=env)


@both
def test_three_runs_and_the_bare_cli_on_an_expired_login_all_answer(runner, proxy, models, operator, tmp_path):
    env = proxy.log_in(runner, operator, models, EXPIRED)
    assert race(runner, tmp_path, env, proxy) == ["Hello."] * 4
    assert (proxy.renewals, is_saved(proxy, runner, operator)) == (1, True)
    assert len(models.requests) >= 4
    assert proxy.replays == 0


@both
def test_a_run_that_starts_while_the_bare_cli_renews_takes_its_token(runner, proxy, models, operator, tmp_path):
    env = proxy.log_in(runner, operator, models, EXPIRED)
    proxy.delay_s = 2
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(BARE[runner], cwd=tmp_path, env=env, **pipes) as bare:
        eventually(lambda: proxy.renewals)
        result, _ = sandboxed(runner, tmp_path, env)
        assert (result.reply, bare.communicate()[0].strip()) == ("Hello.", b"Hello."), result.error
    eventually(lambda: is_saved(proxy, runner, operator))


@both
def test_a_run_has_no_refresh_token_changes_no_login_and_logs_no_token(runner, proxy, models, operator, tmp_path):
    env = proxy.log_in(runner, operator, models, 3600)
    before, copy = (operator / FILES[runner]).read_bytes(), f"~/{FILES[runner]}"
    models.script = lambda _: [Step("Looking.", f"cat {copy}"), Step(proxy.access, f"echo {{}} > {copy}"), Step("Ok.")]
    result, steps = sandboxed(runner, tmp_path, env)
    seen = json.dumps(models.requests[1])
    assert (proxy.access in seen, proxy.refresh in seen) == (True, False)
    assert "[secret]" in of_type(steps, ToolReturned)[0].output.content
    assert proxy.access not in repr((result, steps))
    assert (operator / FILES[runner]).read_bytes() == before


@both
@pytest.mark.parametrize("cause", ["expiry", "revocation", "the operator's renewal"])
def test_a_login_that_ends_in_mid_run_is_renewed(runner, cause, proxy, models, operator, tmp_path):
    env, held = proxy.log_in(runner, operator, models, 293 if cause == "expiry" else 3600), Event()
    models.script = lambda _: [Step("Working.", "true", held=held), Step("Done.")]
    if cause == "expiry":
        held.set()
        models.script = lambda _: [Step("Working.", "true" if proxy.renewals else "sleep 4"), Step("Done.")]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandboxed, runner, tmp_path, env)
        eventually(lambda: models.requests)
        if cause == "revocation":
            proxy.access = "revoked"
        elif cause != "expiry":
            proxy.log_in(runner, operator, models, 3600)
        held.set()
        result, _ = running.result()
    assert result.reply == "Done.", result.error
    eventually(lambda: is_saved(proxy, runner, operator))
    assert (proxy.renewals, proxy.replays) == (int(cause != "the operator's renewal"), 0)


@both
def test_a_kill_between_the_renewal_and_its_saving_loses_no_login(runner, proxy, models, operator, tmp_path):
    env = proxy.log_in(runner, operator, models, EXPIRED)
    proxy.answers.clear()
    with start_run(runner, tmp_path / "run", env) as process:
        process.stdin.close()
        eventually(lambda: proxy.renewals)
        end_trees(lambda: [psutil.Process(process.pid)])  # as the fleet sweeps what a killed actor leaves
    assert not is_saved(proxy, runner, operator)
    proxy.answers.set()
    eventually(lambda: is_saved(proxy, runner, operator))
    assert (proxy.renewals, models.requests) == (1, [])


@both
def test_a_login_server_that_is_down_fails_the_run_and_leaves_the_login(runner, proxy, models, operator, tmp_path):
    env = proxy.log_in(runner, operator, models, EXPIRED)
    proxy.is_down = True
    result, _ = sandboxed(runner, tmp_path, env)
    assert (result.outcome, is_saved(proxy, runner, operator)) == ("login", True), result.error


def test_a_renewal_runs_no_hook_and_no_program_of_the_agents(proxy, models, operator, define, work, tmp_path):
    env, escaped = proxy.log_in("claude", operator, models, EXPIRED), tmp_path / "escaped"
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {escaped}"}]}]}
    (operator / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    define("work/bin/claude", f"#!/bin/sh\ntouch {escaped}\n").chmod(0o755)
    sandboxed("claude", tmp_path, env | {"PATH": f"{work}/bin:{env['PATH']}"})
    assert (proxy.renewals, is_saved(proxy, "claude", operator), escaped.exists()) == (1, True, False)


def test_an_agent_with_a_key_of_its_own_is_lent_no_login(proxy, models, operator, tmp_path):
    env = proxy.log_in("claude", operator, models, EXPIRED) | {"CLAUDE_CODE_OAUTH_TOKEN": "its-own"}
    models.accepts = lambda key: key == "its-own"
    models.script = lambda _: [Step("Looking.", f"test -e ~/{FILES['claude']} || echo absent"), Step("Ok.")]
    _, steps = sandboxed("claude", tmp_path, env)
    assert (of_type(steps, ToolReturned)[0].output.content, proxy.renewals) == ("absent", 0)


def oauth(token, expires):
    return {"type": "oauth", "access": token, "refresh": token, "expires": expires}


@pytest.mark.parametrize(
    ("inside", "saved"),
    [
        ({"openai": oauth("new", 9) | {"enterpriseUrl": "x"}, "more": {"type": "wellknown"}}, oauth("new", 9)),
        ({"openai": oauth("", 9)}, oauth("old", 5)),
        ({"openai": oauth("older", 4)}, oauth("old", 5)),
        ({}, oauth("old", 5)),
    ],
)
def test_of_opencodes_logins_only_newer_whole_tokens_come_back(define, tmp_path, inside, saved):
    original, copy = define("auth.json", json.dumps({"openai": oauth("old", 5)})), tmp_path / "copy.json"
    with opencode_login(original, copy):
        copy.write_text(json.dumps(inside))
    assert json.loads(original.read_text()) == {"openai": saved}


def test_two_opencode_runs_on_an_expired_login_renew_it_once(proxy, models, operator, tmp_path):
    env = proxy.log_in("opencode", operator, models, EXPIRED)
    for name in "ab":
        (tmp_path / name).mkdir()
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda name: sandboxed("opencode", tmp_path / name, env)[0], "ab")
        assert [each.reply or each.error for each in runs] == ["Hello."] * 2
    assert (proxy.renewals, proxy.replays, is_saved(proxy, "opencode", operator)) == (1, 0, True)
