"""A new connector is one file, and its import and its entry in the registry."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.live import records, wait_for
from tests.support.terminal import eventually

ROOT = Path(__file__).parents[3]


@pytest.fixture
def source_with_toy(tmp_path):
    """A folder for PYTHONPATH, with a copy of the source to which the toy has been added."""
    package = tmp_path / "source/fleetlog"
    for folder in ("actors", "cli", "events", "projections"):
        shutil.copytree(ROOT / folder, package / folder)
    shutil.copy(Path(__file__).with_name("toy.py"), package / "actors/connectors")
    registry = package / "actors/connectors/registry.py"
    text = registry.read_text()
    text = text.replace("\nfrom ", "\nfrom fleetlog.actors.connectors.toy import TOY\nfrom ", 1)
    text = text.replace("for spec in (", "for spec in (TOY, ", 1)
    registry.write_text(text)
    return package.parent


def test_a_toy_connector_runs_appends_and_shows_in_status_and_doctor(fleetlog, source_with_toy):
    fleetlog.env["PYTHONPATH"] = str(source_with_toy)
    without_token = fleetlog.instance.env_file.read_text()

    def status():
        return fleetlog.json("status", exit=None)

    def toy_health():
        return next((each for each in status()["connectors"] if each["name"] == "toy"), {})

    fleetlog("up", "-d")
    assert "toy" not in status()["processes"]

    fleetlog.instance.env_file.write_text(f"{without_token}TOY_TOKEN=a-wrong-toy-token\n")
    eventually(lambda: "toy: The shop refuses [secret]." in status()["problems"])
    process = status()["processes"]["toy"]

    fleetlog.instance.env_file.write_text(f"{without_token}TOY_TOKEN=the-right-toy-token\n")
    wait_for(fleetlog, "fact.written")
    eventually(lambda: toy_health()["last_poll"])
    assert toy_health()["problem"] is None
    assert status()["processes"]["toy"] == process
    assert [record.by for record in records(fleetlog, "fact.written")] == ["toy"]
    assert {"check": "toy", "ok": True, "detail": "It is wound up."} in fleetlog.json("doctor", exit=None)["checks"]

    fleetlog.instance.env_file.write_text(without_token)
    eventually(lambda: "toy" not in status()["processes"])
    assert not toy_health()


def test_the_import_contracts_cover_a_new_connector_without_an_edit(source_with_toy):
    def lint():
        argv = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--config", ROOT / "pyproject.toml"]
        return subprocess.run(argv, cwd=source_with_toy, capture_output=True, text=True)

    kept = lint()
    assert kept.returncode == 0, kept.stdout

    with (source_with_toy / "fleetlog/actors/connectors/toy.py").open("a") as toy:
        toy.write("import fleetlog.actors.connectors.linear.api\n")
    assert "Connectors do not import each other BROKEN" in lint().stdout


def test_the_head_loads_only_the_spec_of_each_connector():
    script = "import sys, fleetlog.actors.supervisor.head; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    inside = [name.split(".")[3:] for name in loaded if name.startswith("fleetlog.actors.connectors.")]
    assert {parts[1] for parts in inside if parts[1:] and parts[0] != "shared"} == {"spec"}
    assert not {"caldav", "httpx2", "jwt"} & set(loaded)
