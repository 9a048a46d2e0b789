"""Shares the operator's login to an agent CLI with a sandboxed run."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event, Lock

import structlog

from fleetlog.actors.agent.logins.renewal import CliLoginToken, LoginRenewalRecipe, renew
from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.host.sandbox.credentials import Login, polling, read_login, write_login
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.events.errors import Refused

_RENEW_AHEAD_S = 290  # Claude Code and Codex renew only in a token's last five minutes
_RETRY_S = 30
_NEW_FOR_S = 10  # a refusal this soon after a renewal was of the previous token

_shared_logins: dict[Path, "_SharedLogin"] = {}  # by the home that has each copy


def shared_login(
    login: LoginSpec | None, env: Mapping[str, str], home: Path, path_policy: Callable[[], PathPolicy]
) -> AbstractContextManager[None]:
    """Keep the login current in `home`, the host's folder that the sandbox has as its home."""
    if not login or any(map(env.get, login.key_variables)):
        return nullcontext()
    if not (original := login.file.path(env).resolve()).is_file():
        return nullcontext()
    copy = home.resolve() / login.file.folder / login.file.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(login.sharing, LoginRenewalRecipe):
        return _SharedLogin(login.sharing, original, copy, env, path_policy()).shared_with(home)
    return login.sharing(original, copy)


def recover_login(home: Path) -> bool:
    """Check and renew the login shared with `home`, whose token was refused. True if it now has a new one."""
    shared = _shared_logins.get(home)
    return shared is not None and shared.recover()


class _SharedLogin:
    """A copy of a login that has no refresh token. Only the host renews, and nothing is ever copied back."""

    def __init__(
        self, recipe: LoginRenewalRecipe, original: Path, copy: Path, env: Mapping[str, str], path_policy: PathPolicy
    ) -> None:
        self._recipe = recipe
        self._original = original
        self._copy = copy
        self._env = env
        self._path_policy = path_policy
        self._lock = Lock()
        self._is_over = Event()
        self._copied: Login | None = None
        self._token: CliLoginToken | None = None
        self._changed_at = float("-inf")
        self._next_try = 0.0

    @contextmanager
    def shared_with(self, home: Path) -> Iterator[None]:
        """Keep the copy current for the length of the block."""
        self._keep_current()
        _shared_logins[home] = self
        try:
            with polling(self._keep_current, self._is_over):
                yield
        finally:
            _shared_logins.pop(home, None)

    def recover(self) -> bool:
        """Renew a refused token, unless it has just been replaced. True if the copy now has a new one."""
        with suppress(OSError):
            if (token := self._update_copy()) and not self._is_new():
                self._renew(token)
        return self._token is not None and self._is_new()

    def _is_new(self) -> bool:
        return time.monotonic() - self._changed_at < _NEW_FOR_S

    def _keep_current(self) -> None:
        token = self._update_copy()
        is_due = token and token.expires_at is not None and token.expires_at - time.time() < _RENEW_AHEAD_S
        if token and is_due and time.monotonic() >= self._next_try:
            self._renew(token)

    def _update_copy(self) -> CliLoginToken | None:
        """Bring the copy up to date, and return the token that it has."""
        with self._lock:
            login = read_login(self._original)
            if login is not None and login != self._copied:
                write_login(self._copy, self._recipe.without_refresh_token(login))
                token = self._recipe.token(login)
                if self._copied is not None and token != self._token:
                    self._changed_at = time.monotonic()
                self._copied = login
                self._token = token
            return self._token

    def _renew(self, stale: CliLoginToken) -> None:
        def is_settled() -> bool:
            return self._update_copy() != stale or self._is_over.is_set()

        problem = "The CLI got no new token. Check the network, or log in again."
        try:
            renew(self._recipe, self._original, self._env, self._path_policy, is_settled)
        except (Refused, OSError) as error:
            problem = str(error)
        self._next_try = time.monotonic() + _RETRY_S
        if not is_settled():
            structlog.get_logger().warning("could not renew a login", file=str(self._original), problem=problem)
