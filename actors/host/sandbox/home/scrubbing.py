"""Taking the secrets out of shell profiles, scripts and settings files."""

import re
from dataclasses import dataclass, field
from typing import Any

from fleetlog.events.log.masking import MASK, SecretMasker
from fleetlog.events.secret_variables import has_reference, has_secret_name, is_secret, looks_random

_URL = re.compile(r"(?P<scheme>\b[a-z][a-z0-9+]{0,20}://)(?P<login>[^/\s\"'<>]*@)?(?P<rest>[^\s\"'<>]*)", re.I)
_URL_PART = re.compile(r"(?:(?P<name>[\w-]+)=)?(?P<value>[^/?&#=]+)")
_CREDENTIAL_IN_COMMAND = re.compile(
    r"(?P<lead>\b(?:Bearer|Basic|(?i:authorization): token) +|(?<![\w-])(?P<name>--[\w-]+)[= ]|(?<![\w-])(?P<header>"
    r"[\w]+-[\w-]+): *|\s(?:-u|--user) +[\w.@-]+:|\bsshpass -p *|\bmysql\b[^\n|;]{0,200} -p)"
    r"(?P<quote>[\"']?)(?P<value>[^\s\"'$-][^\s\"']*)"
)
_SHELL_VALUE = (
    r"""(?:'[^']*'|"(?:[^"\\$]|\\.|\$\([^()]*\)|\$)*+"|`[^`]*`|\$\((?:[^()]|\([^()]*\))*+\)|[^\s;&|()'"`])++"""
)
_ASSIGNMENT = re.compile(rf"(?<![\w$/{{?&-])(?P<name>[A-Za-z_]\w*)=(?P<value>{_SHELL_VALUE})", re.S)
_FISH_ASSIGNMENT = re.compile(r"\b(?:set(?: +--?\w+)*|setenv) +(?P<name>\w+) +(?P<value>[^\n;]+)")
# A name, and a literal value: quoted as in any language, bare as in a shell, or a shell's default.
_PLAIN = r"""[^\s"'$`{}()\[\],;<>\\%*]++"""
# What begins with an operator lies between two strings, as in `"PASSWORD=" + value + ";"`.
_QUOTED = r"""(?![\s+,.%)\]}])(?:(?<=')[^'\n]{1,200}+|[^"$`{\\\n]{1,200}+)"""
_LITERAL_IN_CODE = re.compile(
    r"""(?<![\w-])(?P<name>\w[\w-]*+)(?:["']?\s*[:=]\s*(?P<quote>["'])|=|(?P<default>:[-=]))"""
    rf"""(?P<value>(?(quote)(?:{_PLAIN}|{_QUOTED})|{_PLAIN}))(?=(?(quote)(?P=quote)|(?(default)\}}|(?:[\s;"']|$))))"""
)
_SETTING = re.compile(r"\s*(?:- )?[\"']?(?P<name>[^=\s]+?)[\"']?\s*(?:=|: )\s*(?P<value>.*)")
_ELEMENT = re.compile(r"<(?P<name>[\w.-]+)>(?P<value>[^<]+)</(?P=name)>")
# A whole line, or the end of one that has no quote after the `#`, which could then be inside a string.
_COMMENT = re.compile(r"""^[ \t]*#(?!!).*$|[ \t]#[^\n"'`]*$""", re.M)
# The value of such a key is the name of a variable, a path or a choice.
_NAMES_A_SECRET = re.compile(r"(env_key|env_vars?|env_http_headers|_store|_method|_mode|_type)$")
_MASKER = SecretMasker()


