"""What all runners that start a program share: its limits, and the ways in which it can fail by itself."""

import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.agent.runners.protocol import CancelToken, RunRequest, RunResult
from fleetlog.actors.host.child import ProcessExit, ProcessSpec, StdinWriter, capture_output, run_program
from fleetlog.actors.host.leftover_files import note_leftovers
from fleetlog.actors.host.sandbox.sandbox import LaunchCommand
from fleetlog.actors.host.worktrees.leftovers import delete_folder
from fleetlog.actors.instance.folder import FLEET_MARK
from fleetlog.events.duration import format_duration
from fleetlog.events.errors import Refused
from fleetlog.events.runners import traits_of
from fleetlog.events.runs import Outcome

_DIALOGUE_TICK_S = 0.05  # an agent CLI waits for Fleetlog's answers, which `is_over` gives as it is polled


@contextmanager
def scratch_folder(request: RunRequest) -> Iterator[Path]:
    """Yield a private folder in the run's scratch space, which goes with the block.

    Its path gets into prompts, so each run of a session has the same one, or no provider's cache would hit.
    """
    folder = request.scratch / sha256((request.thread or request.run).encode()).hexdigest()[:11]
    delete_folder(folder)
    note_leftovers(request.leftovers, folder.resolve())
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        with suppress(OSError):
            delete_folder(folder)


def execute(
    request: RunRequest,
    cancel: CancelToken,
    argv: Sequence[str],
    stdin: str | StdinWriter,
    on_output: Callable[[bytes], None],
    env: Mapping[str, str] | None = None,
    is_over: Callable[[], bool] | None = None,
    is_waiting: Callable[[], bool] = lambda: False,
) -> ProcessExit | RunResult:
    """Run a runner's program within the run's limits, and return how it exited.

    A RunResult is returned instead if it did not start, or had to be ended. `env` holds defaults, which the agent's own
    variables override.
    """
    if missing := missing_workdir(request):
        return missing
    try:
        with launch_command(request, argv, env) as launch:
            source = stdin.encode(errors="replace") if isinstance(stdin, str) else stdin
            program = _program(request, launch, source, request.timeout, request.silence)
            program = replace(program, is_waiting=is_waiting, tick_s=_DIALOGUE_TICK_S if is_over else program.tick_s)
            ended = run_program(program, on_output, lambda: cancel.is_set() or bool(is_over and is_over()))
    except OSError as error:
        if error.filename != argv[0]:
            raise
        return RunResult(outcome="missing", error=cannot_start_message(argv[0], error))
    if cancel.reason:
        return RunResult(outcome=cancel.reason[0], error=cancel.reason[1])
    if ended.how == "timeout":
        return RunResult(outcome="timeout", error=timeout_message(request))
    if ended.how == "silence":
        return RunResult(outcome="timeout", error=silence_message(request.silence))
    return ended


def run_captured(
    request: RunRequest,
    cancel: CancelToken,
    argv: Sequence[str],
    stdin: bytes,
    limit: timedelta,
    *,
    network: bool = True,
) -> tuple[str, ProcessExit]:
    """Run a tool's command, and return its output and how it ended. In plan mode it can write nothing."""
    if any("\0" in word for word in argv):
        raise Refused("An argument cannot hold a NUL. Remove it.")
    with launch_command(request, argv, network=network) as launch:
        return capture_output(_program(request, launch, stdin, limit, limit), cancel.is_set)


def run_script(request: RunRequest, cancel: CancelToken, script: str, limit: timedelta) -> tuple[str, ProcessExit]:
    """Run a shell script, and return its output, stderr included, and how it ended.

    The script goes on stdin, so that it is on no command line.
    """
    return run_captured(
        request, cancel, ["/bin/sh", "-c", 'exec 2>&1; eval "$(cat)" </dev/null'], script.encode(), limit
    )


def launch_command(
    request: RunRequest,
    argv: Sequence[str],
    defaults: Mapping[str, str] | None = None,
    *,
    network: bool = True,
    is_interactive: bool = False,
) -> AbstractContextManager[LaunchCommand]:
    """Return a context with the command that starts `argv` in the run's sandbox, if it has one.

    Every program of a run starts through this.
    """
    env = {**(defaults or {}), **request.env, "PWD": str(request.workdir), "FLEETLOG_RUN": request.run}
    if not request.sandbox:
        return nullcontext(LaunchCommand(argv, env))
    writes = request.mode != "plan"
    return request.sandbox.launch(
        argv, request.workdir.resolve(), env, network=network, writes=writes, is_interactive=is_interactive
    )


def _program(
    request: RunRequest, launch: LaunchCommand, stdin: bytes | StdinWriter, timeout: timedelta, silence: timedelta
) -> ProcessSpec:
    marks = {name: launch.env[name] for name in (FLEET_MARK, "FLEETLOG_RUN") if name in launch.env}
    return ProcessSpec(
        argv=launch.argv,
        cwd=request.workdir,
        env=launch.env,
        marks=marks,
        stdin=stdin,
        timeout=timeout,
        silence=silence,
    )


def cannot_start_message(name: str, error: OSError) -> str:
    install = traits_of(name).install_command
    hint = f"Install it with `{install}`." if install else "Check the command and its PATH."
    return f"Cannot start {name}: {error.strerror}. {hint}"


def missing_workdir(request: RunRequest) -> RunResult | None:
    """Return the result of a run whose work directory is missing, or None if it is there."""
    error = f"The work directory {request.workdir} is not there. Create it."
    return None if request.workdir.is_dir() else RunResult(outcome="missing", error=error)


def timeout_message(request: RunRequest) -> str:
    return f"It ran for {format_duration(request.timeout)}. Raise its `timeout` if need be."


def silence_message(silence: timedelta) -> str:
    return f"It was silent for {format_duration(silence)}. Its `silence` sets that."


def max_turns_message(max_turns: int) -> str:
    return f"It reached --max-turns {max_turns} with no answer."


def crash_result(name: str, ended: ProcessExit) -> RunResult:
    """Return the result of a run whose program ended without an answer."""
    if ended.code < 0:
        how = f"was ended by a signal ({signal.strsignal(-ended.code)})"
    elif 128 < ended.code < 160:  # as a sandbox or a shell reports one
        how = f"exited with {ended.code}, which means a signal ({signal.strsignal(ended.code - 128)})"
    else:
        how = f"exited with {ended.code}" if ended.code else "ended with no answer"
    ending = f": {ended.stderr}" if ended.stderr else "."
    return RunResult(outcome="crash", error=f"{name} {how}{ending}")


def outcome_of_status(status: int | None) -> Outcome:
    """Return what an HTTP status from a model's server means for the run."""
    if status in (401, 403):
        return "login"
    if status in (402, 429):
        return "quota"
    return "overload" if status and (status >= 500 or status == 408) else "crash"
