"""The key that a new agent is granted when its CLI has no login."""

import pytest

from tests.support.servers.model_server import KEY, Step
from tests.support.terminal import NOWHERE, Terminal

URL = f"http://{NOWHERE}"


@pytest.mark.parametrize(
    ("runner", "exported", "login", "granted"),
    [
        ("claude", "ANTHROPIC_API_KEY", None, "ANTHROPIC_API_KEY"),
        ("claude", "ANTHROPIC_API_KEY", ".claude/.credentials.json", ""),
        ("claude", "ANTHROPIC_API_KEY CLAUDE_CONFIG_DIR", "moved/.credentials.json", ""),
        ("claude", "ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL", None, "ANTHROPIC_AUTH_TOKEN ANTHROPIC_BASE_URL"),
        ("claude", "ANTHROPIC_API_KEY ANTHROPIC_BASE_URL CLAUDE_CODE_OAUTH_TOKEN", None, "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude", "ANTHROPIC_BASE_URL", None, ""),
        ("codex", "CODEX_API_KEY", None, "CODEX_API_KEY"),
        ("codex", "CODEX_API_KEY", ".codex/auth.json", ""),
        ("codex", "OPENAI_API_KEY", None, ""),
        ("gemini", "GEMINI_API_KEY GOOGLE_GEMINI_BASE_URL", None, "GEMINI_API_KEY GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_only_a_cli_with_no_login_is_granted_its_key(fleetlog, runner, exported, login, granted):
    values = {"CLAUDE_CONFIG_DIR": str(fleetlog.home / "moved")}
    env = {name: values.get(name, URL if name.endswith("URL") else KEY) for name in exported.split()}
    if login:
        (fleetlog.home / login).parent.mkdir(exist_ok=True)
        (fleetlog.home / login).write_text("{}")
    told = fleetlog("agent", "create", "ada", "--runner", runner, env=env).stderr
    with fleetlog.caller() as caller:
        assert caller.settings.agents["ada"].env == {name: f"${{{name}}}" for name in granted.split()}
    assert ("is granted" in told, KEY in told) == (bool(granted), False)


def test_the_first_agent_answers_where_bare_claude_code_works_on_an_exported_key(tmp_path, models, bwrap):
    models.on("Hello", Step("Hello back."))
    with Terminal(tmp_path) as fleetlog:
        env = models.log_in_claude(fleetlog.home)
        (fleetlog.home / ".claude/.credentials.json").unlink()
        fleetlog.env |= {"PATH": env["PATH"], "ANTHROPIC_API_KEY": KEY}
        assert "assistant is granted ANTHROPIC_API_KEY" in fleetlog("up", "--detach").stderr
        assert fleetlog("chat", "assistant", "Hello").stdout == "Hello back.\n"
        assert KEY not in fleetlog.instance.settings_file.read_text()
