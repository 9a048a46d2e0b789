"""Tells a secret from an ordinary value, by its variable's name or by its shape."""

import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

from fleetlog.events.secret_formats import secret_spans

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PASSWORD_WORD = re.compile(r"\w*(password|passwd|passphrase|passcode)|(db|pg|ssh|smtp)?pass|pwd|pw|pin")
_SECRET_WORD = re.compile(
    r"\w*(token|secrets?|credentials?|(?<!mon)(?<!hot)(?<!tur)(?<!pub)key)|keys|creds|auth|authorization|bearer"
    r"|cookie|dsn|pat|psk|salt"
)
# A name that ends in one of these words says something about a secret, as PASSWORD_FILE does.
_ABOUT_A_SECRET = re.compile(
    r"(file|path|dir|url|uri|endpoint|host|port|sock|domain|region|id|name|user|username|email|enabled|disabled"
    r"|required|type|method|mode|provider|backend|store|helper|command|cmd|var|header|prefix|algorithm|scope|issuer"
    r"|audience|ttl|expiry|timeout|length|size|limit|budget|count|round|second|minute|hour|day|policy)s?"
)
_NOT_A_CREDENTIAL = re.compile(r"(public|publishable|primary|foreign|sort|partition|cache|project|team|issue) keys?$")
# Names whose values look random and are not secret.
_IDENTIFIER = re.compile(
    r"(^| )(ids?|uuid|guid|sha|commit|rev|revision|hash|digest|checksum|fingerprint|version|model|bucket)$"
    r"|(public|publishable|pub) ?key$"
)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|null|enabled|disabled|[01]", re.I)
_REFERENCE = re.compile(r"\$\{[^{}]*\}|\$\([^()]*\)|\{\{[^{}]*\}\}|\{(?:env|file):[^{}]*\}|^`[^`]*`$|^<[^<>]*>$")
_BARE_REFERENCE = re.compile(r"(?:^|(?<=[\s:=]))\$(?:[A-Z_][A-Z0-9_]*|[a-z]+_[a-z_]+)(?![^\s/:])")
_BLANK = "${}"  # in place of a reference
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")
_PLAIN_URL = re.compile(r"[a-z][a-z0-9+.-]*://[^@\s]*")
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]++)(?:=|"\s*:\s*(?="))["']?([^\s"'&;,]+)""")
_AUTHORIZATION = re.compile(r"\b(?:Bearer|Basic) ((?=[A-Za-z]*[\d=])[\w.~+/=-]{8,})", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_MIN_RANDOM_LENGTH = 20
# What development set-ups and templates have for a password or a key.
_STOCK_VALUES = re.compile(
    r"(my|your|db|dev|test|root|admin)?[-_ ]?(password|passwd|secret|token|(api[-_ ]?)?key)([-_ ]here)?"
    r"|postgres(ql)?|mysql|mariadb|mongo(db)?|redis|rabbitmq|elastic|grafana|keycloak|minio(admin)?|oracle|docker"
    r"|django|laravel|wordpress|airflow|superset|vagrant|ubuntu|ollama|lm-?studio|openai|anthropic|local(host|stack)?"
    r"|default|example|sample|testing|develop(ment|er)?|staging|production|administrator|database|unused|required"
    r"|optional|placeholder|change[-_ ]?(me|it|this)|not[-_ ]?(needed|set|used)|x+",
    re.I,
)


def has_secret_name(name: str) -> bool:
    """Return whether a name, such as DB_PASSWORD, `_authToken` or `x-api-key`, is that of a secret."""
    words = _words(name)
    if not words or name == "PWD" or _ABOUT_A_SECRET.fullmatch(words[-1]) or _NOT_A_CREDENTIAL.search(" ".join(words)):
        return False
    return words[-2:] in (["api", "tokens"], ["access", "tokens"], ["auth", "tokens"]) or any(
        _PASSWORD_WORD.fullmatch(word) or _SECRET_WORD.fullmatch(word) for word in words
    )


def looks_random(word: str) -> bool:
    """Return whether a word is long and looks generated: hex, base64 or a UUID, but not words or a model's name."""
    if len(word) < _MIN_RANDOM_LENGTH or not re.fullmatch(r"[!-~]+", word):
        return False
    if _UUID.fullmatch(word) or re.fullmatch(r"(?=.*[a-fA-F])(?=.*\d)[0-9a-fA-F]+", word):
        return True
    capitals, small = sum(map(str.isupper, word)), sum(map(str.islower, word))
    if small / 2.5 < capitals < small * 4 and len(re.findall("[a-z][A-Z]", word)) >= 3:
        return True
    runs = re.findall(r"[A-Za-z0-9]+", word)
    longest = max(runs, key=len, default="")
    if len(longest) >= _MIN_RANDOM_LENGTH and not longest.isdigit():
        letters = re.sub(r"\d", "", longest).lower()
        if len(letters) >= 16 and sum(map(letters.count, "aeiouy")) < len(letters) / 4:
            return True
    return (len(longest) >= 16 and _class_changes(longest) > len(longest) / 4) or sum(map(_class_changes, runs)) > len(
        word
    ) / 4


def is_ordinary_word(secret: str) -> bool:
    """Return whether a secret is too common to mask in free text, as `postgres`, `changeme` and `1234` are."""
    return len(secret) < 4 or bool(re.fullmatch(r"[A-Za-z]{4,5}|[\d.]{4,5}", secret) or _STOCK_VALUES.fullmatch(secret))


def has_reference(value: str) -> bool:
    """Return whether a value takes its text from elsewhere, as `Bearer ${TOKEN}` does and `pa$$word` does not."""
    return _without_references(value) != value


def is_secret(name: str, value: str) -> bool:
    """Return whether a variable is or holds a secret. A reference such as `${VAR}`, a path or a boolean is not one."""
    return bool(secrets_in(name, value))


def secrets_in(name: str, value: str) -> list[str]:
    """Return the secrets in a variable: its whole value, or parts such as a URL's password or a long random string."""
    found = evident_secrets_in(name, value)
    if value.strip() in found or _IDENTIFIER.search(" ".join(_words(name))):
        return found
    return list(dict.fromkeys([*found, *_random_parts(_without_references(value.strip()))]))


def evident_secrets_in(name: str, value: str) -> list[str]:
    """Return what `secrets_in` does, less the parts that merely look random.

    This suits a process's environment, which is full of random ids.
    """
    value = value.strip()
    literal = _without_references(value)
    whole = [value] if literal == value and _is_named_secret(name, value) else []
    return list(dict.fromkeys([*whole, *(each for each in _inner_secrets(literal) if _BLANK not in each)]))


def _inner_secrets(value: str) -> list[str]:
    raw = value.encode(errors="replace")
    found = [raw[start:end].decode(errors="replace") for start, end in secret_spans(raw)]
    found += [part for name, part in _PAIR.findall(value) if _is_named_secret(name, part)]
    found += _AUTHORIZATION.findall(value)
    return [*found, *map(unquote, found)]


def _is_named_secret(name: str, value: str) -> bool:
    if not value or not has_secret_name(name) or _SWITCH.fullmatch(value) or _is_path(value):
        return False
    words = _words(name)
    if any(map(_PASSWORD_WORD.fullmatch, words)):
        return True
    if _SECRET_WORD.fullmatch(words[-1]):
        is_address = _PLAIN_URL.fullmatch(value) and not any(_random_parts(value))
        return not is_address and not re.fullmatch(r"[\d.]{1,5}", value)
    # A name with the secret word in the middle may be an ordinary setting: AUTH_STRATEGY=session, TOKEN_REFRESH=15m.
    return not re.fullmatch(r"[A-Za-z]{1,11}|[\d.]{1,9}[a-z]{0,2}", value) and not _PLAIN_URL.fullmatch(value)


def _random_parts(value: str) -> Iterator[str]:
    for word in value.split():
        if "://" in word:
            parts = re.split(r"[/?&=#]", word.partition("://")[2])[1:]
        elif _is_path(word) or ("/" in word and not _BASE64.fullmatch(word)):
            parts = []
        else:
            parts = re.findall(r'[^"]+', word) if '"' in word else [word]
        yield from (part for part in parts if looks_random(part) and _BLANK not in part)


def _is_path(value: str) -> bool:
    # One base64 key in 64 starts with a slash.
    is_key = _BASE64.fullmatch(value) and not value.islower() and _class_changes(value) > len(value) / 4 >= 8
    return value.startswith(("/", "~/", "./", "../")) and not is_key


def _without_references(value: str) -> str:
    return _BARE_REFERENCE.sub(_BLANK, _REFERENCE.sub(_BLANK, value))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _class_changes(run: str) -> int:
    """Count the steps between letters and digits, and from lower case to capitals. Words have few."""
    return sum(a.isdigit() != b.isdigit() or (a.islower() and b.isupper()) for a, b in pairwise(run))
