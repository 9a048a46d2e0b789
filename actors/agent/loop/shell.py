"""The built-in `bash` tool. No command says what it will touch, so each runs behind walls or is approved."""

import shutil
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from fleetlog.actors.agent.loop.tool import Output
from fleetlog.actors.agent.loop.warden import Warden
from fleetlog.actors.agent.runners.program import program_of
from fleetlog.actors.host.bubblewrap import bubblewrap, walled
from fleetlog.actors.host.child import Exit, run_program
from fleetlog.actors.host.git import git
from fleetlog.events.errors import Refused

_KEPT_BYTES = 2**20  # of the start, and of the end
# The command comes on stdin, so that it is on no command line, and gets none of its own.
_READ_AND_RUN = 'exec 2>&1; command=$(cat); eval "$command" </dev/null'


def bash(
    warden: Warden,
    command: Annotated[str, Meta(max_length=100_000)],
    timeout_seconds: Annotated[int, Meta(ge=1, le=3600)] = 120,
    outside: Annotated[bool, Meta(description="Needs the network, or files outside the work directory.")] = False,
) -> Output:
    """Run a command in the work directory. Each call is a new shell, and what it leaves running is ended."""
    request, env = warden.request, warden.request.env
    argv = [shutil.which("bash", path=env.get("PATH")) or "/bin/sh", "-c", _READ_AND_RUN]
    is_walled = request.mode != "bypass" and not outside and bool(bubblewrap())
    if is_walled:
        home, writes = env.get("HOME", "/tmp"), request.mode != "plan"
        argv = walled(argv, warden.workdir, warden.reach(), env.get("PATH", ""), home, writes=writes)
    elif request.mode == "plan":
        raise Refused(
            "In plan mode a command runs only behind read-only walls, which needs bubblewrap and no `outside`."
        )
    elif request.mode != "bypass":
        reason = "with the network and all your files" if outside else "unconfined, since bubblewrap does not work here"
        warden.ask(f"Run this in {warden.workdir}, {reason}:\n\n{command}")
    printed, ended = captured(warden, argv, timeout_seconds, stdin=command.encode(), is_walled=is_walled)
    if ended.how == "exited" and not ended.code:
        return Output(printed)
    how = f"Exit code {ended.code}." if ended.how == "exited" else f"It was ended, after {timeout_seconds} s at most."
    walls = " It ran with no network, and saw only the work directory." * is_walled
    return Output(f"{printed}\n{ended.stderr}".strip() + f"\n[{how}{walls}]", is_error=True)


def captured(
    warden: Warden, argv: Sequence[str], timeout_s: int, *, stdin: bytes, is_walled: bool = False
) -> tuple[str, Exit]:
    head, tail = bytearray(), bytearray()

    def heard(chunk: bytes) -> None:
        (head if len(head) < _KEPT_BYTES else tail).extend(chunk)
        del tail[:-_KEPT_BYTES]

    if any("\0" in word for word in argv):
        raise Refused("An argument cannot hold a NUL. Remove it.")
    limit, env = timedelta(seconds=timeout_s), _identity(warden) | {"TMPDIR": "/tmp"} if is_walled else {}
    program = program_of(warden.request, argv, stdin, warden.request.env | env, limit, limit)
    ended = run_program(program, heard, lambda: warden.halt.reason is not None)
    return (head + tail).decode(errors="replace").rstrip(), ended


def _identity(warden: Warden) -> dict[str, str]:
    """Behind the walls there is no ~/.gitconfig, and a commit needs a name."""
    env, found = warden.request.env, dict[str, str]()
    for key, usual in (("name", env.get("FLEETLOG_AGENT", "agent")), ("email", "agent@fleetlog.invalid")):
        try:
            value = git(warden.workdir, "config", f"user.{key}")
        except Refused:
            value = usual
        found |= {
            name: env.get(name, value) for role in ("AUTHOR", "COMMITTER") if (name := f"GIT_{role}_{key.upper()}")
        }
    return found