@dataclass
class SecretScrubber:
    """A remover of the secrets in one file, with a method for each format. It keeps their names in `removed`."""

    removed: list[str] = field(default_factory=list)

    def profile(self, text: str) -> str:
        """Scrub a shell's start-up file.

        A secret's whole assignment goes, so that it cannot undo a granted variable.
        """

        def without(harmless: str, found: re.Match[str]) -> str:
            value = found["value"].strip("\"' ")
            is_fetched = "$" in value or "`" in value or value.startswith("(")
            if is_secret(found["name"], value) or (is_fetched and _is_secret_variable(found["name"])):
                self.removed.append(found["name"])
                return harmless
            return found[0]

        def assigned(found: re.Match[str]) -> str:
            if (kept := without("_withheld=", found)) != found[0]:
                return kept
            return f"{found['name']}={_ASSIGNMENT.sub(assigned, found['value'])}"  # as in an alias

        text = _ASSIGNMENT.sub(assigned, _COMMENT.sub("", text))
        return self.words(self.script(_FISH_ASSIGNMENT.sub(lambda found: without("true", found), text)))

    def script(self, text: str) -> str:
        """Scrub a program or a page of instructions, which may be a stranger's. Only a literal value is emptied."""

        def emptied(found: re.Match[str]) -> str:
            if not _is_secret_in_code(found["name"], found["value"]):
                return found[0].removesuffix(found["value"]) + _LITERAL_IN_CODE.sub(emptied, found["value"])
            self.removed.append(found["name"])
            return found[0].removesuffix(found["value"])

        return self._scrub_known_formats(_LITERAL_IN_CODE.sub(emptied, text))

    def lines(self, text: str) -> str:
        """Scrub a file with one setting a line, such as .npmrc, pip.conf or plain YAML. Comments go too."""
        kept = []
        for line in text.splitlines():
            if line.lstrip().startswith(("#", ";")):
                continue
            found = _SETTING.fullmatch(line)
            if found and self._is_secret_setting(found["name"], found["value"].strip("\"' ")):
                continue
            kept.append(f"{self.words(line)}\n")
        return "".join(kept)

    def xml(self, text: str) -> str:
        """Scrub an XML file, such as Maven's settings.xml. Comments go too."""

        def element(found: re.Match[str]) -> str:
            is_header = found["name"] == "value"
            if is_header or self._is_secret_setting(found["name"], found["value"].strip()):
                return f"<{found['name']}/>"
            return found[0]

        return self.words(_ELEMENT.sub(element, re.sub(r"<!--.*?-->", "", text, flags=re.S)))

    def table(self, value: Any, name: str = "") -> Any:
        """Scrub parsed JSON or TOML. Every literal header goes, since its name need not say what it is."""
        if _NAMES_A_SECRET.search(name):
            return value
        if isinstance(value, dict):
            is_headers = name.lower().endswith("headers")
            return {
                key: self.table(each, key)
                for key, each in value.items()
                if not (isinstance(each, str) and self._is_secret_setting(key, each, is_header=is_headers))
            }
        if isinstance(value, list):
            flags = [before if isinstance(before, str) and before[:2] == "--" else "" for before in ["", *value]]
            return [
                "" if flag and isinstance(each, str) and self._is_secret_setting(flag, each) else self.table(each)
                for flag, each in zip(flags, value, strict=False)
            ]
        if isinstance(value, str):
            return self.words(self.script(value))
        return value

    def words(self, text: str) -> str:
        """Scrub any text of the credentials in its URLs and command lines, and of tokens in well-known formats."""
        return self._scrub_known_formats(
            _CREDENTIAL_IN_COMMAND.sub(self._scrub_argument, _URL.sub(self._scrub_url, text))
        )

    def _is_secret_setting(self, name: str, value: str, *, is_header: bool = False) -> bool:
        key = name.rpartition(":")[2].lstrip("-")  # npm puts the registry before the key
        if _NAMES_A_SECRET.search(key) or has_reference(value):
            return False
        is_address = "://" in value  # which keeps all but its login
        is_header = is_header or key.upper().endswith("_HEADERS")
        is_login = key.lower() in ("_auth", "npmauthident", "passphrase", "authorization")
        if found := is_header or is_login or (not is_address and is_secret(key, value)):
            self.removed.append(name)
        return found

    def _scrub_url(self, url: re.Match[str]) -> str:
        def part(found: re.Match[str]) -> str:
            value = found["value"]
            is_token = is_secret(found["name"], value) if found["name"] else looks_random(value)
            return found[0].removesuffix(value) if is_token else found[0]

        login = url["login"] or ""
        host, slash, path = url["rest"].partition("/")
        keeps_login = "$" in login or (":" not in login and not url["scheme"].lower().endswith(("http://", "https://")))
        kept = f"{url['scheme']}{login if keeps_login else ''}{host}{slash}{_URL_PART.sub(part, path)}"
        if kept != url[0]:
            self.removed.append(f"the login of {host}")
        return kept

    def _scrub_argument(self, found: re.Match[str]) -> str:
        name = found["name"] or found["header"]
        if name and not (has_secret_name(name.lstrip("-")) and is_secret(name.lstrip("-"), found["value"])):
            return found[0]
        self.removed.append(name or "a password in a command")
        return f"{found['lead']}{found['quote']}withheld"

    def _scrub_known_formats(self, text: str) -> str:
        masked = _MASKER.mask(text)
        if masked.count(MASK) == text.count(MASK):
            return text
        self.removed.append("a token")
        return masked.replace(MASK, "withheld")


def _is_secret_in_code(name: str, value: str) -> bool:
    """Whether a literal in code is a secret.

    The test is stricter than for a setting, since code is full of keys and tokens that are none: `key = "name"`,
    `CACHE_KEY = "v2"`, `TOKEN_ENV = "GH_TOKEN"`.
    """
    if not (has_secret_name(name) and is_secret(name, value)):
        return False
    is_credential = re.search(r"PASS|SECRET|TOKEN$|API_?KEY", name) and not re.fullmatch(r"[A-Z_]+", value)
    return bool(is_credential) or looks_random(value)


def _is_secret_variable(name: str) -> bool:
    """Whether a variable that a command fills, such as `$(pass show …)`, is a credential."""
    return name.isupper() and has_secret_name(name) and not name.endswith(("_SOCK", "_FILE", "_DIR", "_PATH"))
