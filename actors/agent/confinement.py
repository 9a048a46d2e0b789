"""An agent's settings as a sandbox: its home, its login, and the places that it can still reach with no network."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.logins import shared_login
from fleetlog.actors.agent.network import Granting
from fleetlog.actors.agent.sidecars.keeping import Running
from fleetlog.actors.host.git import git
from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap
from fleetlog.actors.host.sandbox.cell import Cell
from fleetlog.actors.host.sandbox.containers import Engine
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.host.sandbox.reach import Reach
from fleetlog.actors.host.sandbox.relays import Handler
from fleetlog.actors.instance.environment import MOVE_A_HOME
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.identity import RELAYS, gh_folder
from fleetlog.actors.instance.workloads import engine_of
from fleetlog.events.errors import Refused
from fleetlog.events.settings import AgentSettings, Settings

# For each CLI: the variable that moves a folder, where that usually is, and its settings files.
_SETTINGS = {
    "claude": [("CLAUDE_CONFIG_DIR", ".claude", {"settings.json"})],
    "codex": [("CODEX_HOME", ".codex", {"config.toml"})],
    "opencode": [
        ("XDG_CONFIG_HOME", ".config", {"opencode/opencode.json", "opencode/opencode.jsonc"}),
    ],
}
_NAME_A_FILE = ("OPENCODE_CONFIG", "GIT_CONFIG_GLOBAL", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class Confinement:
    instance: Instance
    settings: Settings
    own: AgentSettings
    runner: str
    env: Mapping[str, str]
    folder: Path  # of this run alone
    workdir: Path
    reach: Callable[[], Reach]
    sidecars: Sequence[Running]
    granting: Granting

    @property
    def given(self) -> Path:
        """What the host puts here, the sandbox can read."""
        return self.folder / "given"

    @contextmanager
    def cell(self) -> Iterator[Cell]:
        """For an agent with no sandbox, the walls of the built-in loop's commands."""
        own, engine = self.own, engine_of(self.settings) if self.own.sandbox == "container" else None
        image = own.image or self.settings.containers.image
        if engine:
            _must_have(engine, image)
        elif not bubblewrap():
            raise Refused(
                "Its sandbox is bwrap, which does not work here. Install bubblewrap and allow it user namespaces."
            )
        programs = self._host_programs()
        hidden = (self.instance.root, Path.home().resolve())
        home = self._lasting_home(hidden) if own.login_dir else self.folder / "home"
        (temporary := self.folder / "tmp").mkdir()
        variables = {"HOME": str(home), "TMPDIR": str(temporary), RELAYS: str(self.given), **self._git_identity()}
        files = self._furnish(home)
        login = nullcontext() if own.login_dir else shared_login(self.runner, self.env, home, self.reach)
        mounts = {self.given: Mount(self.given), temporary: Mount(temporary, True), home: Mount(home, True)}
        mounts |= files | self._of_sidecars()
        wrapper = gh_folder(self.instance, self.env.get("FLEETLOG_AGENT", ""))
        mounts |= {wrapper: Mount(wrapper)} if programs and wrapper.is_dir() else {}
        named = (Path(self.env[name]) for name in _NAME_A_FILE if name in self.env)
        mounts |= {file: Mount(file) for file in named if file.is_file() and not self.reach().steers(file)}
        with login, relays.served(programs), self.granting.networks(self.given) as networks:
            yield Cell(
                scratch=self.folder,
                home=home,
                reach=self.reach,
                network=own.network,
                env=dict.fromkeys(MOVE_A_HOME, "") | variables,
                mounts=mounts,
                hidden=hidden,
                networks=networks,
                engine=engine,
                image=image,
                labels={"fleet": self.env.get(FLEET_MARK, "none"), "run": self.env.get("FLEETLOG_RUN", "none")},
                first_on_path=str(wrapper) if wrapper in mounts else None,
            )

    def _lasting_home(self, hidden: Sequence[Path]) -> Path:
        """It is mounted whole, so nothing in it can be hidden."""
        real, reach = (home := Path(self.env["HOME"])).resolve(), self.reach()
        if held := next((each for each in (*hidden, *reach.closed) if each.is_relative_to(real)), None):
            raise Refused(f"Its login_dir holds {held}, which the sandbox is to hide. Give it a folder of its own.")
        if reach.steers(home) and not reach.holds(real):
            raise Refused(f"Its login_dir leads through a link that it can change. Name {real}, if that is meant.")
        return home

    def _furnish(self, home: Path) -> Mounts:
        """Returns the operator's files that belong in it."""
        home.mkdir(parents=True, exist_ok=True)
        mounts: Mounts = {}
        for variable, usual, files in () if self.own.login_dir else _SETTINGS.get(self.runner, ()):
            source = Path(self.env.get(variable) or Path(self.env.get("HOME", "/"), usual))
            for name in (name for name in files if (source / name).is_file()):
                (home / usual / name).parent.mkdir(parents=True, exist_ok=True)
                mounts[home / usual / name] = Mount(source / name)
        if self.runner == "claude" and not self.own.login_dir:
            # A home that ends with the run would have it ask both at every start.
            trusted = {str(folder): {"hasTrustDialogAccepted": True} for folder in (self.workdir, self.given)}
            answers = {"hasCompletedOnboarding": True, "projects": trusted}
            (home / ".claude.json").write_text(json.dumps(answers))
        return mounts

    def _git_identity(self) -> dict[str, str]:
        """Of the operator's git config, only the name that a commit needs."""
        if "GIT_CONFIG_GLOBAL" in self.env or (self.own.login_dir and Path(self.env["HOME"], ".gitconfig").exists()):
            return {}
        user = {"name": self.env.get("FLEETLOG_AGENT", "agent"), "email": "agent@fleetlog.invalid"}
        with suppress(Refused):
            lines = git(self.workdir, "config", "--get-regexp", r"^user\.(name|email)$").splitlines()
            user |= dict(line.removeprefix("user.").partition(" ")[::2] for line in lines)
        entries = "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in user.items() if key.isalpha()
        )
        (file := self.given / "gitconfig").write_text(f"[user]\n{entries}", "utf-8")
        return {"GIT_CONFIG_GLOBAL": str(file)}

    def _of_sidecars(self) -> Mounts:
        mounts: Mounts = {}
        for face in (each.sidecar.definition.interface for each in self.sidecars):
            if face.kind == "volume" and face.volume and face.mountpoint:
                mounts[Path(face.mountpoint)] = Mount(self.instance.volume(face.volume), True)
        if lines := [
            f"{each.start.host} {' '.join(each.sidecar.hosts)}\n" for each in self.sidecars if each.start.host
        ]:
            (hosts := self.given / "hosts").write_text("".join(lines) + Path("/etc/hosts").read_text())
            mounts[Path("/etc/hosts")] = Mount(hosts)
        return mounts

    def _host_programs(self) -> dict[Path, Handler]:
        """A GitHub App's key stays outside, and the sandbox asks for its tokens."""
        if not self.own.github.app or self.own.sandbox == "none" or "GIT_CONFIG_COUNT" not in self.env:
            return {}
        agent, fleetlog = self.env["FLEETLOG_AGENT"], self.instance.command
        commands = {"token": ("token", agent), **{action: ("credential", agent, action) for action in ("get", "erase")}}
        return {
            self.given / name: relays.to_program([*fleetlog, "agent", *words], os.environ)
            for name, words in commands.items()
        }


def _must_have(engine: Engine, image: str) -> None:
    try:
        engine.start_of(image, pulls=False)
    except Refused as refusal:
        raise Refused(f"Its sandbox cannot start. {refusal} `fleetlog image build` makes the usual image.") from None
