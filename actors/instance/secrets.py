"""The secrets in .env, and the references to them in an agent's settings."""

import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from msgspec.structs import replace

from fleetlog.actors.instance.typed_files import read_typed
from fleetlog.events.errors import Refused
from fleetlog.events.log.codec import encode
from fleetlog.events.log.masking import Masker
from fleetlog.events.settings import Settings

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SECRET_NAME = re.compile(r"(^|_)(\w*KEY|\w*TOKEN|SECRETS?|PASS(WORD|WD)?|AUTH|CREDENTIALS?|PAT|DSN)($|_)", re.I)
_URL_PASSWORD = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")
_REFERENCE = re.compile(r"\$\{(\w+)\}")


def read_env_file(path: Path) -> dict[str, str]:
    values = dotenv_values(stream=StringIO(read_typed(path, path)), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def known_secrets(env_file: Mapping[str, str], settings: Settings, environ: Mapping[str, str]) -> set[str]:
    """All of .env but its paths, and whatever else goes by a secret's name or is the password in a URL."""
    in_env_file = {value for value in env_file.values() if not value.startswith(("/", "~/", "${secret:"))}
    return in_env_file | _named_secrets(env_file, environ, *(agent.env for agent in settings.agents.values()))


def _named_secrets(*environments: Mapping[str, str]) -> set[str]:
    return {found for variables in environments for pair in variables.items() for found in secrets_in(*pair)}


def secrets_in(name: str, value: str) -> list[str]:
    if "${secret:" in value:
        return []
    if _SECRET_NAME.search(name) and not _REFERENCE.search(value) and not Path(value).is_absolute():
        return [value]
    return [password for password in _URL_PASSWORD.findall(value) if not _REFERENCE.search(password)]


def without_secrets(settings: Settings, env_file: Mapping[str, str], environ: Mapping[str, str]) -> Settings:
    """Settings fit for the log: a secret that was typed into an agent's `env` becomes a reference to its place."""
    known = Masker(known_secrets(env_file, settings, environ))
    agents = {
        agent: replace(
            own,
            env={
                name: value
                if known.mask(value) == value and not secrets_in(name, value)
                else f"${{agents.{agent}.env.{name}}}"
                for name, value in own.env.items()
            },
        )
        for agent, own in settings.agents.items()
    }
    public = replace(settings, agents=agents)
    stored = encode(public)
    if Masker(_named_secrets(env_file, *(own.env for own in settings.agents.values()))).mask_bytes(stored) != stored:
        raise Refused(
            "fleet.toml holds a secret outside an agent's env, from where it would reach the log or a command line."
            ' Pass it as agents.NAME.env.VAR = "${VAR}" instead.'
        )
    return public


def expanded(text: str, agent: str, env_file: Mapping[str, str], environ: Mapping[str, str]) -> str:
    def expand(reference: re.Match[str]) -> str:
        value = env_file.get(reference[1], environ.get(reference[1]))
        if value is None:
            raise Refused(f"agents.{agent} refers to {reference[0]}, which is not set. Add it to .env.")
        return value

    return _REFERENCE.sub(expand, text)
