"""An agent's settings as a sandbox: its home, its login, its network and its sidecars."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.environment.home import SandboxHome
from fleetlog.actors.agent.environment.network import NetworkPolicy
from fleetlog.actors.agent.logins.sharing import shared_login
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.agent.sidecars.pool import RunningSidecar
from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.availability import sandbox_problem
from fleetlog.actors.host.sandbox.containers import ContainerEngine
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.host.sandbox.relays import Handler
from fleetlog.actors.host.sandbox.sandbox import Sandbox
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.identity import RELAYS, gh_folder
from fleetlog.actors.instance.workloads import engine_of
from fleetlog.events.errors import Refused
from fleetlog.events.settings import AgentSettings, Settings


@dataclass(frozen=True)
class SandboxBuilder:
    instance: Instance
    settings: Settings
    own: AgentSettings
    runner: RunnerSpec
    env: Mapping[str, str]
    folder: Path  # of this run alone
    home: SandboxHome
    path_policy: Callable[[], PathPolicy]
    sidecars: Sequence[RunningSidecar]
    granting: NetworkPolicy

    @property
    def given(self) -> Path:
        """What the host puts here, the sandbox can read."""
        return self.folder / "given"

    @contextmanager
    def sandbox(self) -> Iterator[Sandbox]:
        """For an agent with no sandbox, the walls of the built-in loop's commands."""
        own, engine = self.own, engine_of(self.settings) if self.own.sandbox == "container" else None
        image = own.image or self.settings.containers.image
        if engine:
            _must_have(engine, image)
        elif problem := sandbox_problem(self.env.get("FLEETLOG_AGENT", "NAME")):
            raise Refused(problem)
        programs, home = self._host_programs(), self.home
        (temporary := self.folder / "tmp").mkdir()
        mounts = home.mounts() | {self.given: Mount(self.given), temporary: Mount(temporary, True)}
        mounts |= self._of_sidecars()
        login = shared_login(None if home.has_own_login else self.runner.login, self.env, home.folder, self.path_policy)
        wrapper = gh_folder(self.instance, self.env.get("FLEETLOG_AGENT", ""))
        mounts |= {wrapper: Mount(wrapper)} if programs and wrapper.is_dir() else {}
        with login, relays.served(programs), self.granting.networks(self.given) as networks:
            yield Sandbox(
                scratch=self.folder,
                home=home.folder,
                path_policy=self.path_policy,
                network=own.network,
                env=home.variables() | {"TMPDIR": str(temporary), RELAYS: str(self.given)},
                mounts=mounts,
                hidden=home.hidden,
                networks=networks,
                engine=engine,
                image=image,
                labels={"fleet": self.env.get(FLEET_MARK, "none"), "run": self.env.get("FLEETLOG_RUN", "none")},
                first_on_path=str(wrapper) if wrapper in mounts else None,
            )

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


def _must_have(engine: ContainerEngine, image: str) -> None:
    try:
        engine.start_of(image, pulls=False)
    except Refused as refusal:
        raise Refused(f"Its sandbox cannot start. {refusal} `fleetlog image build` makes the usual image.") from None
