"""The view of messages, and of all else that a search finds. It holds terms and references, and the log the texts."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.events.event import Record
from fleetlog.events.log.protocol import EventLog
from fleetlog.events.messages import MessageImported, MessagePosted
from fleetlog.projections.documents import Message, SearchDocument, contents_of, document_of, role_of
from fleetlog.projections.inverted_index import InvertedIndex
from fleetlog.projections.terms import terms
from fleetlog.projections.transcripts import forgotten_in
from fleetlog.projections.view import ViewDatabase, ViewDefinition, ViewQuery, erased_rows

INDEX = InvertedIndex("documents")
_TEXT_BYTES_AT_ONCE = 4 * 2**20

_TABLES = """
create table documents (
    seq bigint, time timestamp, kind varchar, subject varchar, agent varchar, private boolean, project varchar,
    replaces boolean, text_rows bigint[], length integer,
    role varchar, conversation varchar, text varchar, imported boolean, posted boolean -- of a message
);
create view messages as from documents where kind = 'message';
create table erased_messages as from documents; -- no search finds these, but each keeps its place in its conversation
"""
IN_SCOPE = "kind = 'message' and private = $private and ($agent is null or agent = $agent) and seq > $after"
COLUMNS = "seq, time, agent, role, conversation, text"


def _update(db: ViewDatabase, log: EventLog, records: Sequence[Record]) -> None:
    rows, erased = list[dict[str, object]](), list[dict[str, object]]()
    for batch in _batches(log, records):
        incoming = []
        contents = contents_of(log, [document for _, document in batch])
        for (record, document), content in zip(batch, contents, strict=True):
            if content is not None:
                found = terms(content)
                rows.append(_row(record, document, len(found)))
                incoming.append((record.seq, found))
            elif document.kind == "message":
                erased.append(_row(record, document, 0))
        INDEX.post(db, incoming)
    db.insert("documents", rows)
    db.insert("erased_messages", erased)
    if gone := erased_rows(records):
        has_one = """seq in (
            select seq from (select seq, unnest(text_rows) as text_row from documents)
            where text_row in (select unnest($rows))
        )"""
        db.execute(f"insert into erased_messages from messages where {has_one}", {"rows": gone})
        INDEX.forget(db, has_one, {"rows": gone})
    if forgotten := forgotten_in(records):
        INDEX.forget(db, "subject in (select unnest($streams)) and seq < $before", forgotten)


def _batches(log: EventLog, records: Sequence[Record]) -> Iterator[list[tuple[Record, SearchDocument]]]:
    """Yield the records that have a document, each with it, in batches whose texts fit in memory."""
    batch, size = [], 0
    for record in records:
        if document := document_of(log, record.event):
            batch.append((record, document))
            size += sum(text.size for text in document.texts if text)
            if size > _TEXT_BYTES_AT_ONCE:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _row(record: Record, document: SearchDocument, length: int) -> dict[str, object]:
    event = record.event
    message = event if isinstance(event, Message) else None
    return {
        "seq": record.seq,
        "time": getattr(event, "occurred_at", None) or record.time,
        "kind": document.kind,
        "subject": document.subject,
        "agent": document.agent,
        "private": document.private,
        "project": document.project,
        "replaces": document.replaces,
        "text_rows": [text.id for text in document.texts if text],
        "length": length,
        "role": role_of(message) if message else None,
        "conversation": getattr(message, "conversation", None),
        "text": message.text.ref if message else None,
        "imported": isinstance(event, MessageImported),
        "posted": isinstance(event, MessagePosted),
    }


MESSAGES = ViewDefinition(_TABLES + INDEX.tables, _update, INDEX.settle)


class MessageRow(Struct, frozen=True):
    """A message or reply that a query found."""

    seq: int
    time: datetime
    agent: str
    role: str
    conversation: str
    text: str  # a reference into the log
    score: float | None = None


class RecentMessagesQuery(ViewQuery[list[MessageRow]], frozen=True):
    """A query for the latest messages and replies, oldest first."""

    limit: int
    agent: str | None = None
    private: bool = False
    conversation: str | None = None
    after: int = 0  # a seq

    def answer(self, db: ViewDatabase) -> list[MessageRow]:
        sql = f"""
            select {COLUMNS} from messages where {IN_SCOPE} and ($conversation is null or conversation = $conversation)
            order by time desc, seq desc limit $limit
        """
        return db.select(MessageRow, sql, asdict(self))[::-1]


class MessageCounts(Struct, frozen=True):
    """Statistics of one agent's messages."""

    agent: str
    messages: int
    replies: int
    private: int
    conversations: int
    first: datetime
    last: datetime


class MessageCountsQuery(ViewQuery[list[MessageCounts]], frozen=True):
    """A query for each agent's message statistics."""

    def answer(self, db: ViewDatabase) -> list[MessageCounts]:
        sql = """
            select agent, count(*) as messages, count(*) filter (role = 'assistant') as replies,
                count(*) filter (private) as private, count(distinct conversation) as conversations,
                min(time) as first, max(time) as last
            from messages group by agent order by agent
        """
        return db.select(MessageCounts, sql)
