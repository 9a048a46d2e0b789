"""Keeps secrets out of whatever is stored or shown: those that it was told, and those in a well-known format."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from fleetlog.events.secret_formats import (
    MAX_PRIVATE_KEY_BYTES,
    MINTED_PREFIXES,
    PRIVATE_KEY_BEGIN,
    PRIVATE_KEY_END,
    TOKEN_PREFIXES,
    Span,
    at_word_start,
    secret_spans,
)
from fleetlog.events.secret_shapes import is_ordinary_word

MASK = "[secret]"
# A shorter secret may be a part of another word or number, so it is masked only where it stands alone.
MIN_SECRET_LENGTH = 8
_ASSIGNED = re.compile(rb"""(?:PASS|PWD|PW|PIN|SECRET|TOKEN|KEY|AUTH)[A-Z0-9_]*\\?["']?(?:=|: ?)\\?["']?\Z""")
_WORD_BYTES = bytes(range(ord("!"), ord("~") + 1))
_PLAIN_WORD = re.compile(rb"[A-Z]?[a-z]+[.,!?]*")
_OPEN_PRIVATE_KEY = re.compile(
    rf"{PRIVATE_KEY_BEGIN}[^-]*+(?:(?!{PRIVATE_KEY_BEGIN}|{PRIVATE_KEY_END})-[^-]*+)*\Z"
    r"|-----BEGIN[A-Z0-9 ]{0,40}-{0,4}\Z".encode()
)
_MAX_HELD_WORD_BYTES = 2**12


class Masker:
    """Replaces each secret in a text with `[secret]`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self._ordinary: set[str] = set()
        self._pattern: re.Pattern[bytes] | None = None
        self._ordinary_pattern: re.Pattern[bytes] | None = None
        self.learn(secrets)

    def learn(self, secrets: Iterable[str], *, even_words: bool = False) -> None:
        """Add secrets. None is ever forgotten, since a run may still hold one that was rotated.

        Unless `even_words` is set, an ordinary word such as `postgres` is masked only in `DB_PASSWORD=postgres`.
        """
        bare = {each for secret in secrets for each in (secret, secret.removeprefix("Bearer ")) if each.strip()}
        ordinary = set() if even_words else set(filter(is_ordinary_word, bare))
        forms = {form for secret in bare - ordinary for form in forms_of(secret)}
        if not forms <= self._forms:
            self._forms = self._forms | forms
            self._pattern = _any_of(self._forms)
        if not ordinary <= self._ordinary:
            self._ordinary = self._ordinary | ordinary
            self._ordinary_pattern = _any_of(self._ordinary)

    def knows_any_in(self, body: bytes) -> bool:
        """Whether a secret that was learned is in these bytes. Formats alone do not count."""
        return bool(self._pattern and self._pattern.search(body))

    def mask_bytes(self, body: bytes) -> bytes:
        """Mask a text or a file. A binary file keeps its length, since its format counts on offsets."""
        if not (spans := self._spans(body)):
            return body
        is_binary = b"\0" in body or body.startswith(b"%PDF-")
        parts, position = list[bytes](), 0
        for start, end in spans:
            parts += body[position:start], _mask_of_length(end - start) if is_binary else MASK.encode()
            position = end
        return b"".join([*parts, body[position:]])

    def mask(self, text: str) -> str:
        return self.mask_bytes(_encode(text)).decode(errors="replace")

    def mask_chunk(self, text: str) -> tuple[str, str]:
        """Split streamed text into what can be shown now, and a tail that the next chunk may turn into a secret."""
        body = _encode(text)
        cut = self._tail_start(body)
        for start, end in reversed(self._spans(body) if cut else ()):
            if start < cut < end:
                cut = _word_start(body, start)
        if self._ordinary and body.endswith(b": ", 0, cut):  # its name is what gives such a secret away
            cut = _word_start(body, cut - 1)
        return self.mask_bytes(body[:cut]).decode(errors="replace"), body[cut:].decode(errors="replace")

    def _spans(self, body: bytes) -> list[Span]:
        """Find the secrets, in order. Those that overlap become one."""
        spans = list(secret_spans(body))
        if self._pattern:
            spans += [found.span() for found in self._pattern.finditer(body)]
        for found in self._ordinary_pattern.finditer(body) if self._ordinary_pattern else ():
            if _ASSIGNED.search(body, max(found.start() - 40, 0), found.start()):
                spans.append(found.span())
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def _tail_start(self, body: bytes) -> int:
        """Find where a secret that is not complete yet may begin."""
        word = body[(start := _word_start(body, len(body))) :].decode()
        is_plain = _PLAIN_WORD.fullmatch(body, start) and not any(each.startswith(word) for each in TOKEN_PREFIXES)
        starts = [len(body) if is_plain else start]
        if key := _OPEN_PRIVATE_KEY.search(body, max(len(body) - MAX_PRIVATE_KEY_BYTES, 0)):
            starts.append(key.start())
        for form in map(_encode, (*self._forms, *self._ordinary, *MINTED_PREFIXES)):
            at = body.find(form[0], max(len(body) - len(form), 0))
            while at >= 0 and not form.startswith(body[at:]):
                at = body.find(form[0], at + 1)
            if at >= 0:
                starts.append(_word_start(body, at))
        return min(starts)


def forms_of(secret: str) -> set[str]:
    """As it is, and as it stands in an address or in JSON."""
    in_json = (json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False))
    return {secret, quote(_encode(secret), safe=""), quote(_encode(secret)), *in_json}


def _any_of(secrets: set[str]) -> re.Pattern[bytes]:
    patterns = (
        re.escape(secret) if len(secret) >= MIN_SECRET_LENGTH else at_word_start(secret) + "(?![A-Za-z0-9])"
        for secret in sorted(secrets, key=len, reverse=True)
    )
    return re.compile(_encode("|".join(patterns)))


def _mask_of_length(length: int) -> bytes:
    return (MASK.encode() if length >= len(MASK) else b"").ljust(length, b"*")


def _word_start(body: bytes, end: int) -> int:
    earliest = max(end - _MAX_HELD_WORD_BYTES, 0)
    return earliest + len(body[earliest:end].rstrip(_WORD_BYTES))


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
