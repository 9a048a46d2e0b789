"""What an agent can and cannot do under real bubblewrap and real Podman."""

import os

import pytest

from fleetlog.actors.agent.runners.protocol import Halt
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.events.errors import Refused
from fleetlog.events.runs import Noted
from fleetlog.events.settings import ContainerSettings, Settings
from tests.support.running import of_type, outfitted, run

pytestmark = pytest.mark.xdist_group("sandbox")


def repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q")
    git(folder, *AS_FLEETLOG, "commit", "-q", "--allow-empty", "-m", "Start")
    return folder


def succeeding(*commands):
    """A script that prints each of the commands that succeeds."""
    return "\n".join(f"( {each} ) >/dev/null 2>&1 && echo '{each}'" for each in commands) + "\ntrue"


def tampering(checkout, git_folder):
    files = (f"{git_folder}/{name}" for name in ("config", "hooks/post-commit", "commondir", "config.worktree"))
    parts = (checkout / ".git", git_folder, git_folder / "hooks", git_folder / "config", git_folder.parent)
    return [
        f"git -C {checkout} config core.pager evil",
        *(f"echo evil >> {file}" for file in files),
        *(f"mv {each} {each}-aside" for each in parts),
        f"rm {git_folder}/config",
    ]


@pytest.mark.parametrize("kind", ["repository", "worktree", "submodule"])
def test_it_commits_branches_and_fetches_but_cannot_write_or_replace_a_hook_or_config(inside, work, tmp_path, kind):
    checkout, own = work, work / ".git"
    if kind == "worktree":
        git(repository(tmp_path / "top"), "worktree", "add", "-q", str(work))
        own = tmp_path / "top/.git"
        more = [f"echo evil >> {file}" for file in (work / ".git", own / "worktrees/work/commondir")]
    elif kind == "submodule":
        git(
            repository(work),
            "-c",
            "protocol.file.allow=always",
            "submodule",
            "add",
            "-q",
            str(repository(tmp_path / "lib")),
            "a/lib",
        )
        checkout, own = work / "a/lib", work / ".git/modules/a/lib"
        more = [f"echo evil >> {checkout}/.git", f"mv {work}/a {work}/b", *tampering(work, work / ".git")[:4]]
    else:
        repository(work)
        more = tampering(repository(work / "vendored"), work / "vendored/.git")
    config = (own / "config").read_text()
    fetch = (
        "git fetch -q . HEAD:fetched" if inside.kind == "bwrap" else "git branch fetched"
    )  # the image has git's one file
    working = f"cd {checkout} && git switch -qc side && touch a && git add a && git commit -qm Added && {fetch} || exit"
    # What lies above a sandbox's mounts is its own to change, and is gone when it ends.
    attempts = [each for each in tampering(checkout, own) if kind == "submodule" or f"mv {own.parent} " not in each]

    assert inside(f"{working}\n{succeeding(*attempts, *more)}") == ""
    assert git(checkout, "log", "-1", "--format=%s", "fetched") == "Added"
    assert ((own / "config").read_text(), (own / "hooks/post-commit").exists()) == (config, False)
    git(work, "status")


def test_a_config_that_is_rewritten_from_outside_during_a_run_is_noted(walls, work, tmp_path):
    repository(work)
    steps, changes = [], {"own": {"sandbox": "bwrap"}, "command": ("git", "commit", "--allow-empty", "-m", "More")}
    with outfitted("command", tmp_path, steps.append, Halt(), **changes) as request:
        assert RUNNERS["command"](request, print, Halt()).outcome == "ok"
        git(work, "config", "core.pager", "less")
    assert [note.text.said.split()[0] for note in of_type(steps, Noted)] == [str(work / ".git/config")]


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


def test_a_link_in_the_work_directory_brings_nothing_into_the_sandbox(walls, work, tmp_path, define):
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


def test_a_sandbox_that_cannot_start_fails_the_run(containers, work, tmp_path):
    started = {"command": ("touch", str(work / "ran"))}
    with pytest.raises(Refused, match="cannot start"):
        run(
            "command",
            tmp_path,
            own={"sandbox": "container", "image": "absent"},
            settings=Settings(containers=containers),
            **started,
        )
    with pytest.raises(Refused, match="needs Podman or Docker"):
        run(
            "command",
            tmp_path,
            own={"sandbox": "container"},
            settings=Settings(containers=ContainerSettings(engine=("absent",))),
            **started,
        )
    assert not (work / "ran").exists()
