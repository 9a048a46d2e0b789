"""Checks what a person typed about a task, and turns it into the spec that the board stores."""

import math
import os
import re
import unicodedata
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from fleetlog.actors.host.git import branches_of, enclosing_repository
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.caps import parse_cap
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.validation import checked_free_of_secrets, checked_label, model_named
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.messages import MAX_MESSAGE_BYTES
from fleetlog.events.origins import WorkOrigin
from fleetlog.events.rules.parsing.task_lines import split_task_line
from fleetlog.events.rules.tasks import repeats
from fleetlog.events.tasks import TEAM_LIST, NotifyOn, Priority, TaskSpec
from fleetlog.events.text import Text

MAX_ITEMS = 200
_TERMS = ("priority", "starred", "due", "repeat", "max_usd", "max_tokens")


class TaskDraft(Struct, frozen=True, kw_only=True):
    """The fields to set on a new or an existing task. A field that is unset stays as it is, and None clears it."""

    title: str | UnsetType = UNSET
    agent: str | UnsetType = UNSET
    list: str | UnsetType = UNSET
    project: Path | UnsetType = UNSET
    notes: str | UnsetType | None = UNSET
    priority: Priority | UnsetType = UNSET
    starred: bool | UnsetType = UNSET
    due: datetime | UnsetType | None = UNSET
    repeat: str | UnsetType | None = UNSET
    from_completion: bool | UnsetType = UNSET
    tags: tuple[str, ...] | UnsetType = UNSET
    after: tuple[str, ...] | UnsetType = UNSET
    files: tuple[str, ...] | UnsetType = UNSET
    notify_on: NotifyOn | UnsetType = UNSET
    expects_signal: bool | UnsetType = UNSET
    script: str | UnsetType | None = UNSET
    model: str | UnsetType | None = UNSET
    max_usd: float | UnsetType | None = UNSET
    max_tokens: int | UnsetType | None = UNSET
    in_place: bool | UnsetType = UNSET
    branch: str | UnsetType | None = UNSET


def typed_draft(fleet: OpenInstance, typed: Mapping[str, Any]) -> TaskDraft:
    """Build a draft from fields as a person types them. An empty value, or "none", clears a field."""
    given = dict(typed)
    for name, value in typed.items():
        if name in ("due", "repeat", "script", "model", "branch") and (value or "").strip().lower() in ("", "none"):
            given[name] = None
        elif name == "due":
            given[name] = fleet.future_time(value)
        elif name in ("max_usd", "max_tokens"):
            given[name] = parse_cap(name, value)
        elif name == "project":
            given[name] = Path(value)
        elif name in ("after", "files", "tags"):
            given[name] = tuple(filter(None, value))
        elif (name, value) == ("priority", "none"):
            given[name] = "unset"
    return TaskDraft(**given)


def line_draft(fleet: OpenInstance, line: str) -> TaskDraft:
    """Build a draft from a title that may end in a time, a repeat and marks such as `!high`."""
    typed = split_task_line(line, fleet.now(), fleet.zone)
    return TaskDraft(
        title=typed.title,
        priority=typed.priority or UNSET,
        starred=typed.starred or UNSET,
        due=typed.due or UNSET,
        repeat=typed.repeat or UNSET,
    )


def blank_spec(fleet: OpenInstance, cwd: Path | None) -> TaskSpec:
    """Return the spec that a new task starts from, in the repository around `cwd` or else in the instance."""
    repository = enclosing_repository(cwd.resolve()) if cwd else None
    return TaskSpec(title=Text.of(""), list=TEAM_LIST, project=str(repository or fleet.instance.root))


def apply_draft(caller: Caller, spec: TaskSpec, draft: TaskDraft, cwd: Path | None) -> TaskSpec:
    """Check a draft, and return the spec with the draft applied."""
    changes: dict[str, Any] = {name: value for name, value in asdict(draft).items() if value is not UNSET}
    for name in ("tags", "after", "files"):
        if len(changes.get(name, ())) > MAX_ITEMS:
            raise Refused(f"A task can have {MAX_ITEMS} entries in {name}. Name a folder, or split the task.")
    if "agent" in changes and "list" in changes:
        raise Refused("An agent's tasks are in its own list. Give --agent or --list, not both.")
    if "agent" in changes:
        changes["list"] = caller.known_agent(changes.pop("agent"))
    elif "list" in changes and changes["list"] != TEAM_LIST:
        changes["list"] = checked_label(caller, "list", changes["list"])
    for name in ("title", "notes"):
        if name in changes:
            changes[name] = _text(name, changes[name])
    if "project" in changes:
        changes["project"] = _project(changes["project"])
    if changes.get("branch"):
        changes["branch"] = _branch(caller, changes["branch"], Path(changes.get("project", spec.project)))
    if "files" in changes:
        project = Path(changes.get("project", spec.project))
        changes["files"] = tuple(dict.fromkeys(_file(caller, file, project, cwd) for file in changes["files"]))
    if "tags" in changes:
        changes["tags"] = tuple(
            dict.fromkeys(checked_label(caller, "tag", tag.strip().lstrip("#")) for tag in changes["tags"])
        )
    if changes.get("model"):
        changes["model"] = model_named(caller, changes["model"])
    if changes.get("repeat"):
        changes |= _series(caller, changes["repeat"], changes.get("due", spec.due), changes.get("due"))
    if not spec.title.size or {"due", "repeat"} & changes.keys():  # a new task, or a new time for one
        changes["hops"] = caller.next_hop()
    _check_privileged_fields(caller, changes)
    changed = replace(spec, **changes)
    return replace(changed, work_origin=_origin_after(caller, spec, changed))


