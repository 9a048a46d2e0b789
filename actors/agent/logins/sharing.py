"""The operator's login to an agent CLI, as a sandboxed run has it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event, Lock

import structlog

from fleetlog.actors.agent.logins.renewal import AccessToken, LoginRenewer, renew
from fleetlog.actors.agent.logins.spec import LoginSpec
from fleetlog.actors.host.sandbox.credentials import Login, read_login, repeated, write_login
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.events.errors import Refused

_RENEW_AHEAD_S = 290  # Claude Code and Codex renew only in a token's last five minutes
_RETRY_S = 30
_NEW_FOR_S = 10  # a refusal so soon after a renewal was of the token before

_loans: dict[Path, "_SharedLogin"] = {}  # by the home that each is lent to


def shared_login(
    login: LoginSpec | None, env: Mapping[str, str], home: Path, path_policy: Callable[[], PathPolicy]
) -> AbstractContextManager[None]:
    """Keep the login current in `home`, the host's folder that the sandbox has as its home."""
    if not login or any(map(env.get, login.key_variables)):
        return nullcontext()
    if not (original := login.file.path(env).resolve()).is_file():
        return nullcontext()
    (copy := home.resolve() / login.file.folder / login.file.name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(login.sharing, LoginRenewer):
        return _SharedLogin(login.sharing, original, copy, env, path_policy()).lent(home)
    return login.sharing(original, copy)


def recover_login(home: Path) -> bool:
    """Check and renew the login lent to `home`, whose token was refused. True if it now has a new one."""
    loan = _loans.get(home)
    return loan is not None and loan.recover()


class _SharedLogin:
    """A copy of a login that has no refresh token. Only the host renews, and nothing is ever copied back."""

    def __init__(
        self, renewer: LoginRenewer, original: Path, copy: Path, env: Mapping[str, str], path_policy: PathPolicy
    ) -> None:
        self._renewer = renewer
        self._original = original
        self._copy = copy
        self._env = env
        self._path_policy = path_policy
        self._lock = Lock()
        self._is_over = Event()
        self._handed_in: Login | None = None
        self._token: AccessToken | None = None
        self._changed_at = float("-inf")
        self._next_try = 0.0

    @contextmanager
    def lent(self, home: Path) -> Iterator[None]:
        self._keep_current()
        _loans[home] = self
        try:
            with repeated(self._keep_current, self._is_over):
                yield
        finally:
            _loans.pop(home, None)

    def recover(self) -> bool:
        with suppress(OSError):
            if (token := self._hand_in()) and not self._is_new():
                self._renew(token)
        return self._token is not None and self._is_new()

    def _is_new(self) -> bool:
        return time.monotonic() - self._changed_at < _NEW_FOR_S

    def _keep_current(self) -> None:
        token = self._hand_in()
        is_due = token and token.expires_at is not None and token.expires_at - time.time() < _RENEW_AHEAD_S
        if token and is_due and time.monotonic() >= self._next_try:
            self._renew(token)

    def _hand_in(self) -> AccessToken | None:
        """Bring the copy up to date, and return the token that it has."""
        with self._lock:
            login = read_login(self._original)
            if login is not None and login != self._handed_in:
                write_login(self._copy, self._renewer.lendable(login))
                token = self._renewer.token(login)
                if self._handed_in is not None and token != self._token:
                    self._changed_at = time.monotonic()
                self._handed_in = login
                self._token = token
            return self._token

    def _renew(self, stale: AccessToken) -> None:
        def is_settled() -> bool:
            return self._hand_in() != stale or self._is_over.is_set()

        problem = "The CLI got no new token. Check the network, or log in again."
        try:
            renew(self._renewer, self._original, self._env, self._path_policy, is_settled)
        except (Refused, OSError) as error:
            problem = str(error)
        self._next_try = time.monotonic() + _RETRY_S
        if not is_settled():
            structlog.get_logger().warning("could not renew a login", file=str(self._original), problem=problem)
