from datetime import UTC, datetime

from msgspec import inspect

from fleetlog.actors.operations.replay.sentences import EventDescriber
from fleetlog.events.event import Record
from fleetlog.events.log.codec import EVENT_TYPES
from fleetlog.events.log.protocol import EventFilter, scan

NOON = datetime(2027, 1, 11, 12, tzinfo=UTC)


def least(kind, text):
    """The plainest value of a type."""
    match kind:
        case inspect.StructType(cls=cls, fields=fields):
            return cls(**{field.name: least(field.type, text) for field in fields if field.required})
        case inspect.UnionType(types=(first, *_)):
            return least(first, text)
        case inspect.LiteralType(values=(first, *_)):
            return first
    plain = {inspect.CustomType: text, inspect.StrType: "x", inspect.DateTimeType: NOON, inspect.DictType: {}}
    return (plain | {inspect.VarTupleType: ()}).get(type(kind), 1)


def test_every_type_of_event_has_a_sentence_that_keeps_a_private_text_out(fleetlog):
    fleetlog("task", "add", "Feed the wombat")
    with fleetlog.caller() as caller:
        [added] = scan(caller.log, EventFilter(types=["task.added"]))
        text = added.event.spec.title
        events = [least(inspect.type_info(kind), text) for kind in EVENT_TYPES.values()]
        told = [
            EventDescriber(caller, hides_texts=True).describe(Record(1, NOON, "", 1, "operator", None, each))
            for each in events
        ]
    assert [sentence for sentence in told if "an event of the type" in sentence or "wombat" in sentence] == []
