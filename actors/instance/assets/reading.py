"""Definitions as people write them, checked field by field so that every error is told at once."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, inspect

from fleetlog.actors.instance.vault import read_note
from fleetlog.events.errors import Refused, did_you_mean

T = TypeVar("T", bound=Struct)
Fault = tuple[str, str]  # a field, and what is wrong with it

NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,62}")
_DEEPEST = 20
_FRONT = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def text_of(file: Path) -> str:
    return (read_note(file.parent, str(file)) or "").replace("\0", "")


def mapping_in(file: Path, text: str | None = None, *, as_text: bool = False) -> dict[str, Any]:
    """With `as_text` no value is taken for a number or a truth, so that `1.10` and `no` stay as they are."""
    import yaml

    text, depth = text_of(file) if text is None else text, 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent) or depth > _DEEPEST:
                raise Refused(f"{file} has an alias, or is nested over {_DEEPEST} deep. Write it out plainly.")
        found = yaml.load(text, yaml.BaseLoader if as_text else yaml.SafeLoader) or {}
    except (yaml.YAMLError, ValueError) as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = getattr(error, "problem", None) or "it cannot be read"
        raise Refused(f"{file}{line}: {problem}. Indent with spaces, and quote a value that holds `: `.") from None
    if not isinstance(found, dict):
        raise Refused(f"{file} is not a list of `key: value` lines. Write it as one.")
    return {str(key): value for key, value in found.items()}


def front_and_body(file: Path) -> tuple[dict[str, Any], str]:
    if not (found := _FRONT.match(text := text_of(file))):
        return {}, text.strip()
    return mapping_in(file, "\n" * text.count("\n", 0, found.start(1)) + found[1]), text[found.end() :].strip()


def checked(file: Path, data: dict[str, Any], kind: type[T], more: Callable[[T], Iterable[Fault]] = lambda _: ()) -> T:
    """Every field of `kind` has a default, which stands in for a wrong value while `more` looks for other faults."""
    faults = list[Fault]()
    found = _struct(data, kind, "", faults)
    named = {re.split(r"\[", field)[0] for field, _ in faults}
    faults += [(field, why) for field, why in more(found) if not any(f"{field}.".startswith(f"{n}.") for n in named)]
    if faults:
        raise Refused(" ".join(f"{file}: {field} {why}" for field, why in faults))
    return found


def _struct(data: dict[str, Any], kind: type[T], at: str, faults: list[Fault]) -> T:
    given, values = {str(key).lower(): value for key, value in data.items() if value not in (None, "")}, {}
    for field in (fields := msgspec.structs.fields(kind)):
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
    return msgspec.convert(value, kind, strict=False)
