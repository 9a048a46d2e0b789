"""Reading a spec by rules: each heading's list items are tasks, and what is nested in one are its criteria."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from fleetlog.actors.instance.assets.reading import read_definition
from fleetlog.actors.operations.workflows.drafts import MAX_TASKS, items_of
from fleetlog.actors.operations.workflows.outline import SpecMarkdownItem, SpecMarkdownSection, entries_in
from fleetlog.events.errors import Refused
from fleetlog.events.text import excerpt
from fleetlog.events.workflows import PlanItem

_DEFAULT_NAMES = ("spec.md", "readme.md", "readme")
_PHASE = re.compile(r"(?:phase|stage|step|milestone)\s+\d", re.IGNORECASE)
_NUMBER = re.compile(r"(?:#|item |task )?(\d{1,4})")
_CONTEXT, _SEARCHED = 4000, 1000  # characters of a section's prose, and of a title
_MAX_DEPENDENCIES = 5000  # in the whole spec

# Throughout, an item is known by its index among the spec's entries.
After = list[set[int]]


def find_spec(project: Path, typed: Path | None) -> Path:
    if typed:
        if not typed.is_file():
            raise Refused(f"There is no file {typed}. Check the path after --spec.")
        return typed.resolve()
    files = {file.name.lower(): file for file in sorted(project.iterdir(), reverse=True) if file.is_file()}
    if not (found := next((files[name] for name in _DEFAULT_NAMES if name in files), None)):
        raise Refused(f"{project} has no SPEC.md and no README.md. Write one, or name the spec with --spec.")
    return found


def spec_text(file: Path) -> str:
    if not (text := read_definition(file)).strip():
        raise Refused(f"{file} is empty. Write down what is to be built, as list items under headings.")
    # Text that was pasted has no-break spaces, after which a dash begins no list item.
    lines = unicodedata.normalize("NFC", text).replace("\xa0", " ").split("\n")
    return "\n".join(line.rstrip() for line in lines).rstrip()


def items_in_spec(text: str, name: str, *, with_ticked: bool = False) -> list[PlanItem]:
    """Turn a spec's list items into plan items. Ticked ones are left out by default, and nothing waits for those."""
    entries = list(entries_in(text, name))
    kept = [index for index, entry in enumerate(entries) if with_ticked or not entry.is_ticked]
    if len(entries) > MAX_TASKS:
        raise Refused(f"{name} has {len(entries):,} list items, over the limit of {MAX_TASKS}. Split it.")
    after = _stated_dependencies(entries, name)
    _order_phases(entries, after)
    _order_shared_files({index: entries[index].draft.files for index in kept}, after)
    drafts = [
        replace(
            entries[index].draft,
            id=index,
            after=[*sorted(after[index].intersection(kept))],
            description=_description(entries[index], name),
        )
        for index in kept
    ]
    return items_of(drafts)


def _stated_dependencies(entries: Sequence[SpecMarkdownItem], name: str) -> After:
    """Return what each item says that it waits for. A ticked one is done, whatever it says."""
    names = _SpecItemIndex(entries)
    after = [set[int]() for _ in entries]
    count = 0
    for index, entry in enumerate(entries):
        for part in (part for words in entry.waits for part in names.parts_of(words) if not entry.is_ticked):
            count += 1
            if count > _MAX_DEPENDENCIES:
                raise Refused(f"{name} names over {_MAX_DEPENDENCIES:,} dependencies. Name headings, or use phases.")
            if not (found := names.meant(part, index)):
                raise Refused(
                    f"{name}, line {entry.line}: it waits for {excerpt(part, 60)!r}, which is not exactly one item."
                    " Name a heading, a file, an item's number, or words that only one title has."
                )
            after[index].update(found)
    return after


