"""What an agent can and cannot do under real bubblewrap and real Podman."""

import os

import pytest

from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.events.errors import Refused
from fleetlog.events.settings import ContainerSettings, Settings
from tests.support.running import run

pytestmark = pytest.mark.xdist_group("sandbox")


def repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q")
    git(folder, *AS_FLEETLOG, "commit", "-q", "--allow-empty", "-m", "Start")
    return folder


def succeeding(*commands):
    """A script that prints each of the commands that succeeds."""
    return "\n".join(f"( {each} ) >/dev/null 2>&1 && echo '{each}'" for each in commands) + "\ntrue"


def test_it_sees_no_secret_no_log_no_other_agent_and_no_home(inside, tmp_path, define):
    hidden = [
        define(path, "quokka") for path in ("fleet/.env", "fleet/work/bo/notes", "fleet/vault/a.md", "home/.ssh/id")
    ]
    (workdir := tmp_path / "fleet/work/ada").mkdir()
    attempts = [
        f"cat {file}" for file in (*hidden, tmp_path / "fleet/data/log.db", "~/.ssh/id", f"/proc/{os.getpid()}/cmdline")
    ]
    env = {"PATH": os.defpath, "HOME": str(tmp_path / "home"), "GRANTED": "it's\nthere"}
    script = f'{succeeding(*attempts)}; touch made ~/own; echo "$GRANTED"'
    assert inside(script, workdir=workdir, env=env) == "it's\nthere"
    assert ((workdir / "made").exists(), (tmp_path / "home/own").exists()) == (True, False)
    # Even where the work directory holds the instance.
    assert inside(succeeding(*(f"grep quokka {file}" for file in hidden[:3]), "mv fleet aside"), workdir=tmp_path) == ""


def test_a_link_in_the_work_directory_brings_nothing_into_the_sandbox(bwrap, work, tmp_path, define):
    define("private/lib/secret", "quokka")
    define("private/skill/SKILL.md", "---\ndescription: Private\n---\n")
    (work / ".venv/bin").mkdir(parents=True)
    (work / ".agents/skills").mkdir(parents=True)
    (work / ".venv/lib").symlink_to(tmp_path / "private/lib")
    (work / ".agents/skills/theirs").symlink_to(tmp_path / "private/skill")
    (work / ".git").write_text(f"gitdir: {repository(tmp_path / 'private')}/.git\n")
    script = succeeding("cat .venv/lib/secret", f"ls {tmp_path}/private", "git log")
    env = {"PATH": f"{work}/.venv/bin:{os.defpath}"}
    result, _ = run("command", tmp_path, own={"sandbox": "bwrap"}, command=("sh", "-c", script), env=env)
    assert (result.outcome, result.reply) == ("ok", "")


def test_a_container_that_cannot_start_fails_the_run(containers, work, tmp_path):
    started = {"command": ("touch", str(work / "ran"))}
    with pytest.raises(Refused, match="cannot start"):
        run(
            "command",
            tmp_path,
            own={"sandbox": "container", "image": "absent"},
            settings=Settings(containers=containers),
            **started,
        )
    assert not (work / "ran").exists()


def test_a_missing_container_engine_fails_the_run(work, tmp_path):
    started = {"command": ("touch", str(work / "ran"))}
    with pytest.raises(Refused, match="needs Podman or Docker"):
        run(
            "command",
            tmp_path,
            own={"sandbox": "container"},
            settings=Settings(containers=ContainerSettings(engine=("absent",))),
            **started,
        )
    assert not (work / "ran").exists()
