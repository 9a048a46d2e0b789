"""Reads definitions as people write them, and checks them field by field so that every error is reported at once."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct, inspect

from fleetlog.actors.instance.text_files import read_text_file
from fleetlog.events.errors import Refused, did_you_mean

if TYPE_CHECKING:
    from yaml import Node

T = TypeVar("T", bound=Struct)
Fault = tuple[str, str]  # a field, and what is wrong with it

NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,62}")
_MAX_DEPTH = 20
_MAX_PARTS = 10_000
_LAYOUT = re.compile(r"^[ \xa0-]*(?:[\w.-]+:[ \xa0]+)?", re.MULTILINE)
_NULLS = (None, "", "~", "null", "Null", "NULL")
_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_fields_of = cache(msgspec.structs.fields)
_info_of = cache(inspect.type_info)


class YamlSyntaxError(Refused):
    """Text that is not YAML, as opposed to YAML that is over a limit."""


def read_definition(file: Path) -> str:
    """Read a definition's text without NULs. A missing file is empty."""
    return (read_text_file(file, file) or "").replace("\0", "")


def read_table(file: Path) -> dict[str, Any]:
    """Read a JSON or TOML file as a table. A missing file is empty."""
    try:
        text = read_definition(file).strip()
        return {**(tomllib.loads(text) if file.suffix == ".toml" else json.loads(text or "{}"))}
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(f"{file} cannot be read: {error}. Correct it.") from None


def read_yaml_mapping(file: Path, text: str | None = None, *, as_text: bool = False) -> dict[str, Any]:
    """Parse a YAML mapping from a file, or from `text` if that is given.

    With `as_text` no value becomes a number or a boolean, so that `1.10` and `no` stay as they are.
    """
    import yaml

    text = _with_plain_spaces(read_definition(file) if text is None else text)
    # The loaders that are written in C are much faster, and a home can have a thousand skills.
    base, safe = (yaml.CBaseLoader, yaml.CSafeLoader) if yaml.__with_libyaml__ else (yaml.BaseLoader, yaml.SafeLoader)
    depth = 0
    not_plain = f"{file} has an alias, or is nested over {_MAX_DEPTH} deep. Write it out plainly."
    try:
        for number, event in enumerate(yaml.parse(text, base)):
            if number > _MAX_PARTS:
                raise Refused(f"{file} has over {_MAX_PARTS:,} keys and values. Split it.")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
                raise Refused(not_plain)
        _must_be_unique(file, yaml.compose(text, base))
        found = yaml.load(text, base if as_text else safe) or {}
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        if mark and mark.line > text.rstrip().count("\n"):  # the parser ran past the last line
            raise YamlSyntaxError(f"{file} has a bracket or a quote that is never closed. Close it.") from None
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).partition("\n")[0].split())
        if "nesting depth" in problem:  # libyaml's own limit, which its scanner meets as it reads ahead
            raise Refused(not_plain) from None
        raise YamlSyntaxError(
            f"{file}{line}: {problem}. Indent with spaces, and quote a value that holds `: `."
        ) from None
    if not isinstance(found, dict):
        raise YamlSyntaxError(f"{file} is not a list of `key: value` lines. Write it as one.")
    return {str(key): value for key, value in found.items()}


def _with_plain_spaces(text: str) -> str:
    """Replace the no-break spaces of text copied from a web page, which YAML takes for letters of a key."""
    return _LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), text)


def _must_be_unique(file: Path, node: "Node | None") -> None:
    """Refuse a repeated key. PyYAML would keep the last one, and so silently drop a whole block."""
    seen = set[str]()
    for each in node.value if node and isinstance(node.value, list) else ():
        key, inner = each if isinstance(each, tuple) else (None, each)
        if key and (name := str(key.value)) in seen:
            raise YamlSyntaxError(f"{file}, line {key.start_mark.line + 1}: {name[:40]} is there twice. Join the two.")
        if key:
            seen.add(name)
        _must_be_unique(file, inner)


def convert_checked(
    file: Path, data: dict[str, Any], kind: type[T], more: Callable[[T], Iterable[Fault]] = lambda _: ()
) -> T:
    """Convert data to a struct, or raise Refused with all of its faults.

    Every field of `kind` has a default, which stands in for a wrong value while `more` looks for other faults.
    """
    faults = list[Fault]()
    found = _struct(data, kind, "", faults)
    named = {re.split(r"\[", field)[0] for field, _ in faults}
    faults += [(field, why) for field, why in more(found) if not any(f"{field}.".startswith(f"{n}.") for n in named)]
    if faults:
        raise Refused(" ".join(f"{file}: {field} {why}" for field, why in faults))
    return found


def _struct(data: dict[str, Any], kind: type[T], at: str, faults: list[Fault]) -> T:
    given = {str(key).lower(): value for key, value in data.items() if value not in _NULLS}
    values = {}
    fields = _fields_of(kind)
    for field in fields:
        if field.name in given:
            try:
                values[field.name] = _value(given[field.name], field.type, f"{at}{field.name}", faults)
            except msgspec.ValidationError as error:
                faults.append((f"{at}{field.name}", f"is wrong: {str(error).replace('`$', '`')}."))
    names = [field.name for field in fields]
    if kind.__struct_config__.forbid_unknown_fields:
        faults += [(f"{at}{key}", f"is no field.{did_you_mean(key, names)}") for key in given if key not in names]
    return kind(**values)


def _value(value: Any, kind: Any, at: str, faults: list[Fault]) -> Any:
    info = _info_of(kind)
    if isinstance(info, inspect.UnionType) and len(info.types) == 2 and info.includes_none:
        info = next(each for each in info.types if not isinstance(each, inspect.NoneType))
    if isinstance(info, inspect.StructType) and isinstance(value, dict):
        return _struct(value, info.cls, f"{at}.", faults)
    if (
        isinstance(info, inspect.VarTupleType)
        and isinstance(info.item_type, inspect.StructType)
        and isinstance(value, list)
    ):
        return tuple(_value(item, info.item_type.cls, f"{at}.{number}", faults) for number, item in enumerate(value, 1))
    if isinstance(info, inspect.LiteralType) and (value := str(value).strip().lower()) not in info.values:
        raise msgspec.ValidationError(f"{value[:40]!r} is none of {', '.join(map(str, info.values))}")
    if isinstance(info, inspect.BoolType) and isinstance(value, str):
        value = _BOOLEANS.get(value.lower(), value)
    return msgspec.convert(value, kind, strict=False)
