"""`doctor` compares an agent's sandbox with the operator's shell, and its fixes work."""

import json
import os
import shlex

import pytest

from fleetlog.actors.host.git import git

pytestmark = pytest.mark.usefixtures("bwrap")


@pytest.fixture
def doctor(fleetlog, work):
    """The faults and the remarks about ada, as typed in a repository."""
    git(work, "init", "-q")
    fleetlog.command_agent("ada", "true", sandbox="bwrap")
    fleetlog.env["PATH"] = f"{fleetlog.home}/.local/bin:{os.defpath}"

    def examine():
        checks = [each for each in fleetlog.json("doctor", exit=None, cwd=work)["checks"] if "ada: " in each["check"]]
        return [{e["check"][5:]: e["detail"] for e in checks if e["ok"] == ok} for ok in (False, True)]

    return examine


def follow(fleetlog, advice):
    [command] = [each for each in advice.split("`") if each.startswith("fleetlog ")]
    fleetlog(*shlex.split(command)[1:])


def test_a_tool_that_differs_inside_is_named_with_a_fix_that_works(fleetlog, doctor, define):
    define("home/kits/uv/version", "uv 0.1\n")
    define("home/kits/uv/uv", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/version"\n').chmod(0o755)
    (fleetlog.home / ".local/bin/uv").symlink_to(fleetlog.home / "kits/uv/uv")
    faults, _ = doctor()
    assert list(faults) == ["uv"]
    assert "“uv 0.1” outside" in faults["uv"]
    follow(fleetlog, faults["uv"])
    assert doctor()[0] == {}


def test_an_interpreter_that_is_hidden_is_named_with_a_fix_that_works(fleetlog, doctor, define, work):
    (python := define("home/builds/odd/bin/python", "#!/bin/sh\n")).chmod(0o755)
    define("work/.venv/pyvenv.cfg", f"home = {python.parent}\n")
    (work / ".venv/bin").mkdir()
    (work / ".venv/bin/python").symlink_to(python)
    faults, _ = doctor()
    assert list(faults) == ["interpreter"]
    follow(fleetlog, faults["interpreter"])
    assert doctor()[0] == {}


def test_a_dangling_link_an_unreadable_config_and_the_home_on_the_path_are_named(fleetlog, doctor, define):
    (fleetlog.home / ".local/bin/gone").symlink_to("/nowhere/gone")
    define("home/.cargo/config.toml", "[registries")
    define("home/tidy", "#!/bin/sh\n").chmod(0o755)
    fleetlog.env["PATH"] += f":{fleetlog.home}"
    faults, remarks = doctor()
    assert faults == {
        str(fleetlog.home): f"Of the programs in {fleetlog.home}, these cannot run inside: tidy."
        " Move them to a folder such as ~/bin."
    }
    assert "leads nowhere" in remarks["~/.local/bin/gone"]
    assert "not valid TOML" in remarks["~/.cargo/config.toml"]


def test_a_profile_that_replaces_the_path_is_named(doctor, define):
    define("home/.profile", "PATH=/usr/bin:/bin\n")
    assert list(doctor()[0]) == ["login shell"]


def test_a_cli_that_is_logged_in_only_by_a_key_in_its_settings_is_named(fleetlog, models, define):
    models.create_agent(fleetlog, "bo", "claude")
    fleetlog.set("agents.bo.env.CLAUDE_CODE_OAUTH_TOKEN", '""')
    define("bo-home/.claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_OAUTH_TOKEN": "sk-mine"}}))
    faults = {each["check"]: each["detail"] for each in fleetlog.json("doctor", exit=1)["checks"] if not each["ok"]}
    assert "logged in outside and not inside" in faults["bo: claude inside"]
