"""Finds the secrets that can be recognised in any text: well-known token formats, private keys and URL passwords."""

import re
from collections.abc import Iterator
from itertools import groupby

Span = tuple[int, int]

MAX_PRIVATE_KEY_BYTES = 2**14
# Each issuer's prefixes, and what follows them.
_TOKEN_FORMATS = {
    "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1-": r"[\w-]{20,}",  # Anthropic, OpenAI, OpenRouter
    "sk-": r"[A-Za-z0-9]{32,}",  # OpenAI's older keys, DeepSeek
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_": r"[A-Za-z0-9]{20,}",  # Stripe
    "ghp_ gho_ ghu_ ghr_": r"[A-Za-z0-9]{20,}",  # GitHub
    "github_pat_": r"\d\w{30,}",
    "glpat- glrt- gldt-": r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?",  # GitLab
    "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-": r"\d[A-Za-z0-9-]{15,}",  # Slack
    "AKIA ASIA": r"[A-Z0-9]{16}(?![\w+/])",  # AWS
    "AIza": r"[\w-]{35}(?![\w+/-])",  # Google
    "GOCSPX- ya29.": r"[\w-]{24,}(?:\.[\w-]{20,})*",
    "npm_ hf_ gsk_ xai- pplx- r8_ lin_api_ lin_oauth_ ntn_ dop_v1_ shpat_ sbp_": r"[A-Za-z0-9]{32,}",
    "dckr_pat_": r"[\w-]{24,}",
    "pypi-AgE": r"[\w-]{50,}",
    "SG.": r"[\w-]{22}\.[\w-]{43}",  # SendGrid
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
    "eyJ": r"[\w-]{10,400}+\.eyJ[\w-]{10,}+\.[\w-]{20,}",  # a signed JSON Web Token
}
# Tokens for GitHub Apps, runs, MCP clients and browsers are minted in one process, so others know them only by prefix.
MINTED_PREFIXES = ("ghs_", "flr_", "flc_", "flw_")
TOKEN_PREFIXES = (*" ".join(_TOKEN_FORMATS).split(), *MINTED_PREFIXES)
_MINTED = [rf"{prefix}[\w.-]{{20,}}" for prefix in MINTED_PREFIXES]
# A lookahead, which leaves the user name unconsumed, since that may itself be a token.
_URL_PASSWORD = (
    r"""://(?=[^\x00-\x20/:"'`<>?#\[\\]{0,256}+:(?!\d{1,5}[?#,;)])(?P<password>[^\x00-\x20/"`<>\\]{1,512})@[\w\[$<{])"""
)
_TELEGRAM_TOKEN = r":(?<=\d{8}:)(?P<bot>AA[\w-]{32,33})(?![\w-])"
PRIVATE_KEY_BEGIN = r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
PRIVATE_KEY_END = r"-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_REST = re.compile(rf"[^-]*+(?:-(?!----)[^-]*+)*{PRIVATE_KEY_END}".encode())
_KEY_LINES = re.compile(rb"(?:(?:\\{1,4}[nrt]|[^A-Za-z\\]){0,24}?[A-Za-z0-9+/=]{40,}+)+")
_KEY_LINE = re.compile(rb"\\.|([A-Za-z0-9+/=]{20,})")
# A megabyte of base64, such as a model's encrypted reasoning, holds a short prefix by chance.
_INSIDE_BASE64 = re.compile(rb"(?<=[\w-]{48})")
_PLACEHOLDER_TOKEN = re.compile(rb"[-_][xX]{8,}$|[-_](?:your|YOUR)[-_]|EXAMPLE$")
_PLACEHOLDER_PASSWORD = re.compile(
    rb"[$#]?\{.*\}|\$\(.*\)|\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+)|%s|%\(\w+\)s|%\w+%|\[.*\]\**|\*+|\.+|\xe2\x80\xa6|[xX]{3,}"
    rb"|(?i:(?:(?:my|your|db)[-_]?)?(?:password|passwd|pass|pwd|pw|secret|token))|[A-Z_]+_(?:PASSWORD|PASS|TOKEN|KEY)"
)
# A word also starts after an escape of JSON, a URL or a terminal.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9][0-9A-F])|(?<=[\[;][0-9]m)|(?<=[\[;][0-9][0-9]m))"
_TOKEN_START = re.compile(f"{WORD_START}|{'|'.join(MINTED_PREFIXES)}".encode())
_TOKENS = [re.escape(prefix) + rest for prefixes, rest in _TOKEN_FORMATS.items() for prefix in prefixes.split()]


def _by_first_character(patterns: list[str]) -> str:
    """Join patterns that each begin with a literal, so that `re` tries only a few of them at any place."""
    groups = groupby(sorted(patterns), key=lambda pattern: pattern[0])
    return "|".join(f"{first}(?:{'|'.join(pattern[1:] for pattern in group)})" for first, group in groups)


_ANY_FORMAT = re.compile(
    _by_first_character([*_TOKENS, *_MINTED, _URL_PASSWORD, _TELEGRAM_TOKEN, PRIVATE_KEY_BEGIN]).encode()
)


def secret_spans(text: bytes) -> Iterator[Span]:
    """Yield where each secret starts and ends. Placeholders, hashes and other random strings are not secrets."""
    for found in _ANY_FORMAT.finditer(text):
        if found.lastgroup == "password":
            if not _PLACEHOLDER_PASSWORD.fullmatch(found["password"]):
                yield found.span("password")
        elif found.lastgroup == "bot":
            yield found.span("bot")
        elif found[0].startswith(b"-----"):
            yield from _private_key_spans(text, found)
        elif _is_token(text, found):
            yield found.span()


def _is_token(text: bytes, found: re.Match[bytes]) -> bool:
    starts_a_word = _TOKEN_START.match(text, found.start()) and not _INSIDE_BASE64.match(text, found.start())
    return bool(starts_a_word) and not _PLACEHOLDER_TOKEN.search(found[0])


def _private_key_spans(text: bytes, header: re.Match[bytes]) -> Iterator[Span]:
    limits = header.end(), header.end() + MAX_PRIVATE_KEY_BYTES
    # A key with no END line was cut short, and is matched by its base64 lines alone.
    if not (rest := _KEY_REST.match(text, *limits) or _KEY_LINES.match(text, *limits)):
        return
    lines = [line.span() for line in _KEY_LINE.finditer(text, *rest.span()) if line[1]]
    if not any(end - start >= 40 for start, end in lines):
        return  # code or prose that names the header
    if b'"' in rest[0]:
        yield from lines  # the quotes belong to the JSON or the program around the key
    else:
        yield header.start(), rest.end()
