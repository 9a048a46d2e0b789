"""A plan before it is on the board, whether rules or an agent made it."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

import msgspec
from msgspec import Struct, field

from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.rules.workflows.plans import topological_order
from fleetlog.events.text import Text, excerpt
from fleetlog.events.workflows import PlanItem

MAX_TASKS, MAX_FILES = 500, 200
_ALIASES = {"depends_on": "after", "locked_files": "files", "acceptance_criteria": "criteria", "notes": "description"}


class PlanItemDraft(Struct, kw_only=True):
    """One task of a plan, as a spec or an agent gives it, before it is checked."""

    title: str
    id: str | int | None = None
    description: str | None = None
    criteria: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    after: list[str | int] = field(default_factory=list)  # the others' ids
    covers: list[int] = field(default_factory=list)  # the numbers of the spec's items


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:12]


def path_in_project(typed: str) -> str | None:
    """Normalise a path inside a project, or return None if it cannot be one. A pattern gives the folder above it."""
    spelled = unicodedata.normalize("NFC", typed.strip().replace("\\", "/"))
    if wild := re.search(r"[*?]", spelled):
        spelled = spelled[: spelled.rfind("/", 0, wild.start()) + 1] or "."
    path = posixpath.normpath(spelled)
    is_outside = path.startswith(("/", "~")) or path.partition("/")[0] == ".."
    return None if not spelled or is_outside or len(path) > 4096 or re.search(r"[\x00-\x1f]", path) else path


def items_of(drafts: Sequence[PlanItemDraft], spec_keys: Sequence[str] = ()) -> list[PlanItem]:
    """Check drafts, and turn them into plan items whose keys come from their wording."""
    if len(drafts) > MAX_TASKS:
        raise Refused(f"The plan has {len(drafts):,} tasks, over the limit of {MAX_TASKS}. Split the spec.")
    ids = [str(number if draft.id is None else draft.id).strip().lower() for number, draft in enumerate(drafts, 1)]
    if repeated := next((name for name, count in Counter(ids).items() if count > 1), None):
        raise Refused(f"Two tasks have the id {repeated[:40]!r}. Give each its own.")
    keys = dict[str, str]()
    seen = Counter[str]()
    for name, draft in zip(ids, drafts, strict=True):
        words = " ".join("\n".join([draft.title, *draft.criteria]).casefold().split())
        seen[words] += 1
        keys[name] = digest(words, str(seen[words]))
    items = [_item(draft, keys[name], keys, spec_keys) for name, draft in zip(ids, drafts, strict=True)]
    topological_order(
        {item.key: item.after for item in items}, {item.key: f"“{excerpt(item.title.content, 50)}”" for item in items}
    )
    return items


def _item(draft: PlanItemDraft, key: str, keys: dict[str, str], spec_keys: Sequence[str]) -> PlanItem:
    title = draft.title.strip()
    after = [str(each).strip().lower() for each in draft.after]
    if not title:
        raise Refused("A task has an empty title. Say what is to be done.")
    if unknown := next((each for each in after if each not in keys), None):
        raise Refused(
            f"“{excerpt(title, 50)}” waits for {unknown[:40]!r}, which is no task.{did_you_mean(unknown, keys)}"
        )
    paths = {typed: path_in_project(typed) for typed in draft.files}
    if None in paths.values() or len(paths) > MAX_FILES:
        fault = f"names over {MAX_FILES} files, or one outside the project"
        raise Refused(f"“{excerpt(title, 50)}” {fault}. Give paths from its top.")
    files = tuple(dict.fromkeys(filter(None, paths.values())))
    criteria = [" ".join(each.split()) for each in draft.criteria if each.strip()]
    listed = "\n".join(["Acceptance criteria:", *(f"- {each}" for each in criteria)]) if criteria else None
    notes = "\n\n".join(filter(None, ((draft.description or "").strip(), listed)))
    covers = tuple(spec_keys[number - 1] for number in draft.covers if 0 < number <= len(spec_keys))
    return PlanItem(
        key=key,
        digest=digest(title, notes, *files, *covers),
        title=Text.of(title),
        notes=Text.of(notes) if notes else None,
        criteria=Text.of("\n".join(criteria) or " ".join(title.split())),
        files=files,
        after=tuple(dict.fromkeys(keys[each] for each in after if each)),
        covers=covers,
    )


def json_in(answer: str) -> object:
    """Parse the JSON in an agent's answer: the last fenced block of it, or what the outermost brackets enclose."""
    blocks = re.findall(r"^ *```(?:json)? *\r?\n( *[\[{].*?)^ *```", answer, re.DOTALL | re.MULTILINE | re.IGNORECASE)
    opening = re.search(r"\{|\[\s*[{\]]", answer)
    start = opening.start() if opening else len(answer)
    end = max(map(answer.rfind, "]}")) + 1
    try:
        return msgspec.json.decode(blocks[-1] if blocks else answer[start:end])
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refused(f"The answer holds no valid JSON ({error}). It began: {excerpt(answer, 80)!r}.") from None


def items_in_answer(answer: str, spec_keys: Sequence[str]) -> list[PlanItem]:
    """Read the plan in an agent's answer. Raises Refused if it is malformed."""
    found = json_in(answer)
    tasks = found.get("tasks") if isinstance(found, dict) else found
    if not tasks or not isinstance(tasks, list):
        raise Refused('The answer has no tasks. It must be JSON such as {"tasks": [{"title": "…"}]}.')
    known = [
        {_ALIASES.get(key, key): value for key, value in task.items() if value is not None}
        if isinstance(task, dict)
        else task
        for task in tasks
    ]
    try:
        return items_of(msgspec.convert(known, list[PlanItemDraft]), spec_keys)
    except msgspec.ValidationError as error:
        raise Refused(f"A task of the plan is malformed: {error}.") from None
