"""The search language: words, "phrases", prefix*, AND, OR, NOT and brackets. Any text is a query."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from fleetlog.events.errors import Refused
from fleetlog.projections.terms import terms, terms_with_spans

MAX_QUERY_TERMS = 100
_MAX_QUERY_LENGTH = 10_000
_MAX_DEPTH = 20
_TOKEN = re.compile(r'["“„][^"“”]*["“”]?\*?|[()]|[^\s()"“”„]+')
_OPERATORS = ("AND", "OR", "NOT")


class SearchPhrase(Struct, frozen=True):
    """A sequence of terms that must follow each other. A word such as OPS-42 or 部署 is a phrase too."""

    terms: tuple[str, ...]
    prefix: bool = False  # whether the last term matches as a prefix


class SearchClause(Struct, frozen=True):
    """An AND, OR or NOT over phrases and other clauses."""

    operator: Literal["and", "or", "not"]
    parts: "tuple[SearchPhrase | SearchClause, ...]"


Node = SearchPhrase | SearchClause


def parse(query: str) -> Node | None:
    """Parse a query, or return None if it has nothing to look for. A stray operator, quote or bracket is ignored."""
    if len(query) > _MAX_QUERY_LENGTH or len(terms(query)) > MAX_QUERY_TERMS:
        raise Refused(f"A query can have {MAX_QUERY_TERMS} words, or as many Chinese characters. Use fewer.")
    tokens = _TOKEN.findall(query)
    return _any_of(deque(tokens), 0) or _any_of(deque(token.lower() for token in tokens), 0)


def phrases(node: Node, *, wanted: bool = True) -> Iterator[tuple[SearchPhrase, bool]]:
    """Yield each phrase of a query, and whether it counts for a document rather than against it."""
    if isinstance(node, SearchPhrase):
        yield node, wanted
    else:
        for part in node.parts:
            yield from phrases(part, wanted=wanted != (node.operator == "not"))


def highlights(node: Node, text: str) -> list[tuple[int, int]]:
    """Return the spans of a text that match the query's phrases, in order and without overlap."""
    placed = list(terms_with_spans(text))
    found = []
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


def _any_of(tokens: deque[str], depth: int) -> Node | None:
    """Parse tokens up to the closing bracket or the end, as an OR of ANDs."""
    choices: list[list[Node]] = [[]]
    negated = False
    while tokens:
        token = tokens.popleft()
        if token == ")" and depth:
            break
        if token in _OPERATORS:
            if token == "OR":
                choices.append([])
            negated = token == "NOT" and not negated
            continue
        opens_group = token == "(" and depth < _MAX_DEPTH
        node = _any_of(tokens, depth + 1) if opens_group else _phrase(token)
        if node:
            choices[-1].append(SearchClause("not", (node,)) if negated else node)
            negated = False
    return _joined("or", [found for choice in choices if (found := _joined("and", choice))])


def _phrase(token: str) -> SearchPhrase | None:
    found = terms(token)
    return SearchPhrase(tuple(found), token.rstrip('"“”').endswith("*")) if found else None


def _joined(operator: Literal["and", "or"], nodes: list[Node]) -> Node | None:
    return SearchClause(operator, tuple(nodes)) if len(nodes) > 1 else next(iter(nodes), None)
