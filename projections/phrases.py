"""The search language: words, "phrases", prefix*, AND, OR, NOT and brackets. Any text is a query."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from fleetlog.events.errors import Refused
from fleetlog.projections.terms import placed_terms, terms

MAX_QUERY_TERMS = 100
_MAX_QUERY_LENGTH = 10_000
_MAX_DEPTH = 20
_PIECE = re.compile(r'["“„][^"“”]*["“”]?\*?|[()]|[^\s()"“”„]+')
_OPERATORS = ("AND", "OR", "NOT")


class SearchPhrase(Struct, frozen=True):
    """Terms that follow each other. A word such as OPS-42 or 部署 is one."""

    terms: tuple[str, ...]
    prefix: bool = False  # whether the last term may go on


class SearchClause(Struct, frozen=True):
    operator: Literal["and", "or", "not"]
    parts: "tuple[SearchPhrase | SearchClause, ...]"


Node = SearchPhrase | SearchClause


def parse(query: str) -> Node | None:
    """None if there is nothing to look for. A stray operator, quote or bracket is passed over."""
    if len(query) > _MAX_QUERY_LENGTH or len(terms(query)) > MAX_QUERY_TERMS:
        raise Refused(f"A query can have {MAX_QUERY_TERMS} words, or as many Chinese characters. Use fewer.")
    pieces = _PIECE.findall(query)
    return _any_of(deque(pieces), 0) or _any_of(deque(piece.lower() for piece in pieces), 0)


def phrases(node: Node, *, wanted: bool = True) -> Iterator[tuple[SearchPhrase, bool]]:
    """Each phrase, and whether it counts for a message rather than against it."""
    if isinstance(node, SearchPhrase):
        yield node, wanted
    else:
        for part in node.parts:
            yield from phrases(part, wanted=wanted != (node.operator == "not"))


def highlights(node: Node, text: str) -> list[tuple[int, int]]:
    """Where the query's phrases stand in a text, in order and without overlap."""
    placed, found = list(placed_terms(text)), []
    words = [term for term, _, _ in placed]
    for phrase in {phrase for phrase, wanted in phrases(node) if wanted}:
        *leading, last = phrase.terms
        for end in range(len(leading), len(words)):
            ends_here = words[end].startswith(last) if phrase.prefix else words[end] == last
            if ends_here and words[end - len(leading) : end] == leading:
                found.append((placed[end - len(leading)][1], placed[end][2]))
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(found):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


def _any_of(pieces: deque[str], depth: int) -> Node | None:
    choices: list[list[Node]] = [[]]
    negated = False
    while pieces and not ((piece := pieces.popleft()) == ")" and depth):
        if piece in _OPERATORS:
            choices += [[]] if piece == "OR" else []
            negated = piece == "NOT" and not negated
        elif node := _any_of(pieces, depth + 1) if piece == "(" and depth < _MAX_DEPTH else _phrase(piece):
            choices[-1].append(SearchClause("not", (node,)) if negated else node)
            negated = False
    return _joined("or", [found for choice in choices if (found := _joined("and", choice))])


def _phrase(piece: str) -> SearchPhrase | None:
    return SearchPhrase(tuple(found), piece.rstrip('"“”').endswith("*")) if (found := terms(piece)) else None


def _joined(operator: Literal["and", "or"], nodes: list[Node]) -> Node | None:
    return SearchClause(operator, tuple(nodes)) if len(nodes) > 1 else next(iter(nodes), None)
