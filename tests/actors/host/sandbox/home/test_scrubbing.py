"""Profiles, scripts and settings files lose their secrets and keep the rest."""

import subprocess

import pytest

from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from tests.support.home import MARK


def sourced(profile, script):
    done = subprocess.run(["bash", "-c", f"{profile}\n{script}"], capture_output=True, text=True, env={})
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.parametrize(
    "line",
    [
        f"export API_TOKEN={MARK}-1",
        f"API_TOKEN='{MARK} and spaces'; export API_TOKEN",
        f'declare -x API_TOKEN="{MARK}\n-on-two-lines"',
        f"true && export API_TOKEN={MARK}-1 # the old one was {MARK}-0",
        f"if true; then\n  export API_TOKEN={MARK}-1\nfi",
        f'export API_TOKEN="$(echo {MARK}-1)"',
        f'export API_TOKEN="${{API_TOKEN:-{MARK}-1}}"',
        f"alias call='API_TOKEN={MARK}-1 curl'",
        f"call() {{ curl -H 'Authorization: Bearer {MARK}-1' \"$@\"; }}",
        f"alias call='curl --user kim:{MARK}-1'",
        f"alias db='mysql -u root -p{MARK}-1'",
        f"export DATABASE_URL=postgres://kim:{MARK}-1@db.shop.invalid/shop",
    ],
)
def test_a_profile_still_runs_without_its_secret(line):
    scrubbed = (scrubber := SecretScrubber()).profile(f"export BEFORE=a\n{line}\nexport AFTER=b\n")
    assert MARK not in scrubbed + str(scrubber.removed)
    assert scrubber.removed
    assert sourced(scrubbed, 'echo "$BEFORE$AFTER${API_TOKEN-}"') == "ab"


@pytest.mark.parametrize(
    "line",
    [
        'export PATH="$HOME/.local/bin:$PATH"',
        "export GPG_TTY=$(tty)",
        'export SSH_AUTH_SOCK="$XDG_RUNTIME_DIR/ssh-agent.socket"',
        "export TOKENIZERS_PARALLELISM=false",
        "export KEYTIMEOUT=1",
        "PS1='${debian_chroot:+($debian_chroot)}\\u@\\h:\\w\\$ '",
        'echo "$# and ${#PATH}" "a # b"',
        "git remote add origin ssh://git@git.shop.invalid/kim/shop.git",
    ],
)
def test_a_profiles_other_lines_stay(line):
    assert ((scrubber := SecretScrubber()).profile(line), scrubber.removed) == (line, [])


def test_a_script_loses_a_literal_secret_and_keeps_its_other_keys():
    plain = 'key = "name"\nCACHE_KEY = "v2"\nTOKEN_ENV = "GH_TOKEN"\nAPI_TOKEN = os.environ["API_TOKEN"]\n'
    assert SecretScrubber().script(f'{plain}SLACK_TOKEN = "{MARK}-1"\n') == f'{plain}SLACK_TOKEN = ""\n'


@pytest.mark.parametrize("password", [f"{MARK}%9x", f"{MARK}*9", f"{MARK} 9x", f"{MARK}$9xQ"])
def test_a_password_goes_whatever_its_punctuation(password):
    scrubber, built = SecretScrubber(), "url = 'DB_PASSWORD=' + password + ';'\n"
    assert scrubber.script(f"PGPASSWORD='{password}' psql\n{built}") == f"PGPASSWORD='' psql\n{built}"
    assert scrubber.lines(f"nexusPassword={password}\n") == ""
    assert scrubber.table({"DB_PASSWORD": password}) == {}


def test_an_mcp_server_keeps_its_command_and_address():
    server = {
        "args": ["serve", "--api-key", f"{MARK}-1", "--port", "80"],
        "env": {"API_TOKEN": f"{MARK}-2", "GH_TOKEN": "${GH_TOKEN}", "REGION": "eu"},
        "url": f"https://mcp.shop.invalid/v1?token={MARK}-3&team=web",
        "headers": {"X-Shop": MARK},
        "bearer_token_env_var": "SHOP_TOKEN",
    }
    assert SecretScrubber().table(server) == {
        "args": ["serve", "--api-key", "", "--port", "80"],
        "env": {"GH_TOKEN": "${GH_TOKEN}", "REGION": "eu"},
        "url": "https://mcp.shop.invalid/v1?token=&team=web",
        "headers": {},
        "bearer_token_env_var": "SHOP_TOKEN",
    }


def test_mavens_settings_keep_their_mirror():
    mirror = "<url>https://maven.shop.invalid/all</url>"
    settings = f"<settings><!-- {MARK} --><password>{MARK}-1</password>{mirror}</settings>"
    assert SecretScrubber().xml(settings) == f"<settings><password/>{mirror}</settings>"
