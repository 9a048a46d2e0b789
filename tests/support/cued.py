"""Fleets whose agents run the shell script that the test gives for a phrase in their prompt."""

import json
import os
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from fleetlog.actors.agent.agent import Agent
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.heartbeat.heartbeat import TaskSchedulerActor
from fleetlog.actors.operations.changes.review import latest_change
from fleetlog.actors.operations.tasks.board import show_task
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.actors.runtime.run_inputs import begin_run
from fleetlog.events.tasks import SCRIPTS
from tests.support.live import records, send
from tests.support.terminal import Terminal

# Runs the shell script of the last cue in its task or message, and says that it is done unless that script has spoken.
ON_CUE = """
import json, os, re, subprocess, sys
prompt = sys.stdin.buffer.read().decode()
asked = re.split(r"# Your task, |# The message to answer", prompt)[-1]
cues = json.load(open(sys.argv[1]))
cue = min(filter(asked.__contains__, cues), key=asked.find, default=None)
who = {f"GIT_{role}_{part}": "agent" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
env = os.environ | who | {"PROMPT": prompt[-100_000:]}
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


class SteppedFleet(CuedFleet):
    """A cued fleet whose agents and heartbeat run in the test's own process, one step at a time, with no Ray."""

    @contextmanager
    def operator(self):
        """Yield a caller, in the environment that the operator's shell has."""
        with patch.dict(os.environ, self.env, clear=True), self.caller() as caller:
            yield caller

    def work(self):
        """Let the actors go on until nothing is left to do."""
        with self.operator() as caller:
            self.instance.make_runtime_folder()
            spawned = []
            head = SimpleNamespace(
                begin_run=partial(begin_run, self.instance, caller.log, caller.recorder), relay=lambda *_: None
            )
            runners = {name: spec.run for name, spec in RUNNERS.items()}
            heartbeat = EventConsumer("heartbeat", caller.log, spawn=spawned.append)
            actors = [(heartbeat, TaskSchedulerActor(self.instance, heartbeat, lambda url: None).act)]
            for name in (*caller.settings.agents, SCRIPTS):
                consumer = EventConsumer(f"agent/{name}", caller.log, spawn=spawned.append)
                actors.append((consumer, Agent(name, self.instance, consumer, head, runners).act))
            seen = None
            while seen != (seen := caller.log.head_seq()):
                for consumer, act in actors:
                    consumer.folds.catch_up()
                    consumer.step(act)
                while spawned:
                    spawned.pop(0)()

    def add(self, folder, title, script=None, **fields):
        """Add a task from a folder. The script is what an agent does for it."""
        if script:
            self.on(title, script)
        with self.operator() as caller:
            return add_task(caller, TaskDraft(title=title, **fields), getattr(folder, "folder", folder))

    def on(self, phrase, script):
        self.cue(json.loads((self.folder / "cued/cues").read_text()) | {phrase: script})

    def do(self, folder, title, script, **fields):
        """Add a task, have it worked, and return its id."""
        task = self.add(folder, title, script, **fields)
        self.work()
        return task

    def chat(self, folder, script, agent="ada"):
        """Have an agent run a script in a folder, as a turn of a conversation, and return that run."""
        self.on(phrase := f"Turn {len(records(self))}.", script)
        seq = send(self, agent, phrase, workdir=getattr(folder, "folder", folder))
        self.work()
        return f"r{seq}"

    def task(self, name):
        with self.operator() as caller:
            return show_task(caller, name)

    def change(self, name):
        with self.operator() as caller:
            return latest_change(caller, name)

    def runs_of(self, task):
        return [record.event.run for record in records(self, "run.started") if record.event.task == task]

    @property
    def answers(self):
        """How often an agent has been asked."""
        return len(records(self, "run.text"))
