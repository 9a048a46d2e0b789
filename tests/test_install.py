"""Fleetlog as a newcomer gets it: installed outside the checkout, and started with `demo`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import fleet_processes
from tests.support.programs import program
from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parents[1]


def uv(*arguments, cwd):
    env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    subprocess.run([program("uv"), "--quiet", *arguments], cwd=cwd, env=env, check=True)


def from_the_wheel(folder):
    uv("build", CHECKOUT, "--out-dir", folder, cwd=folder)  # builds the sdist, and the wheel from that
    return next(folder.glob("*.whl"))


def from_git(folder):
    program("git")
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [from_the_wheel, from_git])
@pytest.mark.long
def test_the_demo_runs_to_its_end(source, tmp_path):
    uv("venv", "--python", sys.executable, "venv", cwd=tmp_path)
    uv("pip", "install", "--python", "venv", source(tmp_path), cwd=tmp_path)
    with Terminal(tmp_path) as fleetlog:
        command = [tmp_path / "venv/bin/fleetlog", "demo", "--dir", fleetlog.root]
        done = subprocess.run(command, env=fleetlog.env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "small scripts, not models" in done.stdout
        assert "All 3 tests pass." in done.stdout
        assert sorted(run["outcome"] for run in fleetlog.json("runs", "--agent", "ada")) == ["interrupted", "ok"]
        assert "OPS-42" in (fleetlog.root / "shop/CHANGELOG.md").read_text()
        assert fleet_processes(fleetlog) == []