def _origin_after(caller: Caller, old: TaskSpec, new: TaskSpec) -> WorkOrigin | None:
    """Return a task's origin. A person takes a task over by changing when it runs or what it may spend."""
    if not caller.principal.agent:
        return None if any(getattr(old, name) != getattr(new, name) for name in _TERMS) else old.work_origin
    if has_new_series(old, new) and caller.answers_a_person:
        return None  # each of its times is an origin
    return old.work_origin if old.title.size else caller.work_origin


def has_new_series(old: TaskSpec, new: TaskSpec) -> bool:
    """Say whether a change makes a task repeat, or repeat at other times."""
    return bool(new.repeat) and (old.repeat, old.due, old.from_completion) != (new.repeat, new.due, new.from_completion)


def with_title_as_reminder(spec: TaskSpec) -> TaskSpec:
    """Make a title that was just typed the text of a reminder. Anyone reads titles, so a private one keeps none."""
    is_private = spec.reports_to and spec.reports_to.private
    title = Text.of("A private reminder") if is_private else spec.title
    return replace(spec, title=title, reminder=Text.of(f"⏰ Reminder: {spec.title.content}"))


def _series(fleet: OpenInstance, typed: str, due: datetime | None, start: datetime | None) -> dict[str, Any]:
    """Return the fields that a typed repeat sets: itself and, if it names a day or a time, its first due time."""
    now = fleet.now().astimezone(fleet.zone)
    repeat = repeats.normalise(typed, now, due)
    first = repeats.first_time(typed, now, due, start)
    return {"repeat": repeat, "due": first} if first else {"repeat": repeat}


def _check_privileged_fields(caller: Caller, changes: dict[str, Any]) -> None:
    scripts = caller.settings.scripts
    if (script := changes.get("script")) and script not in scripts:
        hint = did_you_mean(script, scripts) or " Allow it with `fleetlog config set scripts.NAME COMMAND`."
        raise Refused(f"The script {script!r} is not in fleet.toml's [scripts].{hint}")
    for name in ("max_usd", "max_tokens"):
        if (cap := changes.get(name)) is not None and not (math.isfinite(cap) and 0 < cap < 10**15):
            raise Refused(f"--{name.replace('_', '-')} is {cap}. Give a number above zero.")
    # With any of these, a run could buy itself more than the operator allowed.
    if changes.get("starred") or changes.get("script") or {"max_usd", "max_tokens", "model"} & changes.keys():
        caller.must_be_operator("star a task, change its caps or model, or schedule a script")
    # With any of these, it could reach files that it was not given.
    if {"project", "in_place", "branch"} & changes.keys():
        caller.must_be_operator("choose a task's project or branch, or let it work in place")


def _text(name: str, typed: str | None) -> Text | None:
    if not typed or not typed.strip():
        if name == "title":
            raise Refused("The task's title is empty. Say what is to be done.")
        return None
    if (text := Text.of(typed)).size > MAX_MESSAGE_BYTES:
        raise Refused(f"The task's {name} has {text.size:,} bytes, over the limit of 1 MiB. Name a file instead.")
    return text


def _project(folder: Path) -> str:
    if not (resolved := folder.expanduser().resolve()).is_dir():
        raise Refused(f"The project {folder} is not a folder. Check the path.")
    return unicodedata.normalize("NFC", str(resolved))


def _branch(fleet: OpenInstance, typed: str, project: Path) -> str:
    name = checked_free_of_secrets(fleet, typed).strip().removeprefix("refs/heads/")
    if "\0" in name or not enclosing_repository(project) or name not in branches_of(project):
        raise Refused(f"{project} has no branch {name[:100]!r}. Make it first, or name the project with --project.")
    return name


def _file(fleet: OpenInstance, typed: str, project: Path, cwd: Path | None) -> str:
    """Return a path relative to the project, the same for every spelling of it.

    A relative one counts from the working directory, if that is in the project.
    """
    spelled = unicodedata.normalize("NFC", checked_free_of_secrets(fleet, typed).strip().replace("\\", "/"))
    if not spelled or len(spelled) > 4096 or re.search(r"[\x00-\x1f*?]", spelled):
        raise Refused(f"{typed[:100]!r} is not the path of a file or folder. For a pattern, name the folder above it.")
    base = cwd.resolve() if cwd and cwd.resolve().is_relative_to(project) else project
    path = Path(os.path.realpath(base / Path(spelled).expanduser()))
    if not path.is_relative_to(project):
        raise Refused(f"{typed} is outside the task's project, {project}. Give its project with --project.")
    return path.relative_to(project).as_posix()
