"""`${secret:PROVIDER:REF}`: a secret that a password manager's program prints."""

import math
import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from threading import Lock

from msgspec import Struct, field

from fleetlog.actors.instance.assets.layers import WORKSPACE, ConfigLayer
from fleetlog.actors.instance.assets.reading import Fault, convert_checked, read_yaml_mapping
from fleetlog.events.errors import Refused

REFERENCE = re.compile(r"\$\{secret:([^:}]+):([^}]+)\}")
FILE = "secret-providers.yaml"
_TIMEOUT_S = 60
_CACHE_S, _FAILURE_CACHE_S = 3600, 10

_lock = Lock()
_cache: dict[tuple[str, ...], tuple[float, str | Refused]] = {}
# Every secret that this process was given, for its maskers. It is replaced, never changed, so any thread can read it.
revealed: frozenset[str] = frozenset()


class SecretLookupCommands(Struct, frozen=True, forbid_unknown_fields=True):
    """The command that prints a secret, and other commands for particular references."""

    default: tuple[str, ...] = ()
    overrides: dict[str, tuple[str, ...]] = field(default_factory=dict)


class SecretProvidersFile(Struct, frozen=True):
    """The contents of a layer's secret-providers.yaml."""

    providers: dict[str, object] = field(default_factory=dict)


def reveal(*secrets: str) -> None:
    """Add secrets to those that this process must mask."""
    global revealed
    revealed = revealed.union(secrets)


def forget(*, before: float) -> None:
    """Drop the cached answers that were fetched before a time of the monotonic clock."""
    with _lock:
        for argv in [argv for argv, (fetched_at, _) in _cache.items() if fetched_at < before]:
            del _cache[argv]


def resolve_secrets(text: str, layers: Sequence[ConfigLayer], environ: Mapping[str, str]) -> str:
    """Replace each ${secret:PROVIDER:REF} in a text with the secret."""
    if "${secret:" in REFERENCE.sub("", text):
        raise Refused("A reference to a secret is not whole. Write it as ${secret:PROVIDER:REF}.")
    return REFERENCE.sub(lambda found: _fetch(found[0], _command(found[1], found[2], layers), environ), text)


def _command(name: str, ref: str, layers: Sequence[ConfigLayer]) -> tuple[str, ...]:
    """Return the command that prints a secret. A project cannot define a provider, since that is a program to run."""
    files = [layer.folders[""] / FILE for layer in layers if "" in layer.folders and layer.name != WORKSPACE]
    for file in reversed(files):
        written = read_yaml_mapping(file, as_text=True)
        entries = convert_checked(file, written, SecretProvidersFile).providers
        if not entries and name in written:
            raise Refused(f"{file}: {name} is not under `providers:`. Put that line above it, and indent it.")
        if (entry := next((each for key, each in entries.items() if key.lower() == name.lower()), None)) is not None:
            provider = _provider(file, name, entry)
            if not (template := provider.overrides.get(ref) or provider.default):
                raise Refused(f"{file}: the provider {name} has no override for {ref}, and no default. Add one.")
            if ref.startswith("-"):
                raise Refused(f"The reference {ref[:40]!r} would be taken for an option. Name it without a dash.")
            return tuple(os.path.expanduser(word).replace("{ref}", ref) for word in template)  # noqa: PTH111
    raise Refused(f"There is no secret provider {name!r}. Add it to {files[0] if files else FILE}.")


def _provider(file: Path, name: str, entry: object) -> SecretLookupCommands:
    try:
        return convert_checked(
            file, entry if isinstance(entry, dict) else {"default": entry}, SecretLookupCommands, _faults
        )
    except Refused as refusal:
        message = str(refusal).replace(f"{file}: ", f"{file}: providers.{name}.")
        raise Refused(
            f'{message} A command is a list with {{ref}} in quotes, such as [pass, show, "{{ref}}"].'
        ) from None


def _faults(provider: SecretLookupCommands) -> Iterator[Fault]:
    yield from (
        (f"overrides.{ref}", "is empty. Give a command.") for ref, argv in provider.overrides.items() if not argv
    )


def _fetch(reference: str, argv: tuple[str, ...], environ: Mapping[str, str]) -> str:
    with _lock:
        fetched_at, answer = _cache.get(argv, (-math.inf, ""))
        if time.monotonic() - fetched_at >= (_CACHE_S if isinstance(answer, str) else _FAILURE_CACHE_S):
            answer = _run_provider(reference, argv, environ)
            _cache[argv] = time.monotonic(), answer
        if isinstance(answer, Refused):
            raise Refused(*answer.args)
        reveal(answer)
        return answer


def _run_provider(reference: str, argv: tuple[str, ...], environ: Mapping[str, str]) -> str | Refused:
    """Run a provider's command. An error never quotes its output, since that may hold the secret."""
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=environ, timeout=_TIMEOUT_S)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        why = getattr(error, "strerror", None) or f"no answer in {_TIMEOUT_S} s"
        return Refused(f"Cannot get {reference} from {argv[0]}: {why}. Check that it is installed and unlocked.")
    if done.returncode or not (secret := done.stdout.decode(errors="replace").rstrip("\r\n")) or "\0" in secret:
        how = f"exited with {done.returncode}" if done.returncode else "printed no usable value"
        return Refused(f"Cannot get {reference}: {argv[0]} {how}. Run it by hand to see why.")
    return secret
