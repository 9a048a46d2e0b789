"""Keeps known secrets out of whatever is stored or shown."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

MASK = "[secret]"
# A shorter value would also match ordinary words.
MIN_SECRET_LENGTH = 8
# The tokens of GitHub Apps, runs, MCP clients and browsers are minted where not every masker hears of them.
_PREFIXES = ("ghs_", "flr_", "flc_", "flw_")
_MINTED = rb"(?:ghs|flr|flc|flw)_[\w.-]{20,}"
_MINTED_BEGUN = re.compile(r"(?:ghs|flr|flc|flw)_[\w.-]*\Z")


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self._pattern = re.compile(_MINTED)
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        """Add secrets. None is ever forgotten, since a run may still hold one that was rotated."""
        bare = {each for secret in secrets for each in (secret, secret.removeprefix("Bearer "))}
        forms = {form for secret in bare if len(secret) >= MIN_SECRET_LENGTH for form in forms_of(secret)}
        if not forms <= self._forms:
            self._forms = self._forms | forms
            longest_first = sorted(self._forms, key=len, reverse=True)
            self._pattern = re.compile(b"|".join([*(re.escape(_encode(form)) for form in longest_first), _MINTED]))

    def mask_bytes(self, body: bytes) -> bytes:
        return self._pattern.sub(MASK.encode(), body)

    def mask(self, text: str) -> str:
        return self.mask_bytes(_encode(text)).decode(errors="replace")

    def mask_chunk(self, text: str) -> tuple[str, str]:
        """Split streamed text into what can be shown now, and a tail that the next chunk may turn into a secret."""
        if begun := _MINTED_BEGUN.search(text):
            return self.mask(text[: begun.start()]), begun[0]
        masked = self.mask(text)
        longest = max(map(len, (*_PREFIXES, *self._forms)))
        for cut in range(max(len(masked) - longest, 0), len(masked)):
            tail = masked[cut:]
            if any(form.startswith(tail) for form in (*_PREFIXES, *self._forms)):
                return masked[:cut], tail
        return masked, ""


def forms_of(secret: str) -> set[str]:
    """As it is, and as it stands in an address or in JSON."""
    in_json = (json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return {secret, quote(_encode(secret), safe=""), quote(_encode(secret)), *in_json}


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
