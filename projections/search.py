"""Search over an index of terms, ranked by BM25."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.events.transcripts import OWN_CLI
from fleetlog.projections.documents import DocumentKind
from fleetlog.projections.inverted_index import InvertedIndex
from fleetlog.projections.messages import COLUMNS, IN_SCOPE, INDEX, MessageRow
from fleetlog.projections.phrases import Node, SearchPhrase, parse, phrases
from fleetlog.projections.transcripts import in_project
from fleetlog.projections.view import A, ViewDatabase, ViewQuery

_K1, _B = 1.2, 0.75
_IN_TRANSCRIPT = f"starts_with(agent, '{OWN_CLI}')"
_IN_PERIOD = "($since is null or time >= $since) and ($until is null or time < $until)"
_IS_CURRENT = """
    (not replaces or seq in (select max(seq) from documents where replaces group by subject))
    and (kind not in ('fact', 'note') or seq in (select seq from knowledge where current))
"""
# A message is in the project of the run that answers it, and what is said of a task in the task's.
_IN_PROJECT = f"""(
    {in_project("project")} or seq in (select trigger from run_starts where {in_project("project")})
    or subject in (
        select unnest([id, task]) from run_starts where {in_project("project")}
        union select subject from documents where replaces and {in_project("project")}
    )
)"""


class SearchQuery(ViewQuery[list[MessageRow]], frozen=True):
    """A full-text search of messages, the best match first."""

    query: str
    limit: int
    agent: str | None = None
    private: bool = False
    after: int = 0  # a seq
    transcripts: bool = False  # their messages too

    def answer(self, db: ViewDatabase) -> list[MessageRow]:
        values = {name: getattr(self, name) for name in ("limit", "agent", "private", "after")}
        scope = f"{IN_SCOPE} or kind = 'message' and {_IN_TRANSCRIPT}" if self.transcripts else IN_SCOPE
        return ranked_search(db, MessageRow, self.query, INDEX, COLUMNS, scope, values)


class CountedMessageRow(MessageRow, frozen=True, kw_only=True):
    """A message on a page of hits, with the number of hits on all pages."""

    total: int


class SearchPageQuery(ViewQuery[list[CountedMessageRow]], frozen=True, kw_only=True):
    """One page of a search of the messages between two times."""

    query: str
    limit: int
    offset: int
    agent: str | None
    private: bool
    after: int  # a seq
    since: datetime | None
    until: datetime | None

    def answer(self, db: ViewDatabase) -> list[CountedMessageRow]:
        values = {name: value for name, value in asdict(self).items() if name not in ("query", "offset")}
        scope = f"{IN_SCOPE} and {_IN_PERIOD}"
        return ranked_search(db, CountedMessageRow, self.query, INDEX, f"{COLUMNS}, total", scope, values, self.offset)


class DocumentRow(Struct, frozen=True):
    """A document on a page of hits, with the number of hits on all pages."""

    seq: int
    time: datetime
    kind: DocumentKind
    subject: str | None
    agent: str | None
    private: bool
    role: str | None
    conversation: str | None
    score: float
    total: int


class HistorySearchQuery(ViewQuery[list[DocumentRow]], frozen=True, kw_only=True):
    """One page of a search of all that was said and done."""

    query: str
    limit: int
    offset: int = 0
    kinds: tuple[DocumentKind, ...] = ()
    agent: str | None = None  # ME stands for each of the operator's CLIs
    project: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    # Which private documents it covers.
    all_private: bool = False
    transcripts: bool = False
    private_of: tuple[str, int] | None = None  # an agent's, after a seq

    def answer(self, db: ViewDatabase) -> list[DocumentRow]:
        values: dict[str, object] = {"limit": self.limit, "since": self.since, "until": self.until}
        scope = [_IS_CURRENT, _IN_PERIOD]
        filters = (
            ("kinds", list(self.kinds), "kind in (select unnest($kinds))"),
            ("agent", self.agent, "(agent = $agent or starts_with(agent, $agent || ':'))"),
            ("project", self.project, _IN_PROJECT),
        )
        for name, value, condition in filters:
            if value:
                values[name] = value
                scope.append(condition)
        if not self.all_private:
            values["own"], values["after"] = self.private_of or (None, 0)
            values["transcripts"] = self.transcripts
            scope.append(f"(not private or agent = $own and seq > $after or $transcripts and {_IN_TRANSCRIPT})")
        columns = "seq, time, kind, subject, agent, private, role, conversation, total"
        return ranked_search(db, DocumentRow, self.query, INDEX, columns, " and ".join(scope), values, self.offset)


def ranked_search(
    db: ViewDatabase,
    kind: type[A],
    query: str,
    index: InvertedIndex,
    columns: str,
    scope: str,
    values: dict[str, object],
    offset: int | None = None,
) -> list[A]:
    """Return the documents in scope that best match a query, up to `values["limit"]`.

    With an `offset`, that many are left out, and the column `total` counts them all.
    """
    if (node := parse(query)) is None:
        return []
    # As a `where`, the scope is settled for whole blocks at once. As a `filter`, it would be tried on each row.
    scoped = f"from {index.documents} where {scope}"
    size, mean_length, in_scope = db.value(
        f"select (count(*), greatest(avg(length), 1), (select count(*) {scoped})) from {index.documents}",
        {name: value for name, value in values.items() if name != "limit"},
    )
    # Join against the smaller set: the documents in scope, or those out of it.
    if in_scope < size / 2:
        scope_join = f"semi join (select seq {scoped})"
    else:
        scope_join = f"anti join (select seq from {index.documents} where ({scope}) is not true)"
    values = {**values, "offset": offset or 0}
    total = "" if offset is None else ", count(*) over () as total"
    numbers = {phrase: number for number, phrase in enumerate(dict(phrases(node)))}
    found = [
        f"found{n} as materialized ({_occurrences(phrase, index.postings, values)})" for phrase, n in numbers.items()
    ]
    sql = f"""
        with {", ".join(found)}, best as (
            select seq, score{total} from ({_hits(node, numbers, index, size, mean_length)}) {scope_join} using (seq)
            order by score desc, seq desc limit $limit offset $offset
        )
        select {columns}, round(score, 9) as score from best join {index.documents} using (seq)
        order by best.score desc, seq desc
    """
    return db.select(kind, sql, values)


def _occurrences(phrase: SearchPhrase, postings: str, values: dict[str, object]) -> str:
    """Build the SQL for each document that has the phrase, with its length and the phrase's frequency.

    The terms are added to `values`, and reach the database only as parameters.
    """
    sources = []
    for index, term in enumerate(phrase.terms):
        name = f"term{len(values)}"
        values[name] = term
        if phrase.prefix and index == len(phrase.terms) - 1:
            values[f"{name}_end"] = f"{term}\U0010ffff"
            sources.append(f"""(
                select seq, length, sum(frequency) as frequency, flatten(list(positions)) as positions
                from {postings} where term between ${name} and ${name}_end group by seq, length
            )""")
        else:
            sources.append(f"(from {postings} where term = ${name})")
    if len(sources) == 1:
        return f"select seq, length, frequency from {sources[0]}"
    joined = f"{sources[0]} t0"
    starts = "t0.positions"
    for index, source in enumerate(sources[1:], 1):
        joined += f" join {source} t{index} using (seq)"
        starts = f"list_intersect({starts}, list_transform(t{index}.positions, lambda at_: at_ - {index}))"
    return f"from (select seq, t0.length, len({starts}) as frequency from {joined}) where frequency > 0"


def _hits(node: Node, numbers: dict[SearchPhrase, int], index: InvertedIndex, size: int, mean_length: float) -> str:
    """Build the SQL for each matching document with its BM25 score."""

    def scores(n: int) -> str:
        rarity = f"(select ln({size + 1} / (count(*) + 0.5)) * {_K1 + 1} from found{n})"
        return f"{rarity} * frequency / (frequency + {_K1 * (1 - _B):e} + {_K1 * _B / mean_length:.17e} * length)"

    if isinstance(node, SearchPhrase):
        return f"select seq, {scores(0)} as score from found0"
    wanted = {phrase for phrase, is_wanted in phrases(node) if is_wanted}
    scored = [
        f"select seq, {n} as phrase, {scores(n) if phrase in wanted else '0::double'} as score from found{n}"
        for phrase, n in numbers.items()
    ]
    if _matches_empty(node):
        scored.append(f"select seq, -1, 0::double from {index.documents}")
    # A sum's last digits depend on its order, and must not break a tie.
    return f"""
        select seq, round(sum(score), 9) as score from ({" union all ".join(scored)})
        group by seq having {_condition(node, numbers)}
    """


def _condition(node: Node, numbers: dict[SearchPhrase, int]) -> str:
    if isinstance(node, SearchPhrase):
        return f"bool_or(phrase = {numbers[node]})"
    parts = [_condition(part, numbers) for part in node.parts]
    return f"(not {parts[0]})" if node.operator == "not" else f"({f' {node.operator} '.join(parts)})"


def _matches_empty(node: Node) -> bool:
    """Return whether a document with none of the phrases matches, as for `NOT x`."""
    if isinstance(node, SearchPhrase):
        return False
    parts = [_matches_empty(part) for part in node.parts]
    if node.operator == "not":
        return not parts[0]
    return all(parts) if node.operator == "and" else any(parts)
