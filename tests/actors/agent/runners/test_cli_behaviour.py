"""What the real agent CLIs do beyond a plain turn: background commands, outages, hooks, keys and Codex's sandbox."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import psutil
import pytest
from msgspec.structs import replace

from fleetlog.actors.agent.runners.protocol import CancelToken, SavedSession, SessionUnusableError
from fleetlog.actors.doctor.agents import _check_cli
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ReplyNoticeAdded, ToolCalled, ToolReturned
from fleetlog.events.sessions import SessionLinesSaved
from fleetlog.events.settings import BackendSettings
from tests.support.programs import agent_cli
from tests.support.running import of_type, run
from tests.support.servers.login_proxy import LoginProxy
from tests.support.servers.model_server import KEY, ModelServer, Step
from tests.support.terminal import eventually

NONE = {"sandbox": "none"}


@pytest.fixture
def cli_home(tmp_path):
    (folder := tmp_path / "plain-home").mkdir()
    (tmp_path / "work").mkdir(exist_ok=True)
    return folder


@pytest.fixture
def run_cli(models, cli_home, tmp_path):
    def start(runner, env=None, **changes):
        return run(runner, tmp_path, own=NONE, env=env or models.environment(runner, cli_home), **changes)

    return start


def in_background(command):
    return Step("Starting it.", tool="bash", arguments={"command": command, "run_in_background": True})


def test_a_build_that_claude_moves_to_the_background_is_waited_for(run_cli, models, tmp_path):
    build = {"command": "node -e 'setTimeout(() => {}, 9000)' && echo built > out", "timeout": 1000}

    def script(request):
        if "completed (exit code 0)" not in request:
            return [Step("Building.", tool="bash", arguments=build), Step("I will report.")]
        return [Step(""), Step("Noting it.", tool="write", arguments=note), Step("It is built.")]

    note = {"file_path": ".npmrc", "content": ""}  # which takes a request, so its input must still be open
    models.script = script
    result, steps = run_cli("claude", silence=timedelta(seconds=5), mode="bypass")
    assert (result.reply, (tmp_path / "work/out").read_text()) == ("It is built.", "built\n"), result.error
    assert "moved to the background" in of_type(steps, ToolReturned)[0].output.content
    assert (tmp_path / "work/.npmrc").exists()
    assert result.usage.output_tokens == 50 * len(models.requests)


@pytest.mark.parametrize("runner", ["claude", "codex"])
def test_a_command_that_never_ends_is_ended_and_named(runner, run_cli, models):
    serving = "sleep 612.34"
    yielding = Step("Starting it.", tool="exec_command", arguments={"cmd": serving, "yield_time_ms": 300})
    models.script = lambda _: [in_background(serving) if runner == "claude" else yielding, Step("It is up.")]
    result, _ = run_cli(runner, background_wait=timedelta(seconds=1))
    answer, _, ended = result.reply.partition("\n\n")
    assert (answer, "ended with this run" in ended, serving in ended) == ("It is up.", True, True), result
    assert not [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == serving.split()]


def test_a_subagent_in_the_background_has_no_ceiling(run_cli, models):
    task = {"description": "Count", "prompt": "Count the stock.", "run_in_background": True}

    def script(request):
        if "END-OF-PROMPT" not in request:
            return [Step("Counting.", "sleep 2"), Step("Seven left.")]
        return [Step("Asking.", tool="agent", arguments=task), Step("Seven." if "Seven left." in request else "Wait.")]

    models.script = script
    assert run_cli("claude", user="END-OF-PROMPT", background_wait=timedelta(0))[0].reply == "Seven."


def test_a_run_that_is_stopped_while_it_waits_gives_no_interim_answer(run_cli, models, tmp_path):
    models.script, cancel = (
        lambda _: [in_background("sleep 2; touch late; sleep 600"), Step("I will report.")],
        CancelToken(),
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_cli, "claude", cancel=cancel)
        eventually(lambda: (tmp_path / "work/late").exists())
        cancel("stopped", "By a person.")
    assert running.result()[0].outcome == "stopped"


def test_six_seconds_of_529s_or_429s_are_ridden_out(tmp_path):
    def outcome(runner, status):
        (home := tmp_path / f"{runner}-{status}/home").mkdir(parents=True)
        with ModelServer() as models:
            models.status, models.outage_s = status, 6
            models.retry_as_usual(runner, home, env := models.environment(runner, home))
            result, steps = run(runner, home.parent, own=NONE, env=env, timeout=timedelta(minutes=2))
            if runner == "claude":
                [notice] = of_type(steps, ReplyNoticeAdded)
                assert f"(HTTP {status}), and keeps trying" in notice.text.content
            return result.reply or result.error, len(models.requests) > 1

    cases = [(runner, status) for runner in ("claude", "codex", "opencode") for status in (529, 429)]
    with ThreadPoolExecutor(len(cases)) as pool:
        outcomes = dict(zip(cases, pool.map(lambda case: outcome(*case), cases), strict=True))
    assert outcomes == dict.fromkeys(cases, ("Hello.", True))


def test_codex_goes_on_after_a_429_and_repeats_no_tool(run_cli, models, tmp_path):
    def script(_):
        return [Step("One.", "echo one >> done"), Step("Two.", "echo two >> done"), Step("Done.")]

    models.script = script
    models.status = 429
    models.is_out = lambda: len(models.requests) == 2
    result, steps = run_cli("codex")
    assert (result.reply, (tmp_path / "work/done").read_text()) == ("Done.", "one\ntwo\n"), result.error
    assert len({step.call for step in of_type(steps, ToolCalled)}) == 2
    assert result.usage.output_tokens == 150


def test_a_refused_key_ends_claude_early(run_cli, models, cli_home):
    env = models.environment("claude", cli_home) | {"ANTHROPIC_API_KEY": "a-wrong-key"}
    del env["CLAUDE_CODE_OAUTH_TOKEN"]
    models.retry_as_usual("claude", cli_home, env)
    assert (run_cli("claude", env)[0].outcome, len(models.requests) <= 4) == ("login", True)


def test_a_prompt_that_a_hook_blocks_is_a_failure(run_cli, models, cli_home):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo Not today >&2; exit 2"}]}]}
    (cli_home / ".claude").mkdir()
    (cli_home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    result, _ = run_cli("claude", user="A private prompt.")
    assert (result.outcome, result.reply, models.requests) == ("crash", "", [])
    assert ("Not today" in result.error, "private" in result.error) == (True, False)


def test_claude_is_promised_nothing_that_ends_with_the_run(run_cli, models):
    assert run_cli("claude")[0].reply == "Hello."
    sent = json.dumps(models.requests[0])
    promises = ("CronCreate", "ScheduleWakeup", "RemoteTrigger", "/memory/", "MEMORY.md")
    assert [each for each in promises if each in sent] == []


@pytest.mark.parametrize("folder", ["work", "work/src", "tree", "tree/src"])
def test_codex_with_no_sandbox_commits_and_has_network_and_its_variables(run_cli, models, cli_home, tmp_path, folder):
    env = models.environment("codex", cli_home) | {"SHOP_TOKEN": "granted", "SHOP_KEY": "too"}
    git = "git -c user.name=Kim -c user.email=kim@example.invalid"
    setup = f"git init -q; {git} commit -q --allow-empty -m First; git worktree add -q ../tree; mkdir src ../tree/src"
    subprocess.run(["sh", "-ec", setup], cwd=tmp_path / "work", env=env, check=True)
    fetch = f"node -e 'fetch(\"{models.url}/api/tags\").then(answer => console.log(answer.status))'"
    script = (
        f"echo $SHOP_TOKEN $SHOP_KEY; {fetch}; touch a && git add a && {git} commit -qm Second; git log -1 --format=%s"
    )
    models.script = lambda _: [Step("Committing.", script), Step("Done.")]
    _, steps = run_cli("codex", env, workdir=tmp_path / folder)
    assert of_type(steps, ToolReturned)[0].output.content.splitlines() == ["granted too", "200", "Second"]


def test_codex_uses_a_granted_openai_key_only_where_it_has_no_login(run_cli, models, cli_home, tmp_path):
    with LoginProxy(tmp_path) as proxy:
        env = proxy.log_in("codex", cli_home, models, 3600) | {"OPENAI_API_KEY": KEY}
        assert run_cli("codex", env)[0].reply == "Hello."  # from a server that takes only the login's token
        (cli_home / ".codex/auth.json").unlink()
        models.accepts = lambda key: key == KEY
        assert run_cli("codex", env)[0].reply == "Hello."


@pytest.mark.parametrize(
    ("provider", "granted", "words"),
    [
        ("requires_openai_auth = true", "OPENAI_API_KEY", "the key in OPENAI_API_KEY"),
        ("requires_openai_auth = true", "STRIPE_KEY", "is not logged in"),
        ('env_key = "ITS_KEY"', "OPENAI_API_KEY", "needs ITS_KEY"),
        ("", "STRIPE_KEY", "needs no login"),
    ],
)
def test_doctor_counts_only_a_key_that_codex_would_use(models, cli_home, provider, granted, words):
    env, config = models.environment("codex", cli_home) | {granted: KEY}, cli_home / ".codex/config.toml"
    config.write_text(config.read_text().replace('env_key = "STAND_IN_KEY"', provider))
    try:
        said = _check_cli(agent_cli("codex"), BackendSettings(runner="codex"), env, {})
    except Refused as refusal:
        said = f"Refused: {refusal}"
    assert (words in said, said.startswith("Refused")) == (True, words in ("is not logged in", "needs ITS_KEY"))


@pytest.mark.parametrize("is_approved", [True, False])
def test_codex_asks_the_owner_before_it_leaves_its_own_sandbox(run_cli, models, cli_home, is_approved):
    asked = []

    def approve(action, _folder, _cancel):
        asked.append(action)
        if not is_approved:
            raise Refused("No.")

    command = {"cmd": "touch ~/outside", "sandbox_permissions": "require_escalated", "justification": "It is needed."}
    models.script = lambda _: [Step("Leaving.", tool="exec_command", arguments=command), Step("Done.")]
    result, _ = run_cli("codex", approver=SimpleNamespace(approve=approve, folders=list))
    assert (result.reply, (cli_home / "outside").exists()) == ("Done.", is_approved), result.error
    assert ["touch ~/outside" in each and "It is needed." in each for each in asked] == [True]


@pytest.mark.parametrize("runner", ["claude", "codex", "opencode"])
def test_a_session_goes_on_in_another_folder_and_leaves_no_file_and_a_bad_one_is_given_up(
    runner, run_cli, models, cli_home, tmp_path
):
    env = models.environment(runner, cli_home)

    def turn(text, session=None, **changes):
        result, steps = run_cli(runner, env, user=text, session=session, **changes)
        assert result.reply == "Hello.", result.error
        saved = of_type(steps, SessionLinesSaved)
        lines = [
            *(session.lines if session else ()),
            *(line for each in saved for line in each.lines.body.splitlines()),
        ]
        return SavedSession(saved[-1].session, saved[-1].version, lines)

    (other := tmp_path / "other").mkdir()
    models.on("Two apples.", Step("Here.", "touch apples"), Step("Hello."))
    session = turn("Two apples.", turn("One pear."), workdir=other)
    assert (other / "apples").exists()
    assert not any(b"trust_level" in each.read_bytes() for each in cli_home.glob(".codex/config.toml"))
    assert ("One pear." in str(models.requests[-1]), b"Two apples." in b"".join(session.lines)) == (True, True)
    assert [each for each in cli_home.rglob("*.jsonl") if b"One pear." in each.read_bytes()] == []
    with pytest.raises(SessionUnusableError, match="another version"):
        turn("Three.", replace(session, version="0.0.1"))
    with pytest.raises(SessionUnusableError, match=r"refused|does not import"):
        turn("Three.", replace(session, lines=[b'{"type": "nothing"}']))
