"""What was said. The texts stay in the log; this view holds their references and their terms."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from fleetlog.events.control import TextErased
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import Log
from fleetlog.events.messages import MessageReceived, MessageReplied
from fleetlog.projections.terms import terms
from fleetlog.projections.view import Database, Query, View

# New postings wait in `fresh_postings`, and join the rest as one sorted run, of which a search skips all but a block.
SORT_AFTER_POSTINGS = 1_500_000
_TEXT_BYTES_AT_ONCE = 4 * 2**20

_TABLES = """
create table messages (
    seq bigint, time timestamp, agent varchar, role varchar, conversation varchar, private boolean,
    text_row bigint, text varchar, length integer
);
create table sorted_postings (term varchar, seq bigint, length integer, frequency integer, positions integer[]);
create table fresh_postings as from sorted_postings;
create view postings as from sorted_postings union all from fresh_postings;
create table incoming (seq bigint, length integer, terms varchar);
"""
_POST = """
insert into fresh_postings
select term, seq, length, count(*), list(position)
from (select seq, length, unnest(string_split(terms, ' ')) as term, unnest(range(length)) as position from incoming)
group by term, seq, length;
delete from incoming;
"""
_SORT = "insert into sorted_postings from fresh_postings order by term, seq; delete from fresh_postings"
IN_SCOPE = "private = $private and ($agent is null or agent = $agent)"
SAID = "seq, time, agent, role, conversation, text"


def _update(db: Database, log: Log, records: Sequence[Record]) -> None:
    rows, incoming, size = [], [], 0
    for record in records:
        if isinstance(event := record.event, MessageReceived | MessageReplied):
            if (body := log.bodies([event.text])[0]) is None:
                continue
            found = terms(body.decode(errors="replace"))
            is_reply = isinstance(event, MessageReplied)
            rows.append(
                {
                    "seq": record.seq,
                    "time": getattr(event, "occurred_at", None) or record.time,
                    "agent": event.agent,
                    "role": "assistant" if is_reply else "user",
                    "conversation": event.conversation,
                    "private": event.private,
                    "text_row": event.text.id,
                    "text": event.text.ref,
                    "length": len(found),
                }
            )
            if found:
                incoming.append({"seq": record.seq, "length": len(found), "terms": " ".join(found)})
            if (size := size + len(body)) > _TEXT_BYTES_AT_ONCE:
                _post(db, incoming)
                incoming, size = [], 0
    db.insert("messages", rows)
    _post(db, incoming)
    for record in records:
        if isinstance(record.event, TextErased):
            for table in ("sorted_postings", "fresh_postings", "messages"):
                erased = "select seq from messages where text_row = $row"
                db.execute(f"delete from {table} where seq in ({erased})", {"row": record.event.row})


def _post(db: Database, incoming: Sequence[dict[str, object]]) -> None:
    if incoming:
        db.insert("incoming", incoming)
        db.execute(_POST)
        if db.value("select count(*) from fresh_postings") > SORT_AFTER_POSTINGS:
            db.execute(_SORT)


MESSAGES = View(_TABLES, _update)


class Said(Struct, frozen=True):
    seq: int
    time: datetime
    agent: str
    role: str
    conversation: str
    text: str  # a reference into the log
    score: float | None = None


class Recent(Query[list[Said]], frozen=True):
    limit: int
    agent: str | None = None
    private: bool = False

    def answer(self, db: Database) -> list[Said]:
        sql = f"select {SAID} from messages where {IN_SCOPE} order by time desc, seq desc limit $limit"
        return db.select(Said, sql, {"limit": self.limit, "agent": self.agent, "private": self.private})[::-1]


class Tally(Struct, frozen=True):
    agent: str
    messages: int
    replies: int
    private: int
    conversations: int
    first: datetime
    last: datetime


class Tallies(Query[list[Tally]], frozen=True):
    def answer(self, db: Database) -> list[Tally]:
        sql = """
            select agent, count(*) as messages, count(*) filter (role = 'assistant') as replies,
                count(*) filter (private) as private, count(distinct conversation) as conversations,
                min(time) as first, max(time) as last
            from messages group by agent order by agent
        """
        return db.select(Tally, sql)
