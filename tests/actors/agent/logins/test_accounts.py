"""Whose accounts an agent has in its sandbox."""

import os

import pytest

from fleetlog.events.errors import Refused
from tests.support.programs import program
from tests.support.running import run
from tests.support.servers.github_server import BOT, REPO

pytestmark = pytest.mark.xdist_group("sandbox")


@pytest.fixture
def shell(fleetlog, bwrap, work):
    """What a script prints in ada's sandbox, with the variables that the fleet gives her."""
    fleetlog.command_agent("ada", "cat", sandbox="bwrap")
    return lambda script: fleetlog("shell", "ada", "--", "sh", "-ec", script, cwd=work).stdout.splitlines()


def test_a_login_folder_lasts_and_a_git_config_is_the_agents_own(fleetlog, shell, define):
    define("home/.gitconfig", "[user]\nname = Kim at home\nemail = kim@home.invalid\n[alias]\nmine = status\n")
    config = define("home/work.gitconfig", "[user]\nname = Kim at work\n")
    assert shell("git config user.name; git config alias.mine; touch ~/gone") == ["Kim at home", "status"]
    fleetlog.set("agents.ada.login_dir", "~/logins/work")
    fleetlog.set("agents.ada.git_config", "~/work.gitconfig")
    script = f"echo in > ~/login; git config user.name; ! git config alias.mine; ! echo 2>/dev/null >> {config}"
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
@pytest.mark.usefixtures("bwrap")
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
