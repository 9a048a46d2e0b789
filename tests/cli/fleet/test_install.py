"""Fleetlog as a newcomer gets it: installed outside the checkout, started with `demo`, and updated."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import metadata
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.specifiers import SpecifierSet

from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.actors.operations.chat.parts import ReplyNoticePart
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.chat.sessions import read_session
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.chat.announcements import announce
from fleetlog.events.telegram import ChatAddress
from tests.support.live import fleet_processes, records
from tests.support.programs import program
from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parents[3]


def uv(*arguments, cwd):
    env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    subprocess.run([program("uv"), "--quiet", *arguments], cwd=cwd, env=env, check=True)


def install(source, folder):
    uv("venv", "--python", sys.executable, "venv", cwd=folder)
    uv("pip", "install", "--python", "venv", source, cwd=folder)


def test_every_python_that_is_allowed_is_one_that_ray_is_built_for():
    allowed = SpecifierSet(tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["requires-python"])
    built_for = {classifier.rpartition(" :: ")[2] for classifier in metadata("ray").get_all("Classifier")}
    assert set() < set(allowed.filter(f"3.{minor}" for minor in range(100))) <= built_for


@pytest.mark.long
def test_the_demo_runs_to_its_end_from_the_wheel(tmp_path):
    uv("build", CHECKOUT, "--out-dir", tmp_path, cwd=tmp_path)  # builds the sdist, and the wheel from that
    install(next(tmp_path.glob("*.whl")), tmp_path)
    with Terminal(tmp_path) as fleetlog:
        command = [tmp_path / "venv/bin/fleetlog", "demo", "--dir", fleetlog.root]
        done = subprocess.run(command, env=fleetlog.env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "small scripts, not models" in done.stdout
        assert "All 3 tests pass." in done.stdout
        assert sorted(run["outcome"] for run in fleetlog.json("runs", "--agent", "ada")) == ["interrupted", "ok"]
        assert "OPS-42" in (fleetlog.root / "shop/CHANGELOG.md").read_text()
        assert ([row["task"] for row in fleetlog.json("review")], "fleetlog web" in done.stdout) == (["T-2"], True)
        assert fleet_processes(fleetlog) == []
        assert "the reading's place in the event log" in done.stdout
        assert "My prompt says that I was interrupted" in done.stdout
        fleetlog("up", "--detach", "--port", "0")
        for agent in ("ada", "bo", "cy"):
            assert "scripts, with no model" in fleetlog("chat", agent, "Hello, what can you do?").stdout
        assert "All 3 tests pass." in fleetlog("chat", "bo", "Run the tests.").stdout
        assert fleetlog("stop").stderr == "The fleet is still up. `fleetlog down` stops it.\n"
        with fleetlog.caller() as caller:
            killed = read_session(caller, SessionId("ada", "main"), 5).turns[0]
        [notice] = [piece.text for piece in killed.pieces if isinstance(piece, ReplyNoticePart)]
        assert re.fullmatch(r"(r\d+) ended \(interrupted\)\. \1-2 takes over, with the command runner\.", notice)


@pytest.mark.trial
def test_an_install_from_git_updates_itself_and_starts_its_fleet_again(tmp_path):
    program("git")
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    git(tmp_path, "clone", "--quiet", str(CHECKOUT), str(origin := tmp_path / "origin"))
    install(f"git+{origin.as_uri()}", tmp_path)
    (release := origin / "events/release.py").write_text(release.read_text().replace(RELEASE, "99.0.0"))
    git(origin, *AS_FLEETLOG, "commit", "--quiet", "--all", "--message", "Release")
    with Terminal(tmp_path) as fleetlog:
        fleetlog.init()
        # uv keeps this machine's settings and cache, and nothing else needs a home.
        env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        env |= {"FLEETLOG_ROOT": str(fleetlog.root), "XDG_STATE_HOME": str(fleetlog.home)}
        (backups := fleetlog.instance.backups).mkdir(exist_ok=True)
        for name in ("2020-mine.zip", *(f"2020010{day}-120000-0.1.0.zip" for day in (1, 2, 3))):
            (backups / name).touch()
        for arguments in (["up", "--detach", "--port", "0"], ["update"]):
            done = subprocess.run([tmp_path / "venv/bin/fleetlog", *arguments], env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        assert (done.stdout, fleetlog.instance.is_running()) == (f"Fleetlog is now 99.0.0 (was {RELEASE}).\n", True)
        [post] = announce(started := records(fleetlog, "fleet.started")[-1], ChatAddress(1), started.time)
        assert post.texts[0].content == f"Fleetlog restarted, and is now version 99.0.0 (was {RELEASE})."
        *older, made = sorted(backups.glob("*.zip"))
        assert [file.name[:9] for file in older] == ["2020-mine", "20200102-", "20200103-"]
        assert "data/log.db" in ZipFile(made).namelist()
