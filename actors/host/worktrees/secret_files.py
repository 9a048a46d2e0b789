"""Which files hold secrets. Fleetlog commits no new one, pushes none, and shows none in a diff."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fleetlog.events.secret_formats import MAX_PRIVATE_KEY_BYTES, PRIVATE_KEY_BEGIN

_BY_NAME = re.compile(
    r"\.env([._-].*)?|.*\.env|\.dev\.vars|\.netrc|\.pgpass|\.git-credentials|\.pypirc|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|\.?credentials(\.json)?|client_secret.*\.json|master\.key|.*\.(p12|pfx|jks|keystore|kdbx|tfstate(\.backup)?)",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist|defaults?|schema|d\.ts)($|\.)", re.IGNORECASE)
_SOURCE = re.compile(r"\.(py|[cm]?[jt]s|md)$")
# These are secret only if they hold a private key or a login.
_BY_CONTENT = re.compile(
    r".*\.(pem|key)|.*(service.?account|adminsdk).*\.json|\.(npmrc|yarnrc\.yml|envrc)|id_[\w-]+", re.IGNORECASE
)
_CREDENTIAL = re.compile(
    rf"{PRIVATE_KEY_BEGIN}|(?i:(token|password|secret|_auth|api_?key) ?[=:] ?[\"']?[^\s\"'$])".encode()
)


def is_secret_file(path: str, read: Callable[[], bytes]) -> bool:
    """Whether a file holds secrets, by its name or, where that leaves it open, by the content that `read` gives."""
    name = path.rpartition("/")[2]
    if _TEMPLATE.search(name) or _SOURCE.search(name):
        return False
    if _BY_NAME.fullmatch(name):
        return True
    return bool(_BY_CONTENT.fullmatch(name) and _CREDENTIAL.search(read()[:MAX_PRIVATE_KEY_BYTES]))


def read_start(file: Path) -> bytes:
    """Return as much of a regular file as `is_secret_file` looks at."""
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as content:
                return content.read(MAX_PRIVATE_KEY_BYTES)
    return b""
