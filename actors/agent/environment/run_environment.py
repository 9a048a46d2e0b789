"""Sets up what a runner needs, for a run, a fork and a shell alike: secrets, assets, sidecars and the sandbox."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.environment.home import SandboxHome
from fleetlog.actors.agent.environment.network import NetworkPolicy, address_of
from fleetlog.actors.agent.environment.sandbox_builder import SandboxBuilder
from fleetlog.actors.agent.runners.assets import RunAssets, with_enforced_limits
from fleetlog.actors.agent.runners.program import scratch_folder
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.spec import RunnerSpec
from fleetlog.actors.agent.sidecars.launching import SidecarLaunchContext
from fleetlog.actors.agent.sidecars.pool import RunningSidecar, SidecarPool
from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap
from fleetlog.actors.host.sandbox.path_policy import SYSTEM, PathPolicy, resolve_path
from fleetlog.actors.instance.assets.catalogue import read_catalogue
from fleetlog.actors.instance.assets.hooks import read_hooks
from fleetlog.actors.instance.assets.layers import WORKSPACE, ConfigLayer, with_workspace
from fleetlog.actors.instance.assets.runner_settings import runner_settings
from fleetlog.actors.instance.assets.sidecars import read_sidecars
from fleetlog.actors.instance.container_options import engine_of, path_policy_for
from fleetlog.actors.instance.env_file import read_env_file
from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.mcp_servers import TOKEN_HEADER, McpServerConfig, unenforced_tool_list
from fleetlog.actors.instance.projects import checkout_of
from fleetlog.actors.instance.secret_providers import resolve_secrets
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import EventLog
from fleetlog.events.runs import ReplyNoticeAdded, RunEnvironmentReady, RunStepEvent
from fleetlog.events.settings import OWN_SERVER, AgentSettings, Settings
from fleetlog.events.text import Text, first_few


@dataclass(frozen=True)
class RunEnvironmentBuilder:
    """The builder of one run's secrets, assets, sidecars and sandbox, from its agent's settings."""

    instance: Instance
    settings: Settings
    agent_settings: AgentSettings
    runner: RunnerSpec
    layers: Sequence[ConfigLayer]  # the operator's
    log: EventLog
    by: str
    cause: int | None = None

    @contextmanager
    def prepare(
        self, request: RunRequest, report: Callable[[RunStepEvent], None], cancel: CancelToken
    ) -> Iterator[RunRequest]:
        """Set everything up, yield the completed request, and take it all down after the block.

        Raises Refused for whatever was asked for and cannot be had. Nothing falls back.
        """
        if not request.workdir.is_dir():
            yield request  # the runner reports the missing folder
            return

        def report_note(note: str) -> None:
            report(ReplyNoticeAdded(run=request.run, text=Text.of(note)))

        _prepare_accounts(self.agent_settings, request.env)
        agent_settings = self.agent_settings
        layers = with_workspace(self.layers, request.workdir) if self.layers else []
        sidecars, problems = read_sidecars(layers, agent_settings.sidecars)
        if problems:
            raise Refused(" ".join(problems))
        found, unenforced = with_enforced_limits(
            read_catalogue(layers),
            self.runner.name,
            self.runner.can_deny_tool,
            lambda subagent: self.runner.loads_subagent(subagent, request.env),
        )
        hooks, unused_hooks = read_hooks(layers) if self.runner.traits.calls_model else ([], [])
        assets = RunAssets(found, runner_settings(layers, self.runner.settings.layer_file), tuple(hooks))
        for note in (*found.problems, *unenforced, *unused_hooks, *_unread_env_file(layers, agent_settings)):
            report_note(note)
        request = replace(request, servers=tuple(self._with_enforced_tool_lists(request.servers, report_note)))
        path_policy = partial(self._path_policy, request, assets)
        logins = self.instance.mcp_logins(agent) if (agent := request.env.get("FLEETLOG_AGENT")) else None
        request = replace(self._with_secrets(request), assets=assets, path_policy=path_policy, mcp_logins=logins)
        with ExitStack() as stack:
            contains_commands = self.runner.sandboxes_commands and request.mode != "bypass"
            has_sandbox = agent_settings.sandbox != "none" or (contains_commands and bubblewrap())
            if has_sandbox or sidecars or found.skills:
                folder = stack.enter_context(scratch_folder(request))
                (given := folder / "given").mkdir()
                if self.runner.needs_plain_skills:
                    assets = assets.with_plain_skills(given / "plain")
                skills_folder = assets.linked_skills(given / "skills", with_aliases=True)
                skills = dict.fromkeys(("FLEETLOG_SKILLS", "SWARMFORGE_SKILLS_DIR"), str(skills_folder))
                request = replace(request, assets=assets, scratch=given, env=request.env | skills)
            if not agent_settings.network:
                reachable = tuple(each for each in request.servers if _is_reachable(each, agent_settings))
                request = replace(request, servers=reachable)
            running: list[RunningSidecar] = []
            if sidecars:
                pool = SidecarPool(self.instance, self.log, engine_of(self.settings), self.by, self.cause)
                context = SidecarLaunchContext(
                    self.instance, request.workdir, folder, self.resolve, cancel.is_set, report_note
                )
                running = stack.enter_context(pool.running(sidecars, context, request.run))
                request = self._with_sidecars(request, running)
            if has_sandbox:
                network_policy = NetworkPolicy(
                    self.settings,
                    agent_settings,
                    self.runner,
                    request.env,
                    request.servers,
                    assets.settings,
                    request.path_policy(),
                    running,
                )
                home = SandboxHome.of(self.instance, agent_settings, self.runner, request, folder)
                builder = SandboxBuilder(
                    instance=self.instance,
                    settings=self.settings,
                    agent_settings=agent_settings,
                    runner=self.runner,
                    env=request.env,
                    folder=folder,
                    home=home,
                    path_policy=request.path_policy,
                    sidecars=running,
                    network_policy=network_policy,
                )
                sandbox = stack.enter_context(builder.sandbox())
                request = replace(request, sandbox=sandbox, is_sandboxed=agent_settings.sandbox != "none")
                for note in home.notes():
                    report_note(note)
            origins = {
                f"{kind} {name}": each.layer
                for kind, table in (("skill", found.skills), ("subagent", found.subagents))
                for name, each in table.items()
            }
            origins |= {f"sidecar {each.name}": each.layer.name for each in sidecars}
            if origins or agent_settings.sandbox != "none":
                ready = RunEnvironmentReady(
                    run=request.run, sandbox=agent_settings.sandbox, network=agent_settings.network, origins=origins
                )
                report(ready)
            yield request
            for note in request.sandbox.notes if request.sandbox else ():
                report_note(note)

    def resolve(self, text: str) -> str:
        """Replace each reference to a secret in a text by its value."""
        return resolve_secrets(text, self.layers, os.environ)

    def _with_enforced_tool_lists(
        self, servers: Sequence[McpServerConfig], note: Callable[[str], None]
    ) -> Iterator[McpServerConfig]:
        """Leave out each MCP server that would give this runner a tool which its settings withhold."""
        for server in servers:
            reason = unenforced_tool_list(server.name, server, self.runner.name)
            if reason and not self.runner.limits_mcp_tools:
                note(f"{reason} It is left out.")
            else:
                yield server

    def _with_secrets(self, request: RunRequest) -> RunRequest:
        """Resolve the secrets in a request's variables and in its model's key.

        This is done here and not in the log actor, which a password manager must never keep waiting.
        """
        env = {name: self.resolve(value) for name, value in request.env.items()}
        endpoint = request.endpoint
        if endpoint and endpoint.key:
            endpoint = replace(endpoint, key=self.resolve(endpoint.key))
        return replace(request, env=env, endpoint=endpoint)

    def _path_policy(self, request: RunRequest, assets: RunAssets) -> PathPolicy:
        root = self.instance.root
        base = path_policy_for(self.instance, checkout_of(self.instance, request.workdir))
        if request.approver:
            allowed = request.approver.folders()
        else:
            allowed = [resolve_path(root, each) for each in self.agent_settings.allow_dirs]
        # The operator's layers are closed, since the sidecars in them run without approval.
        trusted = [
            layer.folders[kind].resolve() for layer in self.layers for kind in ("", "tongs") if kind in layer.folders
        ]
        # So are their hooks. A home's `.claude` is hidden by other means, which show the CLI its own files.
        with_hooks = {each.root for each in self.layers if each.name in ("org", "instance")} - {Path.home().resolve()}
        trusted += (each / ".claude" for each in sorted(with_hooks))
        path_policy = PathPolicy((*base.open, *allowed), (*base.closed, *trusted))
        # The files that the agent's command and its MCP servers name.
        words = [word for command in (request.command, *(each.command for each in request.servers)) for word in command]
        named = [Path(word) for word in words if word.startswith("/") and os.path.isfile(word)]  # noqa: PTH113
        named += (file for hook in assets.hooks for file in hook.scripts(request.env.get("HOME", "")))
        if self.agent_settings.sandbox == "container":  # an image has its own programs
            named = [each for each in named if not any(map(each.is_relative_to, SYSTEM))]
        read_dirs = [resolve_path(root, each) for each in self.agent_settings.read_dirs]
        return replace(path_policy, readable=(*read_dirs, *assets.catalogue.folders, *named))

    def _with_sidecars(self, request: RunRequest, running: Sequence[RunningSidecar]) -> RunRequest:
        """Add the variables and the MCP servers through which the run finds its sidecars."""
        env = dict(request.env)
        servers = list(request.servers)
        is_sandboxed = self.agent_settings.sandbox != "none"
        for each in running:
            interface = each.sidecar.definition.interface
            start = each.start
            prefix = f"SWARMFORGE_TONG_{re.sub('[^A-Z0-9]', '_', each.sidecar.name.upper())}"
            if interface.kind == "port":
                env |= {
                    f"{prefix}_HOST": each.sidecar.hosts[0] if is_sandboxed else str(start.host),
                    f"{prefix}_PORT": str(start.port),
                }
            elif interface.kind == "volume":
                path = interface.mountpoint if is_sandboxed else self.instance.volume(str(interface.volume))
                env[f"{prefix}_PATH"] = str(path)
            elif interface.kind == "mcp":
                env[f"{prefix}_URL"] = url = f"http://{start.host}:{start.port}{interface.path}"
                if each.token:
                    env[f"{prefix}_TOKEN"] = each.token
                if request.mode != "plan" or self.runner.filters_mcp_tools:
                    servers = [server for server in servers if server.name != interface.name]
                    headers = {TOKEN_HEADER: f"{prefix}_TOKEN"} if each.token else {}
                    servers.append(McpServerConfig(str(interface.name), url, headers))
        direct = [name for each in running if each.start.host for name in (each.start.host, *each.sidecar.hosts)]
        if any(key.lower().endswith("_proxy") for key in env):
            for name in ("no_proxy", "NO_PROXY"):
                env[name] = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), *direct)))
        return replace(request, env=env, servers=tuple(servers))


def _unread_env_file(layers: Sequence[ConfigLayer], agent_settings: AgentSettings) -> Iterator[str]:
    """Yield a note on the variables in a project's `.swarmforge/env` that the agent lacks.

    That file is never applied, since with it a repository could send the agent's keys to any server.
    """
    for layer in layers:
        if (
            layer.name == WORKSPACE
            and "" in layer.folders
            and (file := layer.folders[""] / "env").is_file()
            and layer.may_read(file)
        ):
            with suppress(Refused):
                if missing := [name for name in read_env_file(file) if name not in agent_settings.env]:
                    yield f"{file} is not read. Give the agent {first_few(missing)} with `agents.NAME.env`."


def _prepare_accounts(agent_settings: AgentSettings, env: Mapping[str, str]) -> None:
    # Git takes a missing config for an empty one.
    if agent_settings.git_config and not Path(file := env["GIT_CONFIG_GLOBAL"]).exists():
        raise Refused(f"Its git_config is {file}, which is not there. Create it, or correct the setting.")
    try:
        if agent_settings.login_dir:
            Path(env["HOME"]).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(f"Its login_dir {env['HOME']} cannot be made: {error.strerror}. Name a folder.") from None


def _is_reachable(server: McpServerConfig, agent_settings: AgentSettings) -> bool:
    """Whether an agent whose network is off may use an MCP server.

    The built-in loop calls servers from outside the sandbox, so it has to be held to this.
    """
    if not server.url or server.name == OWN_SERVER:
        return True
    return address_of(server.url) in map(address_of, agent_settings.allow_hosts)
