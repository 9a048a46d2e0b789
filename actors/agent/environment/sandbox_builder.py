"""Builds a sandbox from an agent's settings: its home, its login, its network and its sidecars."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from fleetlog.actors.agent.environment.home import SandboxHome
from fleetlog.actors.agent.environment.network import NetworkPolicy
from fleetlog.actors.agent.logins.sharing import shared_login
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.agent.sidecars.pool import RunningSidecar
from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.availability import sandbox_problem
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.host.sandbox.relays import Handler
from fleetlog.actors.host.sandbox.sandbox import Sandbox
from fleetlog.actors.instance.container_options import engine_of
from fleetlog.actors.instance.folder import FLEET_MARK, Instance
from fleetlog.actors.instance.identity import RELAYS, gh_folder
from fleetlog.events.errors import Refused
from fleetlog.events.settings import AgentSettings, Settings


@dataclass(frozen=True)
class SandboxBuilder:
    """The parts of one run's sandbox, which `sandbox` puts together."""

    instance: Instance
    settings: Settings
    agent_settings: AgentSettings
    runner: RunnerSpec
    env: Mapping[str, str]
    folder: Path  # of this run alone
    home: SandboxHome
    path_policy: Callable[[], PathPolicy]
    sidecars: Sequence[RunningSidecar]
    network_policy: NetworkPolicy

    @property
    def given(self) -> Path:
        """The folder in which the host puts files for the sandbox to read."""
        return self.folder / "given"

    @contextmanager
    def sandbox(self) -> Iterator[Sandbox]:
        """Yield the run's sandbox. For an agent with none, it is used only for the built-in loop's commands."""
        agent_settings = self.agent_settings
        must_be_available(self.settings, agent_settings, self.env.get("FLEETLOG_AGENT", "NAME"))
        programs = self._host_programs()
        home = self.home
        (temporary := self.folder / "tmp").mkdir()
        with ExitStack() as stack:
            networks = stack.enter_context(self.network_policy.networks(self.given))
            # The built-in loop may never start a program, and then needs no network.
            with nullcontext() if self.runner.traits.calls_model else networks[agent_settings.network].setting_up():
                mounts = home.mounts() | {self.given: Mount(self.given), temporary: Mount(temporary, True)}
            mounts |= self._sidecar_mounts()
            wrapper = gh_folder(self.instance, self.env.get("FLEETLOG_AGENT", ""))
            if programs and wrapper.is_dir():
                mounts[wrapper] = Mount(wrapper)
            login = None if home.has_own_login else self.runner.login
            stack.enter_context(shared_login(login, self.env, home.folder, self.path_policy))
            stack.enter_context(relays.serve_unix_sockets(programs))
            yield Sandbox(
                scratch=self.folder,
                home=home.folder,
                path_policy=self.path_policy,
                network=agent_settings.network,
                env=home.variables() | {"TMPDIR": str(temporary), RELAYS: str(self.given)},
                mounts=mounts,
                hidden=home.hidden,
                networks=networks,
                engine=engine_of(self.settings) if agent_settings.sandbox == "container" else None,
                image=_image_of(self.settings, agent_settings),
                labels={"fleet": self.env.get(FLEET_MARK, "none"), "run": self.env.get("FLEETLOG_RUN", "none")},
                first_on_path=str(wrapper) if wrapper in mounts else None,
            )

    def _sidecar_mounts(self) -> Mounts:
        mounts: Mounts = {}
        for interface in (each.sidecar.definition.interface for each in self.sidecars):
            if interface.kind == "volume" and interface.volume and interface.mountpoint:
                mounts[Path(interface.mountpoint)] = Mount(self.instance.volume(interface.volume), True)
        lines = [f"{each.start.host} {' '.join(each.sidecar.hosts)}\n" for each in self.sidecars if each.start.host]
        if lines:
            (hosts := self.given / "hosts").write_text("".join(lines) + Path("/etc/hosts").read_text())
            mounts[Path("/etc/hosts")] = Mount(hosts)
        return mounts

    def _host_programs(self) -> dict[Path, Handler]:
        """Return the relays through which the sandbox asks for a GitHub App's tokens. The App's key stays outside."""
        agent_settings = self.agent_settings
        if not agent_settings.github.app or agent_settings.sandbox == "none" or "GIT_CONFIG_COUNT" not in self.env:
            return {}
        agent = self.env["FLEETLOG_AGENT"]
        fleetlog = self.instance.command
        commands = {"token": ("token", agent), **{action: ("credential", agent, action) for action in ("get", "erase")}}
        return {
            self.given / name: relays.to_program([*fleetlog, "agent", *words], os.environ)
            for name, words in commands.items()
        }


def must_be_available(settings: Settings, agent_settings: AgentSettings, agent: str) -> None:
    """Refuse if this machine lacks what an agent's sandbox needs: its image, or else a bubblewrap that works."""
    if agent_settings.sandbox == "container":
        try:
            engine_of(settings).image_command(_image_of(settings, agent_settings), pulls=False)
        except Refused as refusal:
            message = f"Its sandbox cannot start. {refusal} `fleetlog image build` makes the usual image."
            raise Refused(message) from None
    elif problem := sandbox_problem(agent):
        raise Refused(problem)


def _image_of(settings: Settings, agent_settings: AgentSettings) -> str:
    return agent_settings.image or settings.containers.image
