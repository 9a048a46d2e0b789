"""Workflows as files: those that Fleetlog ships, and above them each layer's `.agents/workflows/`."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fleetlog.actors.instance.assets.layers import ConfigLayer, asset_files
from fleetlog.actors.instance.assets.reading import NAME, Fault, convert_checked, read_yaml_mapping
from fleetlog.events.errors import did_you_mean

BUILT_IN = ConfigLayer("built in", Path(__file__).parent, {"workflows": Path(__file__).with_name("built_in")})
MAX_STEPS = 50


class StepDefinition(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One step of a workflow's file, which becomes a task."""

    name: str = ""
    does: Literal["read", "build", "plan", "verify", "ship"] = "read"
    prompt: str = ""
    after: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    agent: str | None = None  # "any" for whoever is free
    model: str | None = None


class WorkflowDefinition(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The contents of a workflow's YAML file."""

    description: str = ""
    argument: str = ""  # what must be typed after its name, if anything must
    steps: tuple[StepDefinition, ...] = ()

    def faults(self) -> Iterator[Fault]:
        if not 0 < len(self.steps) <= MAX_STEPS:
            yield "steps", f"must be a list of 1 to {MAX_STEPS} steps."
            return
        names = [step.name.lower() for step in self.steps]
        for number, step in enumerate(self.steps, 1):
            if not NAME.fullmatch(step.name.lower()) or names.count(step.name.lower()) > 1:
                yield f"steps.{number}.name", "must be its own, of letters, digits and _ . - characters."
            if not step.prompt.strip() and step.does != "ship":
                yield f"steps.{number}.prompt", "is missing. Say what the agent is to do."
            for other in (each for each in step.after if each.lower() not in names):
                yield f"steps.{number}.after", f"names {other[:40]!r}, which is no step.{did_you_mean(other, names)}"
        try:
            TopologicalSorter({step.name.lower(): map(str.lower, step.after) for step in self.steps}).prepare()
        except CycleError as error:
            yield "steps", f"have a cycle: {' waits for '.join(reversed(error.args[1]))}. Drop one of those."


class WorkflowFile(Struct, frozen=True):
    """A workflow's file that was found in a layer, and is not read until it is used."""

    name: str
    layer: str
    file: Path

    def read(self) -> WorkflowDefinition:
        given = read_yaml_mapping(self.file, as_text=True)
        for key, steps in given.items():
            if key.lower() == "steps" and isinstance(steps, list):
                for step in steps:
                    _split_short_lists(step)
        definition = convert_checked(self.file, given, WorkflowDefinition, WorkflowDefinition.faults)
        steps = (replace(s, name=s.name.lower(), after=tuple(map(str.lower, s.after))) for s in definition.steps)
        return replace(definition, steps=tuple(steps))


def _split_short_lists(step: object) -> None:
    """Turn `after: a, b`, which is how people write a short list, into a list in place."""
    if not isinstance(step, dict):
        return
    for name, value in step.items():
        if name.lower() in ("after", "files") and isinstance(value, str):
            step[name] = value.replace(",", " ").split()


def workflows_in(layers: Sequence[ConfigLayer]) -> dict[str, WorkflowFile]:
    found = asset_files([BUILT_IN, *layers], "workflows", "*.[Yy][Aa][Mm][Ll]", "*.[Yy][Mm][Ll]")
    return {name: WorkflowFile(name, layer.name, file) for name, (layer, file) in found.items() if NAME.fullmatch(name)}
