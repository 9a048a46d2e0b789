"""How Claude Code and Codex are made to renew their own login on the host, with no model call and no hook."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from base64 import urlsafe_b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from msgspec import Struct

from fleetlog.actors.host import renewal
from fleetlog.actors.host.locks import try_lock
from fleetlog.actors.host.processes import RENEWAL_MARK
from fleetlog.actors.host.sandbox.credentials import POLL_S, Login
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.instance.environment import inherited
from fleetlog.events.errors import Refused

_REACHES_OUT = re.compile(r"(?i:ALL_PROXY)|CODEX_CA_CERTIFICATE|CLAUDE_CODE_CLIENT_(CERT|KEY)\w*")
_QUIET = dict.fromkeys(("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER"), "1")


class AccessToken(Struct, frozen=True):
    """An access token that has a refresh token behind it."""

    access: str
    expires_at: float | None


class LoginRenewer(Struct, frozen=True, kw_only=True):
    """One CLI's login format, and a request that makes it renew a token that is about to expire or is refused."""

    argv: tuple[str, ...]
    requests: tuple[Mapping[str, Any], ...]
    own_lock: str | None  # beside the login file, while the CLI renews
    linger_s: float = 0  # how long it is kept alive after its answer, for a renewal that it began by itself
    overriding: tuple[str, ...]  # variables with which the CLI does not use the login
    token: Callable[[Login], AccessToken | None]
    lendable: Callable[[Login], Login]  # the login with no refresh token


def _claude_token(login: Login) -> AccessToken | None:
    match login:
        case {"claudeAiOauth": {"accessToken": str(access), "refreshToken": str(refresh)} as fields} if refresh:
            expires_ms = fields.get("expiresAt")
            return AccessToken(access, expires_ms / 1000 if isinstance(expires_ms, int | float) else None)
    return None


def _claude_lendable(login: Login) -> Login:
    def stripped(fields: Login) -> Login:
        kept = {name: value for name, value in fields.items() if name not in ("refreshToken", "clientSecret")}
        return {name: stripped(value) if isinstance(value, dict) else value for name, value in kept.items()}

    return stripped({name: login[name] for name in ("claudeAiOauth", "mcpOAuth") if name in login})


def _codex_token(login: Login) -> AccessToken | None:
    match login:
        case {"tokens": {"access_token": str(access), "refresh_token": str(refresh)}} if refresh:
            with suppress(ValueError, LookupError, TypeError):
                return AccessToken(access, float(json.loads(urlsafe_b64decode(f"{access.split('.')[1]}=="))["exp"]))
            return AccessToken(access, None)
    return None


def _codex_lendable(login: Login) -> Login:
    """Codex needs the field. With it empty, a refused request is tried again with what the file then holds."""
    tokens = login.get("tokens")
    return login | {"tokens": tokens | {"refresh_token": ""}} if isinstance(tokens, dict) else login


RENEWERS = {
    "claude": LoginRenewer(
        argv=(
            *("claude", "-p", "--safe-mode", "--no-session-persistence"),
            *("--input-format=stream-json", "--output-format=stream-json", "--verbose"),
        ),
        requests=({"type": "control_request", "request_id": renewal.REQUEST_ID, "request": {"subtype": "get_usage"}},),
        own_lock=".oauth_refresh.lock",
        overriding=("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        token=_claude_token,
        lendable=_claude_lendable,
    ),
    "codex": LoginRenewer(
        argv=("codex", "-c", "features.plugins=false", "app-server"),
        requests=(
            {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "fleetlog", "version": "1"}}},
            {"method": "initialized"},
            {"id": renewal.REQUEST_ID, "method": "account/read", "params": {"refreshToken": False}},
        ),
        own_lock=None,
        linger_s=5,  # having lost a race for the refresh token, it renews once more in the background
        overriding=("CODEX_API_KEY",),
        token=_codex_token,
        lendable=_codex_lendable,
    ),
}


def renew(
    renewer: LoginRenewer, file: Path, env: Mapping[str, str], path_policy: PathPolicy, is_settled: Callable[[], bool]
) -> None:
    """Have the CLI renew the login in `file`, and wait until it has tried or `is_settled`.

    All of Fleetlog's processes take turns by one lock, which the renewal holds to its end even if this one is killed.
    """
    env = _host_environment(env, path_policy)
    program = shutil.which(renewer.argv[0], path=env["PATH"])
    if not program or path_policy.holds(Path(program).resolve()):
        raise Refused(f"{renewer.argv[0]} is not installed outside the agent's folders. Install it on this machine.")
    lines = "".join(f"{json.dumps(request)}\n" for request in renewer.requests)
    own_lock = str(file.with_name(renewer.own_lock)) if renewer.own_lock else ""
    with turn_file(file).open("ab") as turn:
        deadline = time.monotonic() + renewal.PATIENCE_S
        while not try_lock(turn):
            if is_settled() or time.monotonic() > deadline:
                return
            time.sleep(POLL_S)
        if is_settled():
            return
        arguments = (lines, own_lock, str(renewer.linger_s), program, *renewer.argv[1:])
        script = subprocess.Popen(
            [sys.executable, "-I", "-S", renewal.__file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=env,
            pass_fds=[turn.fileno()],
            start_new_session=True,
        )
    (reaper := Thread(target=script.wait, daemon=True)).start()
    while reaper.is_alive() and not is_settled():
        reaper.join(POLL_S)


def turn_file(login_file: Path) -> Path:
    """Return the lock by which Fleetlog's processes, of every instance, take turns at a login."""
    return login_file.with_name(".fleetlog-login.lock")


def _host_environment(env: Mapping[str, str], path_policy: PathPolicy) -> dict[str, str]:
    """This runs outside the sandbox, so its PATH has no folder in which the agent could put a program."""
    allowed = inherited(env) | {name: value for name, value in env.items() if _REACHES_OUT.fullmatch(name)}
    folders = map(Path, allowed["PATH"].split(os.pathsep))
    safe = [str(each) for each in folders if each.is_absolute() and not path_policy.steers(each / "program")]
    return allowed | _QUIET | {"PATH": os.pathsep.join(safe), RENEWAL_MARK: "1"}
