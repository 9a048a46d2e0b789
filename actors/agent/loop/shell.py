"""The built-in `bash` tool. No command says what it will touch, so each runs in a sandbox or needs approval."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from fleetlog.actors.agent.loop.tool import ToolOutput
from fleetlog.actors.agent.loop.tool_policy import ToolPermissionChecker
from fleetlog.actors.agent.runners.program import run_captured
from fleetlog.events.errors import Refused

# The command comes on stdin, so that it is on no command line. Its own stdin is empty.
_READ_AND_RUN = 'exec 2>&1; command=$(cat); eval "$command" </dev/null'
_IN_THE_BEST_SHELL = ("/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0"', _READ_AND_RUN)


def bash(
    policy: ToolPermissionChecker,
    command: Annotated[str, Meta(max_length=100_000)],
    timeout_seconds: Annotated[int, Meta(ge=1, le=3600)] = 120,
    outside: Annotated[bool, Meta(description="Needs the network, or files outside the work directory.")] = False,
) -> ToolOutput:
    """Run a command in the work directory. Each call is a new shell, and what it leaves running is ended."""
    request = policy.request
    is_unconfined = request.mode == "bypass" or outside or not request.sandbox
    if is_unconfined and request.mode == "plan":
        raise Refused(
            "In plan mode a command runs only in a read-only sandbox, which needs bubblewrap and no `outside`."
        )
    if is_unconfined and request.mode != "bypass":
        if not policy.has_network:
            raise Refused("Your sandbox has no network, and shows no other files. Go on without `outside`.")
        how = "in its sandbox, with the network" if request.is_sandboxed else "with the network and all your files"
        why = "" if outside else " (bubblewrap does not work here)"
        policy.ask(f"Run this in {policy.workdir}, {how}{why}:\n\n{command}")
    if is_unconfined and not request.is_sandboxed:
        request = replace(request, sandbox=None)
    limit = timedelta(seconds=timeout_seconds)
    printed, ended = run_captured(
        request, policy.cancel, _IN_THE_BEST_SHELL, command.encode(), limit, network=is_unconfined
    )
    if ended.succeeded:
        return ToolOutput(printed)
    how = f"Exit code {ended.code}." if ended.how == "exited" else f"It was ended, after {timeout_seconds} s at most."
    limits = "" if is_unconfined else " It ran with no network, and saw only the work directory."
    return ToolOutput(f"{printed}\n{ended.stderr}".strip() + f"\n[{how}{limits}]", is_error=True)
