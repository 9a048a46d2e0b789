"""All that stands around a runner, for a run, a fork and a shell alike: secrets, assets, sidecars and the sandbox."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from fleetlog.actors.agent.environment.home import SandboxHome
from fleetlog.actors.agent.environment.network import NetworkPolicy, address_of
from fleetlog.actors.agent.environment.sandbox_builder import SandboxBuilder
from fleetlog.actors.agent.runners.assets import RunAssets, unenforced
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.agent.sidecars.launching import LaunchContext
from fleetlog.actors.agent.sidecars.pool import RunningSidecar, SidecarPool
from fleetlog.actors.host.git import repository_around
from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap
from fleetlog.actors.host.sandbox.path_policy import SYSTEM, PathPolicy, located
from fleetlog.actors.instance.assets.catalogue import catalogue
from fleetlog.actors.instance.assets.layers import AssetLayer, with_workspace
from fleetlog.actors.instance.assets.runner_settings import runner_settings
from fleetlog.actors.instance.assets.sidecars import survey
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.mcp_servers import TOKEN_HEADER, McpServerConfig
from fleetlog.actors.instance.secret_providers import resolved
from fleetlog.actors.instance.workloads import engine_of, reach_in
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import Log
from fleetlog.events.runs import RunEnvironmentReady, RunNoted, RunStep
from fleetlog.events.settings import OWN_SERVER, AgentSettings, Settings
from fleetlog.events.text import Text


@dataclass(frozen=True)
class RunEnvironment:
    instance: Instance
    settings: Settings
    own: AgentSettings
    runner: RunnerSpec
    layers: Sequence[AssetLayer]  # the operator's
    log: Log
    by: str
    cause: int | None = None

    @contextmanager
    def around(
        self, request: RunRequest, report: Callable[[RunStep], None], cancel: CancelToken
    ) -> Iterator[RunRequest]:
        """Raises Refused for whatever was asked for and cannot be had. Nothing falls back."""
        if not request.workdir.is_dir():
            yield request  # the runner says so
            return

        def tell(note: str) -> None:
            report(RunNoted(run=request.run, text=Text.of(note)))

        _prepare_accounts(self.own, request.env)
        own, layers = self.own, with_workspace(self.layers, request.workdir) if self.layers else []
        sidecars, problems = survey(layers, own.sidecars)
        if problems:
            raise Refused(" ".join(problems))
        assets = RunAssets(found := catalogue(layers), runner_settings(layers, self.runner.settings.layer_file))
        for note in (*found.problems, *unenforced(found, self.runner.name, self.runner.can_deny_tool)):
            tell(note)
        request = replace(
            self._with_secrets(request), assets=assets, path_policy=partial(self._path_policy, request, assets)
        )
        with ExitStack() as stack:
            contains_commands = self.runner.sandboxes_commands and request.mode != "bypass"
            has_sandbox = own.sandbox != "none" or (contains_commands and bubblewrap())
            if has_sandbox or sidecars or found.skills:
                folder = Path(stack.enter_context(TemporaryDirectory(dir=request.scratch, ignore_cleanup_errors=True)))
                (given := folder / "given").mkdir()
                if self.runner.needs_plain_skills:
                    assets = assets.with_plain_skills(given / "plain")
                skills = dict.fromkeys(
                    ("FLEETLOG_SKILLS", "SWARMFORGE_SKILLS_DIR"), str(assets.linked_skills(given / "skills"))
                )
                request, running = (
                    replace(request, assets=assets, scratch=given, env=request.env | skills),
                    list[RunningSidecar](),
                )
            if not own.network:
                request = replace(request, servers=tuple(each for each in request.servers if _is_reachable(each, own)))
            if sidecars:
                pool = SidecarPool(self.instance, self.log, engine_of(self.settings), self.by, self.cause)
                site = LaunchContext(
                    self.instance, request.workdir, folder, self.resolve, lambda: cancel.reason is not None, tell
                )
                running = stack.enter_context(pool.running(sidecars, site, request.run))
                request = self._with_sidecars(request, running)
            if has_sandbox:
                granting = NetworkPolicy(
                    self.settings,
                    own,
                    self.runner,
                    request.env,
                    request.servers,
                    assets.settings,
                    request.path_policy(),
                    running,
                )
                home = SandboxHome.of(self.instance, own, self.runner, request, folder)
                facts = (self.runner, request.env, folder, home, request.path_policy, running, granting)
                sandbox = stack.enter_context(SandboxBuilder(self.instance, self.settings, own, *facts).sandbox())
                request = replace(request, sandbox=sandbox, is_sandboxed=own.sandbox != "none")
                for note in home.notes():
                    tell(note)
            origins = {
                f"{kind} {name}": each.layer
                for kind, table in (("skill", found.skills), ("subagent", found.subagents))
                for name, each in table.items()
            }
            origins |= {f"sidecar {each.name}": each.layer.name for each in sidecars}
            if origins or own.sandbox != "none":
                report(RunEnvironmentReady(run=request.run, sandbox=own.sandbox, network=own.network, origins=origins))
            yield request
            for note in request.sandbox.notes if request.sandbox else ():
                tell(note)

    def resolve(self, text: str) -> str:
        return resolved(text, self.layers, os.environ)

    def _with_secrets(self, request: RunRequest) -> RunRequest:
        """Here and not in the log actor, which a password manager must never keep waiting."""
        env, endpoint = {name: self.resolve(value) for name, value in request.env.items()}, request.endpoint
        return replace(
            request, env=env, endpoint=endpoint and replace(endpoint, key=endpoint.key and self.resolve(endpoint.key))
        )

    def _path_policy(self, request: RunRequest, assets: RunAssets) -> PathPolicy:
        near, root = reach_in(self.instance, _checkout_of(request.workdir, self.instance)), self.instance.root
        allowed = request.owner.folders() if request.owner else [located(root, each) for each in self.own.allow_dirs]
        skills = [skill.file.parent for skill in assets.catalogue.skills.values()]
        # The operator's layers hold sidecars that run unasked.
        trusted = [layer.folders[""].resolve() for layer in self.layers if "" in layer.folders]
        path_policy = PathPolicy((*near.open, *allowed), (*near.closed, *trusted))
        # What the agent's own command and its MCP servers are made of.
        words = [word for command in (request.command, *(each.command for each in request.servers)) for word in command]
        named = [Path(word) for word in words if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
        if self.own.sandbox == "container":  # an image has its own programs
            named = [each for each in named if not any(map(each.is_relative_to, SYSTEM))]
        return replace(path_policy, readable=(*(located(root, each) for each in self.own.read_dirs), *skills, *named))

    def _with_sidecars(self, request: RunRequest, running: Sequence[RunningSidecar]) -> RunRequest:
        env, servers, has_names = dict(request.env), list(request.servers), self.own.sandbox != "none"
        for each in running:
            face, start = each.sidecar.definition.interface, each.start
            prefix = f"SWARMFORGE_TONG_{re.sub('[^A-Z0-9]', '_', each.sidecar.name.upper())}"
            if face.kind == "port":
                env |= {
                    f"{prefix}_HOST": each.sidecar.hosts[0] if has_names else str(start.host),
                    f"{prefix}_PORT": str(start.port),
                }
            elif face.kind == "volume":
                env[f"{prefix}_PATH"] = str(face.mountpoint if has_names else self.instance.volume(str(face.volume)))
            elif face.kind == "mcp":
                env[f"{prefix}_URL"] = url = f"http://{start.host}:{start.port}{face.path}"
                env |= {f"{prefix}_TOKEN": each.token} if each.token else {}
                if request.mode != "plan" or self.runner.filters_mcp_tools:
                    servers = [server for server in servers if server.name != face.name]
                    servers.append(
                        McpServerConfig(str(face.name), url, {TOKEN_HEADER: f"{prefix}_TOKEN"} if each.token else {})
                    )
        direct = [name for each in running if each.start.host for name in (each.start.host, *each.sidecar.hosts)]
        for name in ("no_proxy", "NO_PROXY") if any(key.lower().endswith("_proxy") for key in env) else ():
            env[name] = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), *direct)))
        return replace(request, env=env, servers=tuple(servers))


def _checkout_of(workdir: Path, instance: Instance) -> Path:
    """The top of the work directory's repository, without which git does not work there.

    A repository that holds the home, or the instance with this folder in it, is not the agent's project.
    """
    if not (top := repository_around(workdir := workdir.resolve())):
        return workdir
    holds_instance = workdir.is_relative_to(instance.root) and instance.root.is_relative_to(top)
    return workdir if holds_instance or Path.home().resolve().is_relative_to(top) else top


def _prepare_accounts(own: AgentSettings, env: Mapping[str, str]) -> None:
    # Git takes a missing config for an empty one.
    if own.git_config and not Path(file := env["GIT_CONFIG_GLOBAL"]).exists():
        raise Refused(f"Its git_config is {file}, which is not there. Create it, or correct the setting.")
    try:
        if own.login_dir:
            Path(env["HOME"]).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(f"Its login_dir {env['HOME']} cannot be made: {error.strerror}. Name a folder.") from None


def _is_reachable(server: McpServerConfig, own: AgentSettings) -> bool:
    """With no network. The built-in loop calls servers from outside the sandbox, so it has to be held to this."""
    return not server.url or server.name == OWN_SERVER or address_of(server.url) in map(address_of, own.allow_hosts)
