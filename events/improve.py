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
    card: str

    @property
    def stream(self) -> str:
        return IMPROVE


class CardFound(FailureCardEvent, frozen=True, kw_only=True, tag="card.found"):
    """A new card, or the latest evidence for one."""

    pattern: Pattern
    agent: str
    subject: str  # a tool or an outcome
    severity: Severity
    count: int
    runs: tuple[str, ...]  # the latest, newest first
    latest: int  # the seq at which the newest started


class CardTriaged(FailureCardEvent, frozen=True, kw_only=True, tag="card.triaged"):
    status: CardStatus
    note: Text


class CaseMade(FailureCardEvent, frozen=True, kw_only=True, tag="card.case_made"):
    case: str
    run: str


class CaseJudged(FailureCardEvent, frozen=True, kw_only=True, tag="card.case_judged"):
    case: str
    result: Judgement
