"""The broker's configuration, which is its whole allow-list."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from fleetlog.actors.instance.assets.reading import Fault, convert_checked, read_yaml_mapping
from fleetlog.actors.instance.assets.sidecars import ContainerSpec
from fleetlog.actors.instance.secrets import VARIABLE
from fleetlog.events.errors import Refused

_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)
_YES = ("true", "yes", "on", "1")
_NO = ("false", "no", "off", "0")


class BrokerParameterEffect(Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments and the variables that parameters add to a verb's command."""

    append_command: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)


class BrokerParameter(Struct, frozen=True, forbid_unknown_fields=True):
    """One parameter of a verb: a boolean, or a choice among fixed values."""

    name: str = ""
    type: Literal["boolean", "enum"] | None = None
    description: str = ""
    required: bool = False
    default: str | None = None
    when_true: BrokerParameterEffect = BrokerParameterEffect()
    values: tuple[str, ...] = ()
    append_value: bool = False
    env_var: str | None = None

    @property
    def choices(self) -> tuple[object, ...]:
        return self.values if self.type == "enum" else (True, False)

    @property
    def default_value(self) -> object:
        """The value that applies when a caller gives none."""
        return self.default if self.type == "enum" else (self.default or "").lower() in _YES

    def faults(self) -> Iterator[Fault]:
        if not _NAME.fullmatch(self.name):
            yield "name", "is missing, or has other characters than letters, digits, - and _."
        if not self.type:
            yield "type", "is missing. Write boolean or enum."
        if self.type == "enum" and not (self.values and (self.append_value or self.env_var)):
            yield "values", "are needed for an enum, with append_value or env_var."
        if self.type == "enum" and self.default not in (None, *self.values):
            yield "default", "is not among the values."
        if self.type == "boolean" and self.default and self.default.lower() not in (*_YES, *_NO):
            yield "default", "is neither true nor false."
        if self.type == "boolean" and self.when_true == BrokerParameterEffect():
            yield "when_true", "is missing. Give it an append_command or an env."
        if not all(map(VARIABLE.fullmatch, (*self.when_true.env, self.env_var or "_"))):
            yield "env", "has a name that is no variable's."


class BrokerCommandSpec(ContainerSpec, frozen=True, kw_only=True):
    """One command that the broker offers to an agent."""

    name: str = ""
    workdir: str | None = None
    timeout_seconds: Annotated[int, Meta(ge=1, le=3600)] = 280
    params: tuple[BrokerParameter, ...] = ()

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of its MCP tool's arguments."""
        kinds = {"boolean": {"type": "boolean"}}
        properties = {
            p.name: {"description": p.description, **kinds.get(p.type or "", {"type": "string", "enum": p.values})}
            for p in self.params
        }
        required = [each.name for each in self.params if each.required]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def effect(self, given: Mapping[str, object]) -> BrokerParameterEffect:
        """Return what a call's arguments add to the command.

        Nothing that a caller sends becomes part of it: a value only picks among what the file says.
        """
        if unknown := given.keys() - {each.name for each in self.params}:
            raise Refused(f"{self.name} has no parameter {min(unknown)[:40]!r}.")
        words: list[str] = []
        env = dict(self.env)
        for each in self.params:
            value = given.get(each.name, each.default_value)
            if value is None and not each.required:
                continue
            is_a_choice = isinstance(value, str | bool) and value in each.choices
            if not is_a_choice or (each.required and each.name not in given):
                raise Refused(f"{each.name} must be one of: {', '.join(each.values or ('true', 'false'))}.")
            if value is True:
                words += each.when_true.append_command
                env |= each.when_true.env
            elif isinstance(value, str):
                if each.append_value:
                    words.append(value)
                if each.env_var:
                    env[each.env_var] = value
        return BrokerParameterEffect(tuple(words), env)


class CommandBrokerConfig(Struct, frozen=True):
    """The broker's file: its verbs, and the images that they may use."""

    allowed_images: tuple[str, ...] = ()
    commands: tuple[BrokerCommandSpec, ...] = ()

    def faults(self) -> Iterator[Fault]:
        if not self.commands:
            yield "commands", "is missing. List at least one."
        for number, verb in enumerate(self.commands, 1):
            found = list(verb.faults())
            found += [(f"params.{n}.{at}", why) for n, each in enumerate(verb.params, 1) for at, why in each.faults()]
            if not _NAME.fullmatch(verb.name) or verb.name in (each.name for each in self.commands[: number - 1]):
                found.append(
                    ("name", "is missing, is there twice, or has other characters than letters, digits, - and _.")
                )
            if verb.image and verb.image not in self.allowed_images:
                found.append(("image", "is not among allowed_images."))
            if not verb.image and (not verb.command or verb.networks or verb.resources.memory):
                found.append(
                    ("image", "is missing. Without one, a worker needs a command, and has no networks or resources.")
                )
            if any(word != "workspace" for word, _, _ in verb.mounted()):
                found.append(("mounts", "can hold only the workspace."))
            if any("${secret:" in value for value in verb.env.values()):
                found.append(("env", "cannot hold a secret, since a worker runs the agent's code."))
            yield from ((f"commands.{number}.{at}", why) for at, why in found)


def read_verbs(file: Path) -> dict[str, BrokerCommandSpec]:
    """Read and check a broker's file, and return its verbs by name."""
    if not file.is_file():
        raise Refused(f"There is no file {file}. Give the broker's configuration.")
    config = convert_checked(
        file, read_yaml_mapping(file, as_text=True), CommandBrokerConfig, CommandBrokerConfig.faults
    )
    return {verb.name: verb for verb in config.commands}
