"""Masking of secrets in whatever is stored or shown: the known ones, and any in a well-known format."""

import json
import re
from collections.abc import Iterable
from threading import Lock
from unicodedata import normalize
from urllib.parse import quote

from fleetlog.events.secret_formats import (
    MAX_PRIVATE_KEY_BYTES,
    MINTED_PREFIXES,
    PRIVATE_KEY_BEGIN,
    PRIVATE_KEY_END,
    TOKEN_PREFIXES,
    WORD_START,
    Span,
    secret_spans,
)
from fleetlog.events.secret_variables import is_ordinary_word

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
_LEARNING = Lock()


class _KnownSecrets:
    """A set of exact strings to search for. It is replaced and never changed, so any thread can read it."""

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self.strings = frozenset(strings)
        self.encoded = tuple(map(_encode, self.strings))
        self._pattern = _encode("|".join(map(_pattern_of, sorted(self.strings, key=len, reverse=True))))

    def plus(self, strings: set[str]) -> "_KnownSecrets":
        return self if strings <= self.strings else _KnownSecrets(self.strings | strings)

    def spans(self, body: bytes) -> list[Span]:
        # Most texts hold none, which `in` finds out far sooner than a pattern.
        if not any(each in body for each in self.encoded):
            return []
        return [found.span() for found in re.finditer(self._pattern, body)]


class SecretMasker:
    """A filter that replaces each secret in a text with `[secret]`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms = _KnownSecrets()
        self._ordinary = _KnownSecrets()
        self.learn(secrets)

    def learn(self, secrets: Iterable[str], *, even_words: bool = False) -> None:
        """Add secrets. None is ever forgotten, since a run may still hold one that was rotated.

        Unless `even_words` is set, an ordinary word such as `postgres` is masked only in `DB_PASSWORD=postgres`.
        """
        bare = {each for secret in secrets for each in (secret, secret.removeprefix("Bearer ")) if each.strip()}
        bare |= {normalize(form, secret) for secret in bare for form in ("NFC", "NFD")}  # keyboards differ in accents
        ordinary = set() if even_words else set(filter(is_ordinary_word, bare))
        with _LEARNING:
            self._forms = self._forms.plus({form for secret in bare - ordinary for form in encoded_forms(secret)})
            self._ordinary = self._ordinary.plus(ordinary)

    def knows_any_in(self, body: bytes) -> bool:
        """Return whether these bytes hold a secret that was learned. A well-known format alone does not count."""
        return bool(self._forms.spans(body))

    def mask_bytes(self, body: bytes) -> bytes:
        """Mask a text or a file. A binary file keeps its length, since its format counts on offsets."""
        if not (spans := self._spans(body)):
            return body
        is_binary = b"\0" in body or body.startswith(b"%PDF-")
        parts: list[bytes] = []
        position = 0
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
        # An ordinary word is masked only after a secret's name, so the name is held back too.
        if self._ordinary.strings and body.endswith(b": ", 0, cut):
            cut = _word_start(body, cut - 1)
        return self.mask_bytes(body[:cut]).decode(errors="replace"), body[cut:].decode(errors="replace")

    def _spans(self, body: bytes) -> list[Span]:
        """Find the secrets, in order. Those that overlap become one."""
        spans = [*secret_spans(body), *self._forms.spans(body)]
        spans += [span for span in self._ordinary.spans(body) if _ASSIGNED.search(body, max(span[0] - 40, 0), span[0])]
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged

    def _tail_start(self, body: bytes) -> int:
        """Find where a secret that is not complete yet may begin."""
        start = _word_start(body, len(body))
        word = body[start:].decode()
        is_plain = _PLAIN_WORD.fullmatch(body, start) and not any(each.startswith(word) for each in TOKEN_PREFIXES)
        starts = [len(body) if is_plain else start]
        if key := _OPEN_PRIVATE_KEY.search(body, max(len(body) - MAX_PRIVATE_KEY_BYTES, 0)):
            starts.append(key.start())
        for form in (*self._forms.encoded, *self._ordinary.encoded, *map(_encode, MINTED_PREFIXES)):
            at = body.find(form[0], max(len(body) - len(form), 0))
            while at >= 0 and not form.startswith(body[at:]):
                at = body.find(form[0], at + 1)
            if at >= 0:
                starts.append(_word_start(body, at))
        return min(starts)


def encoded_forms(secret: str) -> set[str]:
    """Return the forms in which a secret can appear: as it is, URL-encoded, and JSON-escaped once or twice.

    A CLI's session holds a tool's arguments as JSON inside JSON.
    """
    forms = {secret}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=only_ascii)[1:-1] for form in forms for only_ascii in (True, False)}
    return {quote(_encode(secret), safe=""), quote(_encode(secret)), *forms}


def _pattern_of(secret: str) -> str:
    literal = re.escape(secret)
    # The literal comes first, so that `re` skips ahead to its first character.
    return literal if len(secret) >= MIN_SECRET_LENGTH else f"{literal}(?<={WORD_START}{literal})(?![A-Za-z0-9])"


def _mask_of_length(length: int) -> bytes:
    return (MASK.encode() if length >= len(MASK) else b"").ljust(length, b"*")


def _word_start(body: bytes, end: int) -> int:
    earliest = max(end - _MAX_HELD_WORD_BYTES, 0)
    return earliest + len(body[earliest:end].rstrip(_WORD_BYTES))


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
