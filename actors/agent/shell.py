"""An agent's own CLI on the operator's terminal, with the agent's sandbox, assets and sidecars."""

import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from fleetlog.actors.agent.environment.run_environment import RunEnvironmentBuilder
from fleetlog.actors.agent.run_plan import WORDING
from fleetlog.actors.agent.runners import command
from fleetlog.actors.agent.runners.program import cannot_start_message, launch_command
from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.transcripts.recording import ShellRecording
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import read_strings
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.fleet.models import chain_for, enforced_mode
from fleetlog.events.rules.runs.prompt import system_prompt
from fleetlog.events.runs import ReplyNoticeAdded

_RECORD_EVERY_S = 3


def open_shell(
    caller: Caller,
    agent: str,
    workdir: Path,
    extra: Sequence[str],
    note: Callable[[str], None],
    *,
    records: bool = False,
) -> int:
    """Open the agent's CLI, and return its exit code. One with no CLI gets a plain shell, or `extra` as the command."""
    caller.must_be_operator("open a shell")
    settings, recorder = caller.settings, caller.recorder
    agent_settings = settings.agents[agent]
    backend = chain_for(settings, agent_settings)[0]
    recorder.record_layers(agent)
    servers, servers_env = recorder.mcp_servers(agent)
    marks = {"FLEETLOG_AGENT": agent, "FLEETLOG_ROOT": str(caller.instance.root)}
    runner = RUNNERS[backend.runner] if RUNNERS[backend.runner].command_line else command.SPEC
    # Without the identity, which says that nobody watches the agent work.
    _identity, _gap, *prompt_files = system_prompt(WORDING, agent, fold(caller.log, PromptFilesState()))
    # Not in the fleet's own folder, which `down` clears.
    with TemporaryDirectory(prefix="fleetlog-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        request = RunRequest(
            run=f"shell-{uuid4().hex[:8]}",
            system="".join(read_strings(caller.log, prompt_files)),
            user="",
            workdir=workdir,
            env=servers_env | recorder.environment(agent) | recorder.terminal_variables() | marks,
            scratch=Path(scratch),
            timeout=agent_settings.timeout,
            silence=agent_settings.silence,
            model=backend.model,
            servers=tuple(servers),
            mode=enforced_mode(runner.name, agent_settings.permissions),
            is_interactive=True,
        )
        environment = RunEnvironmentBuilder(
            caller.instance, settings, agent_settings, runner, recorder.layers(), caller.log, caller.by
        )

        def report(step: object) -> None:
            if isinstance(step, ReplyNoticeAdded):
                note(step.text.content)

        with environment.prepare(request, report, CancelToken()) as ready:
            if runner.command_line:
                argv, env = runner.command_line(ready, ready.scratch)
            else:
                argv = [] if extra else ["/bin/sh", "-c", 'exec "$(command -v bash || echo sh)"']
                env = {}
            if not records:
                return _run_in_foreground(ready, [*argv, *extra], env, lambda: None)
            inside = {"HOME": str(ready.sandbox.home.resolve())} if ready.is_sandboxed and ready.sandbox else ready.env
            recording = ShellRecording(caller, inside, workdir, follows_links=not ready.is_sandboxed)
            code = _run_in_foreground(ready, [*argv, *extra], env, recording.catch_up)
            for problem in recording.finish():
                with suppress(OSError):  # its terminal may be gone
                    note(problem)
            return code


def _run_in_foreground(
    request: RunRequest, argv: list[str], defaults: dict[str, str], meanwhile: Callable[[], None]
) -> int:
    """Run a program on the operator's terminal, and return its exit code as a shell would."""
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    try:
        with launch_command(request, argv, defaults, is_interactive=has_terminal) as launch:
            # A new session detaches it from a terminal that it could otherwise type into.
            is_detached = request.is_sandboxed and not has_terminal
            # Whatever ends this process must first end the CLI, and then let the sidecars be stopped.
            signals: list[int] = []  # that came while it was being started
            for number in (signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda number, _: signals.append(number))
            with subprocess.Popen(
                launch.argv, cwd=request.workdir, env=launch.env, start_new_session=is_detached
            ) as child:
                signal.signal(signal.SIGINT, (lambda *_: child.terminate()) if is_detached else signal.SIG_IGN)
                for number in (signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, lambda *_: child.terminate())
                if signals:
                    child.terminate()
                while child.returncode is None:
                    try:
                        child.wait(_RECORD_EVERY_S)
                    except subprocess.TimeoutExpired:
                        meanwhile()
                return child.returncode if child.returncode >= 0 else 128 - child.returncode
    except FileNotFoundError as error:
        raise Refused(cannot_start_message(argv[0], error)) from None
