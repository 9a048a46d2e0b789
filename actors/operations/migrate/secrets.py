"""Adding variables to .env."""

import re
from collections.abc import Mapping
from io import StringIO
from itertools import count

from dotenv.parser import parse_stream

from fleetlog.actors.instance.atomic import replace_file
from fleetlog.actors.instance.secrets import read_env_file
from fleetlog.actors.operations.migrate.migration import Migration
from fleetlog.events.secret_shapes import is_secret


def name_for_secret(wished: str, secret: str, taken: Mapping[str, str]) -> str:
    """Choose a free variable's name under which a secret stays masked, which a password under DB_URL would not."""
    name = wished if is_secret(wished, secret) else f"{wished}_PASSWORD"
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in names if taken.get(each, secret) == secret)


def carry_secrets(move: Migration, wished: Mapping[str, str], guessed: set[str]) -> None:
    """A value whose name is taken is kept under another, since only what is in .env stays masked."""
    file = move.caller.instance.env_file
    current, new = read_env_file(file), dict[str, str]()
    for name, value in wished.items():
        is_known = move.brought(f".env/{name}")
        if current.get(name) == value or (is_known and name not in current):
            continue
        if not current.get(name) or (name in guessed and not is_known):
            new[name] = value
        elif value not in current.values():
            spare = next(each for n in count(1) if (each := f"IMPORTED_{n}_{name}") not in current)
            new[spare] = value
            move.leave_out(f"{name} has another value in .env, which stays. The imported one is there as {spare}.")
    if new and move.adds("variable", len(new)):
        lines = parse_stream(StringIO(file.read_text("utf-8-sig") if file.exists() else ""))
        kept = "".join(line.original.string for line in lines if line.key not in new).rstrip("\n")
        added = "".join(f"{name}={_quoted(value)}\n" for name, value in new.items())
        replace_file(file, f"{kept}\n{added}".lstrip("\n").encode())
        file.chmod(0o600)
        move.caller.refresh_settings()
    move.remember([move.key(f".env/{name}") for name in wished])


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./:@+=,-]+", value):
        return value
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
