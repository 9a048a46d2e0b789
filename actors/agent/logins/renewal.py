"""How an agent CLI is made to renew its own login on the host, with no model call and no hook."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Thread
from typing import Any

from msgspec import Struct, field

from fleetlog.actors.host import login_keepalive
from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.host.processes import RENEWAL_MARK
from fleetlog.actors.host.sandbox.credentials import POLL_S, Login
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.instance.environment import inherited_variables
from fleetlog.events.errors import Refused


class CliLoginToken(Struct, frozen=True):
    """An access token that has a refresh token behind it."""

    access: str
    expires_at: float | None


class LoginRenewalRecipe(Struct, frozen=True, kw_only=True):
    """One CLI's login format, and a request that makes it renew a token that is about to expire or is refused."""

    argv: tuple[str, ...]
    requests: tuple[Mapping[str, Any], ...]
    cli_lock: str | None  # beside the login file, while the CLI renews
    linger_s: float = 0  # how long it is kept alive after its answer, for a renewal that it began by itself
    network_variables: str  # a pattern for the CLI's own variables that it needs to reach its server
    variables: dict[str, str] = field(default_factory=dict)  # set for the renewal
    token: Callable[[Login], CliLoginToken | None]
    without_refresh_token: Callable[[Login], Login]  # the login with no refresh token


def renew(
    recipe: LoginRenewalRecipe,
    file: Path,
    env: Mapping[str, str],
    path_policy: PathPolicy,
    is_settled: Callable[[], bool],
) -> None:
    """Have the CLI renew the login in `file`, and wait until it has tried or `is_settled`."""
    if script := _start(recipe, file, env, path_policy, is_settled, subprocess.DEVNULL):
        (reaper := Thread(target=script.wait, daemon=True)).start()
        while reaper.is_alive() and not is_settled():
            reaper.join(POLL_S)


def ask_on_host(recipe: LoginRenewalRecipe, file: Path, env: Mapping[str, str], path_policy: PathPolicy) -> Any:
    """Return the CLI's answer to a recipe's last request, or None. The CLI may renew its login for that."""
    if not (script := _start(recipe, file, env, path_policy, lambda: False, subprocess.PIPE)):
        return None
    assert script.stdout
    with script.stdout:
        answer = script.stdout.readline()
    Thread(target=script.wait, daemon=True).start()
    return json.loads(answer) if answer else None


def _start(
    recipe: LoginRenewalRecipe,
    file: Path,
    env: Mapping[str, str],
    path_policy: PathPolicy,
    is_settled: Callable[[], bool],
    stdout: int,
) -> "subprocess.Popen[bytes] | None":
    """Start the script that runs the CLI, unless `is_settled` first.

    All of Fleetlog's processes share one lock, which the script holds to its end even if this process is killed.
    """
    env = _host_environment(recipe, env, path_policy)
    program = shutil.which(recipe.argv[0], path=env["PATH"])
    if not program or path_policy.can_write(Path(program).resolve()):
        raise Refused(f"{recipe.argv[0]} is not installed outside the agent's folders. Install it on this machine.")
    lines = "".join(f"{json.dumps(request)}\n" for request in recipe.requests)
    cli_lock = str(file.with_name(recipe.cli_lock)) if recipe.cli_lock else ""
    with login_lock_file(file).open("ab") as lock:
        deadline = time.monotonic() + login_keepalive.TIMEOUT_S
        while not try_lock(lock):
            if is_settled() or time.monotonic() > deadline:
                return None
            time.sleep(POLL_S)
        if is_settled():
            return None
        arguments = (lines, cli_lock, str(recipe.linger_s), program, *recipe.argv[1:])
        return subprocess.Popen(
            [sys.executable, "-I", "-S", login_keepalive.__file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=env,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )


def login_lock_file(login_file: Path) -> Path:
    """Return the lock file that Fleetlog's processes, of every instance, hold while they renew a login."""
    return login_file.with_name(".fleetlog-login.lock")


def _host_environment(recipe: LoginRenewalRecipe, env: Mapping[str, str], path_policy: PathPolicy) -> dict[str, str]:
    """Build the renewal's environment. It has no sandbox, so its PATH has no folder that the agent can write."""
    is_for_network = re.compile(f"(?i:ALL_PROXY)|{recipe.network_variables}")
    allowed = inherited_variables(env) | {name: value for name, value in env.items() if is_for_network.fullmatch(name)}
    folders = map(Path, allowed["PATH"].split(os.pathsep))
    safe = [str(each) for each in folders if each.is_absolute() and not path_policy.can_redirect(each / "program")]
    return allowed | recipe.variables | {"PATH": os.pathsep.join(safe), RENEWAL_MARK: "1"}
