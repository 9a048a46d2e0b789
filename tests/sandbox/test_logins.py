"""Whose accounts an agent has in its sandbox."""

import json
import os
import ssl
from datetime import timedelta

import pytest
import trustme

from fleetlog.actors.agent.runners.program import captured
from fleetlog.actors.agent.runners.protocol import Halt
from fleetlog.actors.host.sandbox.lending import lent
from fleetlog.events.errors import Refused
from tests.support.github_server import BOT, REPO
from tests.support.loopback import Loopback, Quiet
from tests.support.model_server import KEY
from tests.support.programs import program
from tests.support.running import outfitted, run
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("sandbox")


class Renewal(Quiet):
    """A proxy that passes nothing on, and itself answers as Claude's login server."""

    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        with context.wrap_socket(self.connection, server_side=True) as secured:
            Renewal(secured, self.client_address, self.server)

    def do_GET(self):
        self.reply(404, {})

    def do_POST(self):
        tokens = {"access_token": KEY, "refresh_token": "the-next", "expires_in": 3600, "scope": "user:inference"}
        self.reply(*(200, tokens) if b"the-first" in self.body() else (400, {"error": "invalid_grant"}))


def test_a_login_that_claude_code_renews_in_its_sandbox_is_renewed_outside(walls, models, define, tmp_path):
    login = {"accessToken": "expired", "refreshToken": "the-first", "expiresAt": 1, "scopes": ["user:inference"]}
    file = define("home/.claude/.credentials.json", json.dumps({"claudeAiOauth": login}))
    env = models.environment("claude", tmp_path / "home")
    del env["CLAUDE_CODE_OAUTH_TOKEN"]
    with Loopback(Renewal) as proxy:
        proxy.authority = trustme.CA()
        proxy.authority.cert_pem.write_to_path(certificate := str(tmp_path / "authority.pem"))
        env |= {"HTTPS_PROXY": proxy.url, "NO_PROXY": "127.0.0.1", "NODE_EXTRA_CA_CERTS": certificate}
        result, _ = run("claude", tmp_path, own={"sandbox": "bwrap"}, env=env)
    assert (result.reply, json.loads(file.read_text())["claudeAiOauth"]["refreshToken"]) == ("Hello.", "the-next")


def test_codex_can_save_its_login(walls, models, define, tmp_path):
    file, halt = define("home/.codex/auth.json", '{"OPENAI_API_KEY": "the-first"}'), Halt()
    env = models.environment("codex", tmp_path / "home")
    with outfitted("codex", tmp_path, print, halt, own={"sandbox": "bwrap"}, env=env) as request:
        _, ended = captured(request, halt, ["codex", "login", "--with-api-key"], b"the-next", timedelta(minutes=1))
    assert (ended.code, json.loads(file.read_text())["OPENAI_API_KEY"]) == (0, "the-next"), ended
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_login_that_either_side_renews_reaches_the_other_during_the_run(define, tmp_path):
    original, copy, other = define("auth.json", "[1]"), tmp_path / "copy", define("other.json", "[4]")
    with lent({copy: original}):
        assert copy.read_text() == "[1]"
        define("next", "[2]").replace(original)
        eventually(lambda: copy.read_text() == "[2]")
        define("next", "[3]").replace(copy)
        eventually(lambda: original.read_text() == "[3]")
        copy.write_text("[half")
    with lent({copy: original}):
        copy.unlink()
        copy.symlink_to(other)
    assert original.read_text() == "[3]"


@pytest.fixture
def shell(fleetlog, walls, work):
    """What a script prints in ada's sandbox, with the variables that the fleet gives her."""
    fleetlog.command_agent("ada", "cat", sandbox="bwrap")
    return lambda script: fleetlog("shell", "ada", "--", "sh", "-ec", script, cwd=work).stdout.splitlines()


def test_a_login_folder_lasts_and_a_git_config_is_the_agents_own(fleetlog, shell, define):
    define("home/.gitconfig", "[user]\nname = Kim at home\nemail = kim@home.invalid\n[alias]\nmine = status\n")
    config = define("home/work.gitconfig", "[user]\nname = Kim at work\n")
    assert shell("git config --global --list; touch ~/gone") == ["user.name=Kim at home", "user.email=kim@home.invalid"]
    fleetlog.set("agents.ada.login_dir", "~/logins/work")
    fleetlog.set("agents.ada.git_config", "~/work.gitconfig")
    script = (
        f"echo in > ~/login; test ! -e {fleetlog.home}/.gitconfig; git config user.name; ! echo 2>/dev/null >> {config}"
    )
    assert shell(script) == ["Kim at work"]
    assert (fleetlog.home / "logins/work/login").read_text() == "in\n"


@pytest.mark.parametrize(
    ("own", "variable", "path", "words"),
    [
        ("login_dir", "HOME", ".", "which the sandbox is to hide"),
        ("login_dir", "HOME", "fleet/data", "which the sandbox is to hide"),
        ("login_dir", "HOME", "a-file", "login_dir"),
        ("git_config", "GIT_CONFIG_GLOBAL", "absent", "git_config"),
    ],
)
def test_a_login_folder_or_git_config_that_cannot_serve_fails_the_run(define, tmp_path, own, variable, path, words):
    define("a-file", "")
    env = {"PATH": os.defpath, variable: str(tmp_path / path)}
    with pytest.raises(Refused, match=words):
        run("command", tmp_path, own={"sandbox": "bwrap", own: path}, env=env, command=("true",))


def test_git_and_gh_get_an_apps_token_through_the_relay_and_never_its_key(fleetlog, shell, github):
    for name in ("gh", "socat"):
        program(name)
    github.connect(fleetlog)
    fleetlog.set("agents.ada.network", "false")
    fleetlog.set("agents.ada.allow_hosts", github.url)
    pushing = f"git clone -q {github.url}/{REPO}.git; cd shop; git commit -q --allow-empty -m Hi; git push -q"
    [token] = shell(f"{pushing}; gh auth token; test ! -e {fleetlog.folder}/ada.pem")
    assert (github.is_valid(token), github.git("log", "-1", "--format=%an <%ae>")) == (True, BOT)
