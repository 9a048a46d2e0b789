"""Failure cards, and the eval cases that are made from them."""

from typing import Literal

from fleetlog.events.event import Event
from fleetlog.events.text import Text

IMPROVE = "improve"

Pattern = Literal["repeated-tool-use", "subagent-block", "closure-anomaly", "tool-failure-density"]
Severity = Literal["low", "medium", "high"]
CardStatus = Literal["open", "deferred", "resolved"]
Judgement = Literal["passed", "failed", "waiting"]


class FailureCardEvent(Event, frozen=True):
    """The base of events about one failure card, which tracks a pattern of failures in an agent's runs."""

    card: str

    @property
    def stream(self) -> str:
        return IMPROVE


class FailureCardFound(FailureCardEvent, frozen=True, kw_only=True, tag="card.found"):
    """A new card, or the latest evidence for one."""

    pattern: Pattern
    agent: str
    subject: str  # a tool or an outcome
    severity: Severity
    count: int
    runs: tuple[str, ...]  # the latest, newest first
    latest: int  # the seq at which the newest run started


class FailureCardTriaged(FailureCardEvent, frozen=True, kw_only=True, tag="card.triaged"):
    """A change of a card's status, with a note."""

    status: CardStatus
    note: Text


class EvalCaseCreated(FailureCardEvent, frozen=True, kw_only=True, tag="card.case_made"):
    """A new eval case, made from one of a card's runs."""

    case: str
    run: str


class EvalCaseJudged(FailureCardEvent, frozen=True, kw_only=True, tag="card.case_judged"):
    """The result of checking an eval case."""

    case: str
    result: Judgement
