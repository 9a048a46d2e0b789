"""Search over an index of terms, ranked by BM25."""

from fleetlog.projections.messages import IN_SCOPE, INDEX, SAID, Said
from fleetlog.projections.phrases import Node, Phrase, parse, phrases
from fleetlog.projections.postings import Index
from fleetlog.projections.view import Database, Query

_K1, _B = 1.2, 0.75


class Search(Query[list[Said]], frozen=True):
    query: str
    limit: int
    agent: str | None = None
    private: bool = False

    def answer(self, db: Database) -> list[Said]:
        values: dict[str, object] = {"limit": self.limit, "agent": self.agent, "private": self.private}
        return db.select(Said, sql, values) if (sql := ranked(self.query, INDEX, SAID, IN_SCOPE, values)) else []


def ranked(query: str, index: Index, columns: str, scope: str, values: dict[str, object]) -> str | None:
    """SQL for the best $limit documents in scope, whose terms it adds to `values`. None if the query has no term."""
    if (node := parse(query)) is None:
        return None
    numbers = {phrase: number for number, phrase in enumerate(dict(phrases(node)))}
    wanted = {phrase for phrase, is_wanted in phrases(node) if is_wanted}
    found = [
        f"found{n} as materialized ({_occurrences(phrase, index.postings, values)})" for phrase, n in numbers.items()
    ]
    scored = [
        f"select seq, {n} as phrase, {_bm25(f'found{n}') if phrase in wanted else '0::double'} as score"
        f" from found{n}, corpus"
        for phrase, n in numbers.items()
    ]
    if _holds_of_nothing(node):
        scored.append(f"select seq, -1, 0::double from {index.documents}")
    return f"""
        with corpus as (select count(*) as size, greatest(avg(length), 1) as usual from {index.documents}),
        {", ".join(found)},
        hits as (
            select seq, sum(score) as score from ({" union all ".join(scored)})
            group by seq having {_condition(node, numbers)}
        ),
        best as (
            select seq, round(score, 9) as score from hits join {index.documents} using (seq) where {scope}
            order by score desc, seq desc limit $limit
        )
        select {columns}, score from best join {index.documents} using (seq) order by score desc, seq desc
    """


def _occurrences(phrase: Phrase, postings: str, values: dict[str, object]) -> str:
    """Each message that has the phrase, with its length and how often. Terms only ever travel as parameters."""
    tests = []
    for index, term in enumerate(phrase.terms):
        values[name := f"term{len(values)}"] = term
        if phrase.prefix and index == len(phrase.terms) - 1:
            values[f"{name}_end"] = f"{term}\U0010ffff"
            tests.append(f"term between ${name} and ${name}_end")
        else:
            tests.append(f"term = ${name}")
    if len(tests) == 1:
        return f"select seq, length, sum(frequency) as frequency from {postings} where {tests[0]} group by seq, length"
    starts = " union all ".join(
        f"select seq, length, unnest(positions) - {index} as start from {postings} where {test}"
        for index, test in enumerate(tests)
    )
    whole = f"select seq, length from ({starts}) group by seq, length, start having count(*) = {len(tests)}"
    return f"select seq, length, count(*) as frequency from ({whole}) group by seq, length"


def _bm25(found: str) -> str:
    rarity = f"ln((size + 1) / ((select count(*) from {found}) + 0.5))"
    return f"{rarity} * frequency * {_K1 + 1} / (frequency + {_K1} * ({1 - _B} + {_B} * length / usual))"


def _condition(node: Node, numbers: dict[Phrase, int]) -> str:
    if isinstance(node, Phrase):
        return f"bool_or(phrase = {numbers[node]})"
    parts = [_condition(part, numbers) for part in node.parts]
    return f"(not {parts[0]})" if node.operator == "not" else f"({f' {node.operator} '.join(parts)})"


def _holds_of_nothing(node: Node) -> bool:
    """Whether a message with none of the phrases matches, as for `NOT x`."""
    if isinstance(node, Phrase):
        return False
    parts = [_holds_of_nothing(part) for part in node.parts]
    return not parts[0] if node.operator == "not" else all(parts) if node.operator == "and" else any(parts)
