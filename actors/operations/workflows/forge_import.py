"""Bringing in forge-orchestrator's board and knowledge, which are only read."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from fleetlog.actors.instance.assets.reading import read_definition
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.memory.knowledge import FactDraft, write_fact
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.operations.workflows.drafts import PlanItemDraft, digest, items_of
from fleetlog.actors.operations.workflows.planning import plan_in
from fleetlog.actors.operations.workflows.progress import all_workflows
from fleetlog.actors.operations.workflows.projects import project_around
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.rules.workflows.plans import add_items, topological_order
from fleetlog.events.tasks import TaskAdded, TaskCompleted, TaskParked
from fleetlog.events.text import Text
from fleetlog.events.workflows import PlanItem

T = TypeVar("T")
_STATUSES = ("pending", "assigned", "inprogress", "completed", "failed", "blocked")
_RUNNERS = ("claude", "codex")


class _ForgeOrchestratorTask(Struct, kw_only=True):
    id: str
    title: str
    description: str | None = None
    status: str = "pending"
    assigned_to: str | None = None
    depends_on: list[str] | None = None
    locked_files: list[str] | None = None
    acceptance_criteria: list[str] | None = None
    parent_task: str | None = None
    phase: str | None = None

    def __post_init__(self) -> None:
        self.id = self.id.strip().upper()
        self.status = "".join(filter(str.isalpha, self.status.lower()))
        if self.status not in _STATUSES:
            raise ValueError(f"Its status is none of {', '.join(_STATUSES)}")


class _ForgeOrchestratorFact(Struct, kw_only=True):
    title: str
    content: str
    category: str | None = None
    source: str | None = None
    task_id: str | None = None
    tags: list[str] | None = None


class ForgeToolImportReport(Struct):
    """What an import from forge added, and the records that it left out."""

    project: str
    tasks: dict[str, str] = field(default_factory=dict)  # each new task's id here, by its id in forge
    facts: int = 0
    problems: list[str] = field(default_factory=list)


def import_forge(caller: Caller, typed: Path, *, dry_run: bool = False) -> ForgeToolImportReport:
    """Import a project's `.forge/`.

    A record that is faulty is left out and named. A second import adds only what is new.
    """
    caller.must_be_operator("import a board")
    forge = typed.expanduser().resolve() / ("" if typed.resolve().name == ".forge" else ".forge")
    if not any((forge / name).is_dir() for name in ("tasks", "knowledge")):
        raise Refused(f"{forge} has no tasks/ and no knowledge/. Name the project that forge was run in.")
    found = ForgeToolImportReport(project_around(forge.parent))
    tasks = {task.id: task for task in _read_each(forge.glob("tasks/*.[jJ][sS][oO][nN]"), _task_in, found.problems)}
    ids = _import_tasks(caller, found, tasks, dry_run=dry_run)
    files = [file for file in forge.glob("knowledge/*/*") if _holds_knowledge(file)]
    for file, entry in _read_each(iter(files), lambda file: (file, _knowledge_in(file)), found.problems):
        key = f"forge/{digest(found.project, entry.title, entry.content)}"
        if caller.is_key_used(key):
            continue
        category = entry.category or file.parent.name
        task = ids.get((entry.task_id or "").upper())
        fact = FactDraft(
            title=entry.title,
            content=entry.content,
            category=category,
            source=entry.source,
            task=task,
            tags=entry.tags or (),
        )
        try:
            if not dry_run:
                write_fact(caller, fact, key)
            found.facts += 1
        except Refused as refusal:
            found.problems.append(f"{file}: {refusal}")
    return found


def _import_tasks(
    caller: Caller, found: ForgeToolImportReport, tasks: dict[str, _ForgeOrchestratorTask], *, dry_run: bool
) -> dict[str, str]:
    after = {
        name: [each.strip().upper() for each in (*(t.depends_on or ()), *filter(None, [t.parent_task]))]
        for name, t in tasks.items()
    }
    topological_order(after)
    found.problems += [
        f"{name} waited for {each}, which is not there." for name in after for each in after[name] if each not in tasks
    ]
    plans = [each for each in all_workflows(caller) if each.begun.project == found.project]
    known = {member.role.key: task for plan in plans for task, member in plan.members.items()}
    items = {name: _item(caller, task, after[name]) for name, task in tasks.items() if _key(name) not in known}
    names = {_key(name): name for name in tasks}
    folds = StateTracker(caller.log)
    scheduler = fold_scheduler_state(folds)

    def rule() -> list[Event]:
        plan, events = plan_in(caller, scheduler.board, found.project)
        found.tasks.clear()
        for added in add_items(scheduler.board, plan.id, found.project, list(items.values()), known):
            task = tasks[names[added.spec.role.key if added.spec.role else ""]]
            found.tasks[task.id] = added.task
            events += _events_of_task(caller, added, task)
        return events if items and not dry_run else []

    folds.decide(rule, caller.by)
    return {name: known[key] for key, name in names.items() if key in known} | found.tasks


def _events_of_task(caller: Caller, added: TaskAdded, task: _ForgeOrchestratorTask) -> list[Event]:
    wanted = (task.assigned_to or "").strip().lower()
    agents = caller.settings.agents
    with_that_runner = [
        name for name, agent_settings in agents.items() if wanted in _RUNNERS and agent_settings.runner == wanted
    ]
    agent = wanted if wanted in agents else next(iter(with_that_runner), None)
    spec = added.spec
    phase = (task.phase or "").strip().lower()
    role = spec.role and replace(spec.role, digest="", kind="verify" if phase == "verify" else "build")
    tags = ("forge", phase) if phase in ("verify", "fix", "uat", "ship") else ("forge",)
    events: list[Event] = [replace(added, spec=replace(spec, list=agent or spec.list, tags=tags, role=role))]
    if task.status == "completed":
        events.append(TaskCompleted(task=added.task, agent=agent or caller.by, title=spec.title))
    elif task.status == "failed":
        reason = Text.of(f"It had failed in forge. `fleetlog task release {added.task}` tries again.")
        events.append(TaskParked(task=added.task, reason=reason, runs=0, cost_usd=None))
    return events


def _key(name: str) -> str:
    return digest("forge", name)


def _item(fleet: OpenInstance, task: _ForgeOrchestratorTask, after: list[str]) -> PlanItem:
    files = [file for file in task.locked_files or () if fleet.log.masker.mask(file) == file]
    [item] = items_of([replace(_draft(task), files=files)])
    return replace(item, key=_key(task.id), after=tuple(map(_key, dict.fromkeys(after))))


def _draft(task: _ForgeOrchestratorTask) -> PlanItemDraft:
    return PlanItemDraft(
        title=task.title,
        description=task.description,
        criteria=task.acceptance_criteria or [],
        files=task.locked_files or [],
    )


def _task_in(file: Path) -> _ForgeOrchestratorTask:
    task = msgspec.json.decode(read_definition(file), type=_ForgeOrchestratorTask)
    items_of([_draft(task)])  # refuses a faulty task
    return task


def _holds_knowledge(file: Path) -> bool:
    """Say whether to read a file. Forge writes each entry twice, and the Markdown counts only if it has no JSON."""
    return file.suffix.lower() == ".json" or (file.suffix.lower() == ".md" and not file.with_suffix(".json").exists())


def _knowledge_in(file: Path) -> _ForgeOrchestratorFact:
    if file.suffix.lower() == ".json":
        return msgspec.json.decode(read_definition(file), type=_ForgeOrchestratorFact)
    text = read_definition(file).strip()
    return _ForgeOrchestratorFact(title=text.partition("\n")[0].lstrip("# ") or file.stem, content=text)


def _read_each(files: Iterator[Path], read: Callable[[Path], T], problems: list[str]) -> Iterator[T]:
    for file in sorted(files):
        try:
            yield read(file)
        except (Refused, msgspec.DecodeError, RecursionError) as error:
            problems.append(f"{file}: {str(error).rstrip('.')}. Fix it, and import again.")
