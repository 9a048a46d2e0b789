"""Reading a spec by rules: each heading's list items are tasks, and what is nested in one are its criteria."""

import re
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct

from fleetlog.actors.instance.assets.reading import text_of
from fleetlog.actors.operations.workflows.drafts import MAX_TASKS, Draft, items_of, path_in_project
from fleetlog.events.errors import Refused
from fleetlog.events.text import brief
from fleetlog.events.workflows import Item

_USUAL = ("spec.md", "readme.md", "readme")
_LISTS = ("bullet_list", "ordered_list")
_NO_WORK = re.compile(r"[\d. ]*(non[- ]?goals?|out of scope|(table of )?contents|licen[cs]e)\W*", re.IGNORECASE)
_PHASE = re.compile(r"(phase|stage|step|milestone)\s+\d", re.IGNORECASE)
_WAITS = re.compile(
    r"\((?:after|depends on|needs):?\s+(?P<inside>[^()]{1,500})\)|\b(?:after|depends on|needs):\s*(?P<rest>.{1,500})$",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"[\w.*-]*\.[a-z][a-z0-9]{0,4}|\.\w{2,}|[A-Z][a-z]+file")
_CONTEXT = 4000


class _Section(Struct):
    heading: str
    level: int
    above: tuple[str, ...]  # its own heading and those that it is under
    prose: list[str]


class _Entry(Struct):
    section: _Section
    line: int
    draft: Draft
    waits: list[str]


def find_spec(project: Path, typed: Path | None) -> Path:
    if typed:
        if not typed.is_file():
            raise Refused(f"There is no file {typed}. Check the path after --spec.")
        return typed.resolve()
    files = {file.name.lower(): file for file in sorted(project.iterdir(), reverse=True) if file.is_file()}
    if not (found := next((files[name] for name in _USUAL if name in files), None)):
        raise Refused(f"{project} has no SPEC.md and no README.md. Write one, or name the spec with --spec.")
    return found


def spec_text(file: Path) -> str:
    if not (text := text_of(file)).strip():
        raise Refused(f"{file} is empty. Write down what is to be built, as list items under headings.")
    return "\n".join(line.rstrip() for line in text.split("\n")).rstrip()


def items_in_spec(text: str, name: str) -> list[Item]:
    entries = list(_entries(text))
    if len(entries) > MAX_TASKS:
        raise Refused(f"{name} has {len(entries):,} list items, over the limit of {MAX_TASKS}. Split it.")
    latest, phases = dict[str, int](), dict[str, list[int]]()
    for number, entry in enumerate(entries, 1):
        draft, section = entry.draft, entry.section
        named = [each for words in entry.waits for each in _named(words, entry, entries, name)]
        # Tasks that share a file cannot overlap, so they go in the spec's order unless it says otherwise.
        shared = [latest[file] for file in draft.files if file in latest]
        latest |= dict.fromkeys(draft.files, number)
        if phase := next((each for each in section.above if _PHASE.match(each)), None):
            phases.setdefault(phase, []).append(number)
            named += list(phases.values())[-2] if len(phases) > 1 else []
        draft.after = [*dict.fromkeys(named), *(-each for each in shared if each not in named)]
        draft.description = "\n\n".join(filter(None, (draft.description, _context(section, name))))
    _settle_shared([entry.draft for entry in entries])
    return items_of([entry.draft for entry in entries])


def _settle_shared(drafts: list[Draft]) -> None:
    """An order that only a shared file suggests is written negative, and is dropped where it would close a cycle."""
    after = {number: [int(each) for each in draft.after if int(each) > 0] for number, draft in enumerate(drafts, 1)}
    for number, draft in enumerate(drafts, 1):
        for earlier in dict.fromkeys(-int(each) for each in draft.after if int(each) < 0):
            reached, frontier = {earlier}, [earlier]
            while frontier:
                frontier += (further := [each for each in after[frontier.pop()] if each not in reached])
                reached.update(further)
            after[number] += [] if number in reached else [earlier]
        draft.after = [*after[number]]


