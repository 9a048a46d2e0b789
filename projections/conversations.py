"""Every conversation, with its first message and its latest."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from fleetlog.events.event import Record
from fleetlog.events.log.protocol import Log
from fleetlog.events.messages import MessageReceived
from fleetlog.projections.view import Database, Query, View

_COLUMNS = "agent varchar, conversation varchar, first_text varchar, last_text varchar, seq bigint, time timestamp"
_TABLES = (
    f"create table conversations ({_COLUMNS}, messages bigint); create table arrivals ({_COLUMNS}, messages bigint);"
)
_MERGE = """
merge into conversations using arrivals using (agent, conversation)
when matched then update set last_text = arrivals.last_text, seq = arrivals.seq, time = arrivals.time,
    messages = conversations.messages + arrivals.messages
when not matched then insert;
delete from arrivals;
"""


class Conversation(Struct, frozen=True):
    agent: str
    conversation: str
    first_text: str  # a reference into the log, as is the next
    last_text: str
    seq: int
    time: datetime
    messages: int


def _update(db: Database, _log: Log, records: Sequence[Record]) -> None:
    arrived: dict[tuple[str, str], Conversation] = {}
    for record in records:
        if isinstance(event := record.event, MessageReceived):
            before, text = arrived.get(key := (event.agent, event.conversation)), event.text.ref
            first, count = (before.first_text, before.messages) if before else (text, 0)
            arrived[key] = Conversation(*key, first, text, record.seq, record.time, count + 1)
    if arrived:
        db.insert("arrivals", [asdict(each) for each in arrived.values()])
        db.execute(_MERGE)


CONVERSATIONS = View(_TABLES, _update)


class Conversations(Query[list[Conversation]], frozen=True):
    """The latest first."""

    limit: int

    def answer(self, db: Database) -> list[Conversation]:
        return db.select(Conversation, "from conversations order by seq desc limit $limit", asdict(self))


class Turns(Query[list[int]], frozen=True):
    """The seqs of a conversation's last messages to its agent, in order."""

    agent: str
    conversation: str
    after: int
    before: int
    limit: int

    def answer(self, db: Database) -> list[int]:
        sql = """
            select list(seq order by seq) from (
                select seq from messages
                where seq > $after and seq < $before
                    and agent = $agent and conversation = $conversation and role = 'user'
                order by seq desc limit $limit
            )
        """
        return db.value(sql, asdict(self)) or []