class _SpecItemIndex:
    """An index that finds the items that a dependency means: by number, heading, file, or words of the title."""

    def __init__(self, entries: Sequence[SpecMarkdownItem]) -> None:
        self._entries = entries
        self._titles = [entry.draft.title[:_SEARCHED].replace("`", "").casefold() for entry in entries]
        self._under = defaultdict[str, list[int]](list)
        self._with_file = defaultdict[str, list[int]](list)
        self._numbered = defaultdict[int | None, list[int]](list)
        for index, entry in enumerate(entries):
            self._numbered[entry.number].append(index)
            for heading in map(str.casefold, entry.section.headings):
                for each in {_bare(heading), _bare(re.split(r":| -| —", heading)[0])}:
                    self._under[each].append(index)
            for file in entry.draft.files:
                self._with_file[file.casefold()].append(index)

    def parts_of(self, words: str) -> Iterator[str]:
        parts = [words] if _bare(words) in self._under else re.split(r"[,;]| and ", words)
        return (part.strip() for part in parts if _bare(part))

    def meant(self, part: str, dependent: int) -> list[int]:
        if number := _NUMBER.fullmatch(wanted := _bare(part)):
            return self._with_number(int(number[1]), self._entries[dependent].section)
        if under := [index for index in self._under.get(wanted, ()) if index != dependent]:
            return under
        if with_file := [index for index in self._with_file.get(wanted, ()) if index != dependent]:
            return with_file[:1]
        words = wanted.replace("`", "")
        titled = [index for index, title in enumerate(self._titles) if index != dependent and words in title]
        whole = [index for index in titled if len(self._titles[index]) <= len(words) + 1]
        found = whole or titled
        return found if len(found) == 1 else []

    def _with_number(self, number: int, section: SpecMarkdownSection) -> list[int]:
        """Find the item that shows a number, first under the same heading. Where none shows it, items are counted."""
        shown = self._numbered.get(number, [])
        found = [index for index in shown if self._entries[index].section is section] or shown
        if not found:
            return [number - 1] if 0 < number <= len(self._entries) else []
        return found if len(found) == 1 else []


def _bare(words: str) -> str:
    return words.strip(" .\"'“”`*").casefold()


def _order_phases(entries: Sequence[SpecMarkdownItem], after: After) -> None:
    """Make each phase wait for the one before it under the same heading. One that is all ticked is passed over."""
    series = defaultdict[tuple[str, ...], dict[str, list[int]]](dict)
    for index, entry in enumerate(entries):
        headings = () if entry.is_ticked else entry.section.headings
        for depth in (depth for depth, heading in enumerate(headings) if _PHASE.match(heading)):
            series[headings[:depth]].setdefault(headings[depth], []).append(index)
    for phases in series.values():
        for earlier, later in pairwise(phases.values()):
            for index in later:
                after[index].update(earlier)


def _order_shared_files(files: Mapping[int, Sequence[str]], after: After) -> None:
    """Make items that share a file run in the spec's order, unless that would close a cycle."""
    latest = dict[str, int]()
    waiters = [{other for other, waits in enumerate(after) if index in waits} for index in range(len(after))]
    for index, its_files in files.items():
        if shared := {latest[file] for file in its_files if file in latest}:
            for earlier in shared - _waiting_for(index, waiters):
                after[index].add(earlier)
                waiters[earlier].add(index)
        latest |= dict.fromkeys(its_files, index)


def _waiting_for(index: int, waiters: After) -> set[int]:
    """Return an item and all that wait for it, however indirectly."""
    found = {index}
    unseen = [index]
    while unseen:
        further = waiters[unseen.pop()] - found
        unseen += further
        found |= further
    return found


def _description(entry: SpecMarkdownItem, name: str) -> str:
    section = entry.section
    where = f"From {name}, under “{' > '.join(section.headings)}”." if section.headings else f"From {name}."
    prose = "\n\n".join(section.prose)
    if len(prose) > _CONTEXT:
        prose = prose[:_CONTEXT] + "…"
    parts = (entry.draft.description, where, prose)
    return "\n\n".join(filter(None, parts))