def _entries(text: str) -> Iterator[_Entry]:
    lines, path = text.split("\n"), [_Section("", 0, (), [])]
    for node in SyntaxTreeNode(MarkdownIt("commonmark").disable("inline").parse(text)).children:
        if node.type == "heading":
            heading, level = _words(node), int(node.tag[1])
            path = [section for section in path if section.level < level]
            path.append(_Section(heading, level, (*path[-1].above, heading), []))
        elif node.type not in _LISTS:
            path[-1].prose.append(_source(node, lines))
        elif not any(map(_NO_WORK.fullmatch, path[-1].above)):
            yield from filter(None, (_entry(item, path[-1], lines) for item in node.children))


def _entry(item: SyntaxTreeNode, section: _Section, lines: list[str]) -> _Entry | None:
    """None for an empty item, and for a checkbox that is ticked."""
    if not item.children or not (title := _words(item.children[0])) or re.match(r"\[x\]", title, re.IGNORECASE):
        return None
    rest, waits = item.children[1:], list[str]()
    nested = [_words(node) for part in rest if part.type in _LISTS for node in part.walk() if node.type == "paragraph"]

    def plain(words: str) -> str:
        waits.extend(found["inside"] or found["rest"] for found in _WAITS.finditer(words))
        return " ".join(_WAITS.sub("", re.sub(r"^\[[ xX]\]\s*", "", words)).split()).replace(
            " .", ".", words.endswith(").")
        )

    title, criteria = plain(title), list(filter(None, map(plain, nested)))
    more = "\n\n".join(_source(part, lines) for part in rest if part.type not in _LISTS)
    draft = Draft(title=title, description=more, criteria=criteria, files=_paths(" ".join([title, *criteria])))
    return _Entry(section, item.map[0] + 1 if item.map else 0, draft, waits) if title else None


def _paths(words: str) -> list[str]:
    quoted = (each for each in re.findall(r"`([^`]+)`", words) if re.fullmatch(r"[\w.*@+/\\\[\]-]+", each))
    paths = (path_in_project(each) for each in quoted if re.search(r"[/\\]", each) or _FILE_NAME.fullmatch(each))
    return list(dict.fromkeys(filter(None, paths)))


def _named(words: str, own: _Entry, entries: list[_Entry], name: str) -> Iterator[int]:
    """The items that a dependency means: by number, heading, file, or words of the title."""
    others = {number: entry for number, entry in enumerate(entries, 1) if entry is not own}
    headings = {each.casefold() for entry in entries for each in entry.section.above}
    for part in [words] if words.strip(" .").casefold() in headings else re.split(r"[,;]|\s+and\s+", words):
        wanted = part.strip(" .\"'“”`*").casefold()
        if number := re.fullmatch(r"(?:#|item |task )?(\d{1,4})", wanted):
            found = [each for each in [int(number[1])] if 0 < each <= len(entries)]
        else:
            under = [
                n
                for n, e in others.items()
                if any(re.match(rf"{re.escape(wanted)}($|:| -| —)", h.casefold()) for h in e.section.above)
            ]
            with_file = [n for n, entry in others.items() if wanted in map(str.casefold, entry.draft.files)]
            titled = [n for n, entry in others.items() if wanted in entry.draft.title.replace("`", "").casefold()]
            found = under or with_file[:1] or (titled if len(titled) == 1 else [])
        if wanted and not found:
            raise Refused(
                f"{name}, line {own.line}: it waits for {brief(part, 60)!r}, which is not exactly one item."
                " Name a heading, a file, an item's number, or words that only one title has."
            )
        yield from found if wanted else ()


def _context(section: _Section, name: str) -> str:
    where = f"From {name}, under “{' > '.join(section.above)}”." if section.above else f"From {name}."
    prose = "\n\n".join(section.prose)
    return f"{where}\n\n{prose[:_CONTEXT]}{'…' * (len(prose) > _CONTEXT)}".strip()


def _words(node: SyntaxTreeNode) -> str:
    return " ".join(next((each.content for each in node.walk() if each.type == "inline"), "").split())


def _source(node: SyntaxTreeNode, lines: list[str]) -> str:
    return "\n".join(lines[slice(*node.map or (0, 0))]).strip()
