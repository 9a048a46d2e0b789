"""Keeps the secrets of an agent CLI's login out of what a run prints."""

import re
from collections.abc import Iterator
from pathlib import Path

from fleetlog.actors.host.sandbox.credentials import read_login
from fleetlog.events.log.masking import MASK

_SECRET_FIELD = re.compile(r"(token|key|secret|^access|^refresh)$", re.IGNORECASE)
_SHORTEST_SECRET = 16  # a shorter key is a placeholder, such as "ollama", and would mask a word


class LoginTokenMasker:
    """A mask for every token that a login file has held since the run began.

    They change too often for the log's own masker to know them.
    """

    def __init__(self, file: Path) -> None:
        self._file = file.resolve()
        self._secrets = set(_secrets_in(read_login(self._file)))

    def __call__(self, text: str) -> str:
        self._secrets.update(_secrets_in(read_login(self._file)))
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text


def _secrets_in(value: object) -> Iterator[str]:
    for name, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, str) and len(inner) >= _SHORTEST_SECRET and _SECRET_FIELD.search(name):
            yield inner
        yield from _secrets_in(inner)
