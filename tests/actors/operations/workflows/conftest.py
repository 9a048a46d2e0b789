import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.repository import Repository
from tests.support.terminal import Terminal

# Runs the shell script of the last cue in its task or message, and says that it is done unless that script has spoken.
ON_CUE = """
import json, os, re, subprocess, sys
prompt = sys.stdin.buffer.read().decode()
asked = re.split(r"# Your task, |# The message to answer", prompt)[-1]
cues = json.load(open(sys.argv[1]))
cue = min(filter(asked.__contains__, cues), key=asked.find, default=None)
who = {f"GIT_{role}_{part}": "agent" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
env = os.environ | who | {"PROMPT": prompt}
done = subprocess.run(cues.get(cue, "echo Nothing."), shell=True, env=env, stdout=subprocess.PIPE, text=True)
print(done.stdout + ("TASK_DONE" if "`TASK_DONE" in prompt and "TASK_" not in done.stdout else ""))
sys.exit(done.returncode)
"""


class CuedFleet(Terminal):
    """A fleet whose agents run the shell script that the test gives for a phrase in their prompt."""

    def cued_agent(self, name, **settings):
        (script := self.folder / "cued/agent.py").parent.mkdir(exist_ok=True)
        script.write_text(ON_CUE)
        self.cue({})
        path = os.pathsep.join((str(Path(sys.executable).parent), os.defpath))
        self.command_agent(
            name, sys.executable, "-S", str(script), str(self.folder / "cued/cues"), env={"PATH": path}, **settings
        )

    def cue(self, scripts):
        (self.folder / "cued/cues").write_text(json.dumps(scripts))


@pytest.fixture(scope="package")
def team(tmp_path_factory):
    """One fleet for this folder."""
    with CuedFleet(tmp_path_factory.mktemp("workflows")) as fleetlog:
        fleetlog.init()
        fleetlog.set("http.port", 0)
        for name in ("ada", "bo"):
            fleetlog.cued_agent(name)
        fleetlog("up", "--detach")
        yield fleetlog


@pytest.fixture
def shop(team, tmp_path):
    return Repository(team, tmp_path / "my shop é")
