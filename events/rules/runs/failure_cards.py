"""The failure cards and their eval cases."""

from msgspec import Struct, field

from fleetlog.events import failure_cards
from fleetlog.events.errors import NotFound
from fleetlog.events.event import Record
from fleetlog.events.failure_cards import IMPROVE, CardStatus, FailureCardFound, Judgement
from fleetlog.events.rules.parsing.ids import normalise_id
from fleetlog.events.text import Text


class FailurePatternCard(Struct):
    """A pattern of failures in an agent's runs, with its triage status and notes."""

    found: FailureCardFound
    status: CardStatus = "open"
    triaged: int = 0  # the seq of its last triage
    notes: list[Text] = field(default_factory=list)


class EvalCase(Struct):
    """A failed run that is kept as a test of its card, with its latest result."""

    id: str
    card: str
    run: str
    seq: int
    result: Judgement | None = None


class FailureCardsState(Struct):
    """All failure cards and eval cases, by id."""

    cards: dict[str, FailurePatternCard] = field(default_factory=dict)
    cases: dict[str, EvalCase] = field(default_factory=dict)

    streams = (IMPROVE,)

    def apply(self, record: Record) -> None:
        match event := record.event:
            case FailureCardFound():
                card = self.cards.setdefault(event.card, FailurePatternCard(event))
                card.found = event
                if card.status == "resolved" and event.latest > card.triaged:
                    card.status = "open"
            case failure_cards.FailureCardTriaged():
                card = self.cards[event.card]
                card.status = event.status
                card.triaged = record.seq
                card.notes = [*card.notes, event.note]
            case failure_cards.EvalCaseCreated():
                self.cases[event.case] = EvalCase(event.case, event.card, event.run, record.seq)
            case failure_cards.EvalCaseJudged():
                self.cases[event.case].result = event.result

    def card(self, typed: str) -> FailurePatternCard:
        return self.cards[
            _known_id(typed, "C", list(self.cards), "card", "`fleetlog improve scan --write` makes cards.")
        ]

    def case(self, typed: str) -> EvalCase:
        return self.cases[
            _known_id(typed, "E", list(self.cases), "case", "`fleetlog improve eval-gen CARD` makes one.")
        ]


def _known_id(typed: str, letter: str, known: list[str], noun: str, hint: str) -> str:
    if (name := normalise_id(letter, typed)) not in known:
        there = f" The latest are {', '.join(known[-5:])}." if known else ""
        raise NotFound(f"There is no {noun} {typed[:40]!r}.{there} {hint}")
    return name
