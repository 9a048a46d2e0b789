"""OpenCode's logins in a sandbox. It renews one only in a model call, so the run renews and the host saves."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import BinaryIO

from fleetlog.actors.agent.logins.renewal import login_lock_file
from fleetlog.actors.host.locks import locked, try_lock
from fleetlog.actors.host.sandbox.credentials import POLL_S, Login, polling, read_login, write_login
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath

LOGIN_FILE = EnvOverridablePath(".local/share", "opencode/auth.json", moved_by="XDG_DATA_HOME")
_HEAD_START_S = 30  # for one run to renew. The expired login may be of a provider that it never calls


@contextmanager
def opencode_login(original: Path, copy: Path) -> Iterator[None]:
    """Share the logins with a sandbox. Of runs that start on an expired one, the first renews it and others wait."""
    copied: Login | None = None

    def exchange() -> None:
        nonlocal copied
        if copied is not None:
            _save_renewals(original, copied, read_login(copy) or {})
        if (logins := read_login(original)) is not None and logins != copied:
            write_login(copy, logins)
            copied = logins

    with login_lock_file(original).open("ab") as lock:
        _wait_for_renewal(lock, original)
        deadline = time.monotonic() + _HEAD_START_S
        expired = _expired(original)

        def step() -> None:
            if not expired or _expired(original) != expired or time.monotonic() > deadline:
                lock.close()
            exchange()

        step()
        try:
            with polling(step, Event()):
                yield
        finally:
            with suppress(OSError):
                exchange()


def _wait_for_renewal(lock: BinaryIO, original: Path) -> None:
    deadline = time.monotonic() + _HEAD_START_S
    while _expired(original) and not try_lock(lock) and time.monotonic() < deadline:
        time.sleep(POLL_S)


def _expired(original: Path) -> set[str]:
    logins = read_login(original) or {}
    return {provider for provider, login in logins.items() if 0 < _expires_ms(login) <= time.time() * 1000}


def _save_renewals(original: Path, copied: Login, inside: Login) -> None:
    """Save only whole, newer tokens, and only over the very login that they were renewed from."""
    renewed = {name for name, login in copied.items() if 0 < _expires_ms(login) < _expires_ms(inside.get(name))}
    if not renewed:
        return
    with locked(original.with_name(".fleetlog-save.lock")):
        logins = read_login(original) or {}
        changes = {
            name: logins[name] | {field: inside[name][field] for field in ("access", "refresh", "expires")}
            for name in renewed
            if logins.get(name) == copied[name]
        }
        if changes:
            write_login(original, logins | changes)


def _expires_ms(login: object) -> float:
    """Return when an OAuth login expires, or 0 for anything else, such as a key or a login with an empty token."""
    match login:
        case {"type": "oauth", "access": str(access), "refresh": str(refresh), "expires": int(at) | float(at)}:
            return at if access and refresh else 0
    return 0
