import subprocess

import pytest

from fleetlog.events.log.masking import SecretMasker
from tests.support.programs import program
from tests.support.servers.github_server import BOT, REPO


@pytest.fixture
def team(fleetlog, github):
    for agent in ("ada", "bo"):
        fleetlog.command_agent(agent, "cat")
    github.connect(fleetlog)
    return fleetlog


def in_run_of(team, agent, script, monkeypatch):
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, team.env[name])
    with team.caller() as caller:
        env = caller.recorder.environment(agent)
    return subprocess.run(["sh", "-ec", script], env=env, cwd=team.folder, capture_output=True, text=True)


def test_identity_sets_shows_and_checks(team):
    assert f"commits as {BOT}" in team("agent", "identity", "ada", "--check").stdout
    assert "one identity" in team.refused("agent", "identity", "--all", "--github-app", "acme")
    partly = team("agent", "identity", "--all", "--github-app", "acme-{agent}", exit=1)
    assert "no App acme-bo" in partly.stderr
    assert "failed for bo." in partly.stderr
    team("agent", "identity", "bo", "--github-app", "acme-bo", "--github-bot-id", 5, "--linear")
    problems = team.json("agent", "identity", "bo", "--check", exit=1)["problems"]
    assert ["BO_GITHUB_APP_ID" in problems[0], "BO_LINEAR_AUTH" in problems[1]] == [True, True]
    team("agent", "identity", "ada", "--github-bot-id", 314)
    assert "link to nobody" in team("agent", "identity", "ada", "--check", exit=1).stderr


def test_a_token_is_renewed_within_a_run(team, github, monkeypatch):
    github.token_life_s = 3
    script = f"git clone -q {github.url}/{REPO}.git; cd shop; git commit -q --allow-empty -m Hi; sleep 3; git push -q"
    assert in_run_of(team, "ada", script, monkeypatch).stderr == ""
    assert github.git("log", "-1", "--format=%an <%ae>|%cn <%ce>") == f"{BOT}|{BOT}"
    assert len(github.tokens) > 1


def test_gh_gets_the_agents_token_and_never_the_operators_login(team, github, monkeypatch):
    program("gh")
    (team.home / ".config/gh/hosts.yml").write_text("github.com:\n  oauth_token: the-operators\n  user: kim\n")
    assert in_run_of(team, "ada", "gh auth token", monkeypatch).stdout.strip() in github.tokens
    assert in_run_of(team, "bo", "gh auth token", monkeypatch).stdout == ""


def test_an_agent_with_no_app_has_only_a_token_that_it_is_granted(team, github, monkeypatch):
    github.tokens["the-operators-token"] = github.tokens["a-granted-token"] = float("inf")
    (team.home / ".git-credentials").write_text(
        github.url.replace("//", "//x-access-token:the-operators-token@") + "\n"
    )
    (team.home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    listing = f"git ls-remote {github.url}/{REPO}.git"
    assert subprocess.run(listing.split(), env=team.env, capture_output=True).returncode == 0
    assert in_run_of(team, "bo", listing, monkeypatch).returncode
    with team.instance.env_file.open("a") as env:
        env.write("BO_TOKEN=a-granted-token\n")
    team("agent", "identity", "bo", "--github-token-env-var", "{agent}_TOKEN")
    assert "trunk" in in_run_of(team, "bo", listing, monkeypatch).stdout


def test_a_minted_token_is_masked_however_it_is_cut():
    text, masker = "a ghs_314_eyJhbGciOi.JSUzI1NiIs-InR5cCI6 b", SecretMasker()
    for cut in range(len(text)):
        shown, tail = masker.mask_chunk(text[:cut])
        assert shown + "".join(masker.mask_chunk(tail + text[cut:])) == "a [secret] b"
