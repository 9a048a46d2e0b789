"""A new runner takes one new file and two table entries. These tests add one to a copy of the source, and use it."""

import json
import os
import shutil
from pathlib import Path

import pytest

import fleetlog.events
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.events.runners import RUNNER_TRAITS
from tests.support.terminal import Terminal

NEW_FILE = '''
"""The toy CLI."""

import json
from contextlib import contextmanager
from shutil import copyfile

from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.agent.runners.protocol import RunResult
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.agent.runners.output_parser import CliOutputParser
from fleetlog.actors.host.sandbox.home.cli_files import CliHomeFiles
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath

LOGIN_FILE = EnvOverridablePath(".toy", "login.json", moved_by="TOY_HOME")


class ToyOutputParser(CliOutputParser):
    backend = "toy"
    login_file = LOGIN_FILE

    def handle_line(self, line):
        self.result = RunResult(outcome="ok", reply=json.dumps(line))


def run(request, report, cancel):
    return ToyOutputParser(request, report, cancel).follow(["toy", "ask", request.model], request.user)


@contextmanager
def copied(original, copy):
    copyfile(original, copy)
    yield


SPEC = RunnerSpec(
    name="toy",
    run=run,
    command_line=lambda request, folder: (["toy", "talk"], {}),
    login=LoginSpec(file=LOGIN_FILE, login_command="toy login", status_command="toy status", sharing=copied),
    home_files=CliHomeFiles(instructions=(".toy/TOY.md",)),
)
'''
# For each table: its file, the text that begins it, and that text with the new entry.
ENTRIES = (
    (
        "events/runners.py",
        "RUNNER_TRAITS = {",
        'RUNNER_TRAITS = {"toy": RunnerTraits(package="toy-cli", model_prefixes={"anthropic": "via-"},'
        ' home_folder=".toy", home_variable="TOY_HOME"),',
    ),
    (
        "actors/agent/runners/registry.py",
        "_SPECS = (",
        "from fleetlog.actors.agent.runners import toy\n_SPECS = (toy.SPEC, ",
    ),
)
# The program itself. It answers with what it was asked, and with what it finds in its own folder.
TOY_CLI = """#!/bin/sh
cd "${TOY_HOME:-$HOME/.toy}"
case $1 in
  --version) echo "toy 1.0" ;;
  status) test -f login.json ;;
  talk) echo "Toy here. $(cat TOY.md)" ;;
  ask) printf '{"model": "%s", "asked": "%s", "files": "%s", "login": %s}\\n' \\
         "$2" "$(tail -n 1)" "$(echo *)" "$(cat login.json)" ;;
esac
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the source with the toy runner added."""
    checkout = Path(fleetlog.events.__file__).resolve().parents[1]
    copy = tmp_path_factory.mktemp("source") / "fleetlog"
    for folder in ("actors", "cli", "events", "projections"):
        shutil.copytree(checkout / folder, copy / folder)
    (copy / "actors/agent/runners/toy.py").write_text(NEW_FILE)
    for name, start, with_entry in ENTRIES:
        (copy / name).write_text((copy / name).read_text().replace(start, with_entry, 1))
    return copy.parent


@pytest.fixture
def toy(source, tmp_path, bwrap):
    """The command of that copy, with ada on the toy runner in the default sandbox. The CLI's folder has been moved."""
    with Terminal(tmp_path) as terminal:
        (program := terminal.home / ".local/bin/toy").write_text(TOY_CLI)
        program.chmod(0o755)
        (folder := terminal.home / "moved-toy").mkdir()
        (folder / "login.json").write_text(json.dumps({"token": "the-dummy-token-of-the-toy"}))
        (folder / "TOY.md").write_text("Be brief.")
        (folder / "history").write_text("What the operator once asked.")
        (tmp_path / "project").mkdir()
        terminal.env |= {"PYTHONPATH": str(source), "PATH": f"{program.parent}:{os.defpath}", "TOY_HOME": str(folder)}
        terminal.sandboxes = True
        terminal.init()
        terminal.set("http.port", 0)
        terminal.set("models.small", "anthropic:tiny")
        terminal("agent", "create", "ada", "--runner", "toy", "--model", "small")
        yield terminal


def test_the_two_tables_name_the_same_runners():
    assert RUNNERS.keys() == RUNNER_TRAITS.keys()


def test_doctor_finds_a_new_runner_ready_inside_and_outside_its_sandbox(toy):
    found = {each["check"]: each["detail"] for each in toy.json("doctor")["checks"]}
    assert found["ada: toy"] == "toy 1.0, with via-tiny, and logged in."
    assert found["ada: sandbox"] == "Its tools are as they are outside."


def test_doctor_says_how_to_install_a_new_runner(toy):
    (toy.home / ".local/bin/toy").unlink()
    assert "npm install -g toy-cli" in toy("doctor", exit=1).stdout


def test_a_new_runner_answers_from_a_sandbox_that_has_its_login_and_instructions_and_no_history(toy):
    answer = json.loads(toy("chat", "ada", "Are you there?").stdout)
    assert answer == {
        "model": "via-tiny",
        "asked": "Are you there?",
        "files": "TOY.md login.json",
        "login": {"token": "[secret]"},
    }


def test_shell_opens_a_new_runner(toy):
    assert toy("shell", "ada", cwd=toy.folder / "project").stdout == "Toy here. Be brief.\n"
