"""Parses a spec's Markdown into list items, each with its headings, criteria, files and stated dependencies."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct

from fleetlog.actors.operations.workflows.drafts import PlanItemDraft, path_in_project
from fleetlog.events.errors import Refused
from fleetlog.events.text import excerpt

_LISTS = ("bullet_list", "ordered_list")
_FRONT_MATTER = re.compile(r"\s*---\n[\w-]+:.*?\n---$", re.DOTALL | re.MULTILINE)
_NO_WORK = re.compile(r"[\d. ]*(non[- ]?goals?|out of scope|(table of )?contents|licen[cs]e)\W*", re.IGNORECASE)
_CHECKBOX = re.compile(r"^\[[ xX]?\](\s+|$)")
_WAITS = re.compile(
    r" ?(?:\((?:after:?|depends on:?|needs:) (?P<inside>[^()]{1,500})\)"
    r"|\b(?:after|depends on|needs): ?(?P<rest>.{1,500}+)$)",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"[\w.*-]*\.[a-z][a-z0-9]{0,4}|\.\w{2,}|[A-Z][a-z]+file")
_HEADING = 200
_MAX_LINES = 20_000
_MAX_DEPTH = 40  # in the parser's levels, of which a nested list takes two


class SpecMarkdownSection(Struct):
    """A heading of a spec, and the prose under it."""

    level: int
    headings: tuple[str, ...]  # those that it is under, and last its own
    prose: list[str]


class SpecMarkdownItem(Struct, kw_only=True):
    """One top-level list item of a spec."""

    section: SpecMarkdownSection
    line: int
    number: int | None  # as a numbered list shows it
    is_ticked: bool
    draft: PlanItemDraft
    waits: list[str]  # what it says that it depends on, as written


def entries_in(text: str, name: str) -> Iterator[SpecMarkdownItem]:
    """Yield a spec's list items, except those under headings such as "Non-goals". Errors call the spec `name`."""
    if front := _FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    lines = text.split("\n")
    path = [SpecMarkdownSection(0, (), [])]
    if len(lines) > _MAX_LINES:
        raise Refused(f"{name} has {len(lines):,} lines, over the limit of {_MAX_LINES:,}. Split it.")
    tokens = MarkdownIt("commonmark", {"maxNesting": _MAX_DEPTH + 2}).disable("inline").parse(text)
    # Beyond its limit the parser drops the rest of the text, and says nothing.
    if deep := next((token.map for token in tokens if token.level >= _MAX_DEPTH and token.map), None):
        raise Refused(f"{name}, line {deep[0] + 1}: it is nested too deep. Flatten it.")
    for node in SyntaxTreeNode(tokens).children:
        if node.type == "heading":
            heading = excerpt(_words(node).strip("*_"), _HEADING)
            level = int(node.tag[1])
            path = [section for section in path if section.level < level]
            path.append(SpecMarkdownSection(level, (*path[-1].headings, heading), []))
        elif node.type not in _LISTS:
            path[-1].prose.append(_source(node, lines))
        elif not any(map(_NO_WORK.fullmatch, path[-1].headings)):
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                if entry := _entry(item, number if node.type == "ordered_list" else None, path[-1], lines):
                    yield entry


def _entry(
    item: SyntaxTreeNode, number: int | None, section: SpecMarkdownSection, lines: list[str]
) -> SpecMarkdownItem | None:
    """Parse one list item, or return None if it is empty."""
    if not item.children:
        return None
    first = _words(item.children[0])
    rest = item.children[1:]
    nested = [_words(node) for part in rest if part.type in _LISTS for node in part.walk() if node.type == "paragraph"]
    title, *others = (_WAITS.sub("", _CHECKBOX.sub("", words)).strip() for words in (first, *nested))
    if not title:
        return None
    criteria = list(filter(None, others))
    more = "\n\n".join(_source(part, lines) for part in rest if part.type not in _LISTS)
    return SpecMarkdownItem(
        section=section,
        line=item.map[0] + 1 if item.map else 0,
        number=number,
        is_ticked=first[:4].lower() == "[x] ",
        draft=PlanItemDraft(
            title=title, description=more, criteria=criteria, files=_paths(" ".join([title, *criteria]))
        ),
        waits=[found["inside"] or found["rest"] for words in (first, *nested) for found in _WAITS.finditer(words)],
    )


def _paths(words: str) -> list[str]:
    quoted = (each for each in re.findall(r"`([^`]+)`", words) if re.fullmatch(r"[\w.*@+/\\\[\]-]+", each))
    paths = (path_in_project(each) for each in quoted if re.search(r"[/\\]", each) or _FILE_NAME.fullmatch(each))
    return list(dict.fromkeys(filter(None, paths)))


def _words(node: SyntaxTreeNode) -> str:
    return " ".join(next((each.content for each in node.walk() if each.type == "inline"), "").split())


def _source(node: SyntaxTreeNode, lines: list[str]) -> str:
    return "\n".join(lines[slice(*node.map or (0, 0))]).strip()
