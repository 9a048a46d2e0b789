"""The fleet of three, the services around it, and ways to look at both."""

import json
import os
import zoneinfo
from dataclasses import dataclass, field
from threading import Event

from fleetlog.actors.host.processes import find_marked, is_alive
from fleetlog.actors.instance.folder import FLEET_MARK
from tests.day.wall_clock import WallClock
from tests.support.live import records, wait_for
from tests.support.servers.bot_api import TOKEN, BotApi
from tests.support.servers.github_server import APP_ID, SLUG, GitHubServer
from tests.support.servers.linear_server import LinearServer
from tests.support.servers.model_server import ModelServer, Step
from tests.support.terminal import Terminal, eventually

ADA, BO, CY, NEWS = 11, 12, 13, 30
# Half of Codex's week has passed. At this use the gate lets work of high priority through, and none of low.
CODEX_WEEK_PCT = 46


@dataclass
class Day:
    """The fleet, the clock and the stand-in services of the operator's day."""

    fleet: Terminal
    clock: WallClock
    telegram: BotApi
    linear: LinearServer
    github: GitHubServer
    claude: ModelServer
    codex: ModelServer
    ollama: ModelServer
    issues: dict = field(default_factory=dict)
    go_on: dict = field(default_factory=dict)  # by issue, what lets the model finish the answer that it has begun

    def populate(self):
        fleet = self.fleet
        self.sit_at(fleet)
        self.codex.cues = self.ollama.cues = self.claude.cues
        self.codex.quota.seven_day = CODEX_WEEK_PCT
        self.claude.create_agent(fleet, "ada", "claude")
        self.codex.create_agent(fleet, "bo", "codex")
        self.ollama.provide(fleet)
        fleet("agent", "create", "cy", "--runner", "api", "--model", "ollama:qwen3:8b")
        for name, value in self.codex.environment("codex", fleet.folder / "ada-home").items():
            fleet.set(f"agents.ada.env.{name}", json.dumps(value))
        fleet.set("agents.ada.env.CODEX_HOME", json.dumps(str(fleet.folder / "bo-home/.codex")))  # so, one account
        fleet.set("agents.bo.env.CODEX_HOME", json.dumps(str(fleet.folder / "bo-home/.codex")))
        for name, thread in (("ada", ADA), ("bo", BO), ("cy", CY)):
            fleet.set(f"agents.{name}.thread_id", thread)
        for key, value in {"agents.ada.fallback": '["codex"]', "agents.ada.jobs": 2, "http.port": 0}.items():
            fleet.set(key, value)
        self.linear.connect(fleet, "ada", "bo")
        self.github.connect(fleet, "merge = true")
        with fleet.instance.env_file.open("a") as env:
            env.write(f"BO_GITHUB_APP_ID={APP_ID}\nBO_GITHUB_APP_KEY_FILE={fleet.folder / 'ada.pem'}\n")
        fleet("agent", "identity", "bo", "--github-app", SLUG)
        self.telegram.tokens = {TOKEN}
        self.telegram.connect(fleet, f'announce = {NEWS}\ndigest = "08:00"\n')

    def sit_at(self, terminal):
        self.fleet, terminal.sandboxes = terminal, True
        terminal.env["PYTHONTZPATH"] = os.pathsep.join(zoneinfo.TZPATH)

    def strike(self, time, **more):
        self.fleet.set("timezone", name := self.clock.zone(time, **more))
        self.zone = zoneinfo.ZoneInfo(name)

    def on(self, cue, *steps):
        """What any of the models does where these are the last words that it knows."""
        return self.claude.on(cue, *steps)

    def pausing(self, issue, text, **call):
        return Step(text, held=self.go_on.setdefault(issue, Event()), **call)

    @property
    def model_calls(self):
        return sum(len(server.requests) for server in (self.claude, self.codex, self.ollama))

    def events(self, kind, **fields):
        found = (record.event for record in records(self.fleet, kind))
        return [event for event in found if all(getattr(event, key) == value for key, value in fields.items())]

    def processes(self, run):
        found = find_marked({FLEET_MARK: self.fleet.instance.id, "FLEETLOG_RUN": run})
        return [process for process in found if is_alive(process)]

    def is_sleeping(self, run):
        return any(process.cmdline() == ["sleep", "600"] for process in self.processes(run))

    def posts(self, words):
        return [sent for sent in self.telegram.sent if words in sent["text"]]

    def comments(self, issue):
        return [comment["body"] for comment in self.issues[issue]["comments"]]

    def worktree(self, issue):
        return self.fleet.root / "work/_issues" / issue

    def reach_done(self, issue):
        wait_for(self.fleet, "linear.dropped", task=issue)
        assert self.issues[issue]["state"]["name"] == "Done"

    def settle(self):
        """Let each part of the fleet act on all that has happened, so that what is then missing will not come."""
        polls = self.linear.operations.count("Poll")
        self.fleet("heartbeat")
        eventually(lambda: self.linear.operations.count("Poll") >= polls + 4)
        self.telegram.ask("/todo", NEWS)  # posts to one chat go out in order


def last_request(server):
    return json.dumps(server.requests[-1], ensure_ascii=False)
