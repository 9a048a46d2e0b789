"""Reads definitions as people write them, and checks them field by field so that every error is reported at once."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct, inspect

from fleetlog.actors.instance.vault import read_note
from fleetlog.events.errors import Refused, did_you_mean

if TYPE_CHECKING:
    from yaml import Node

T = TypeVar("T", bound=Struct)
Fault = tuple[str, str]  # a field, and what is wrong with it

NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,62}")
_MAX_DEPTH = 20
_MAX_PARTS = 10_000
_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_OPEN_FRONT = re.compile(r"\s*---[ \t]*\n\s*[\w-]+:")
_PROSE = re.compile(r"^(description|argument-hint|when_to_use):[ \t]+(.*(?:\n[ \t]+.*)*)", re.IGNORECASE | re.MULTILINE)
_LAYOUT = re.compile(r"^[ \xa0-]*(?:[\w.-]+:[ \xa0]+)?", re.MULTILINE)
_FENCE_END = re.compile(r"(?<=^```!)[ \t]+$", re.MULTILINE)  # unseen, it would keep a shell block from running
_NULLS = (None, "", "~", "null", "Null", "NULL")
_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def read_definition(file: Path) -> str:
    """Read a definition's text without NULs. A missing file is empty."""
    return (read_note(file.parent, str(file)) or "").replace("\0", "")


def read_yaml_mapping(file: Path, text: str | None = None, *, as_text: bool = False) -> dict[str, Any]:
    """Parse a YAML mapping from a file, or from `text` if that is given.

    With `as_text` no value becomes a number or a boolean, so that `1.10` and `no` stay as they are.
    """
    import yaml

    text = _with_plain_spaces(read_definition(file) if text is None else text)
    depth = 0
    try:
        for number, event in enumerate(yaml.parse(text, yaml.BaseLoader)):
            if number > _MAX_PARTS:
                raise Refused(f"{file} has over {_MAX_PARTS:,} keys and values. Split it.")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _MAX_DEPTH:
                raise Refused(f"{file} has an alias, or is nested over {_MAX_DEPTH} deep. Write it out plainly.")
        _must_be_unique(file, yaml.compose(text, yaml.BaseLoader))
        found = yaml.load(text, yaml.BaseLoader if as_text else yaml.SafeLoader) or {}
    except (yaml.YAMLError, ValueError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).partition("\n")[0].split())
        raise Refused(f"{file}{line}: {problem}. Indent with spaces, and quote a value that holds `: `.") from None
    if not isinstance(found, dict):
        raise Refused(f"{file} is not a list of `key: value` lines. Write it as one.")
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
            raise Refused(f"{file}, line {key.start_mark.line + 1}: {name[:40]} is there twice. Join the two.")
        if key:
            seen.add(name)
        _must_be_unique(file, inner)


def read_front_matter(file: Path) -> tuple[dict[str, Any], str]:
    """Split a Markdown file into its parsed front matter and its body."""
    text = _FENCE_END.sub("", read_definition(file))
    if not (found := _FRONT.match(text)):
        if _OPEN_FRONT.match(text):
            raise Refused(f"{file}: its front matter does not end. Put a line of --- below it.")
        return {}, text.strip()
    front = _PROSE.sub(lambda entry: _as_prose(file, entry), _with_plain_spaces(found[1]))
    lines = "\n" * text.count("\n", 0, found.start(1)) + front
    return {_normalised_key(key): value for key, value in read_yaml_mapping(file, lines).items()}, text[
        found.end() :
    ].strip()


def portable_skill_text(file: Path, name: str) -> str | None:
    """Return a skill's text in the form that every agent CLI can read, or None if it has that form already."""
    import yaml

    front, body = read_front_matter(file)
    front["name"] = name
    found = _FRONT.match(read_definition(file))
    with suppress(yaml.YAMLError, ValueError):
        if file.name == "SKILL.md" and found and found[0].startswith("---\n") and yaml.safe_load(found[1]) == front:
            return None
    return f"---\n{yaml.safe_dump(front, allow_unicode=True, sort_keys=False, width=2**20)}---\n\n{body}\n"


def _as_prose(file: Path, entry: re.Match[str]) -> str:
    """Quote a value such as `description: Use it when: …`, which the agent CLIs accept and YAML does not."""
    with suppress(Refused):
        if isinstance(read_yaml_mapping(file, entry[0])[entry[1]], str | None):
            return entry[0]
    return f"{entry[1]}: {json.dumps(' '.join(entry[2].split()), ensure_ascii=False)}" + "\n" * entry[2].count("\n")


def _normalised_key(key: str) -> str:
    if re.fullmatch(r"disallowed[-_]?tools", key, re.IGNORECASE):
        return "disallowedTools"
    return key.lower() if key.istitle() or key.isupper() else key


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
    fields = msgspec.structs.fields(kind)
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
    info = inspect.type_info(kind)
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
