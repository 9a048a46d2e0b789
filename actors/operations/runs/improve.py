"""Turns patterns of failure in past runs into cards, proposals and eval cases."""

import re
import tomllib
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from string import Template

from msgspec import Struct

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.memory.notes import overwrite_note
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.runs.receipts import receipt
from fleetlog.events.errors import Refused
from fleetlog.events.failure_cards import (
    CardStatus,
    EvalCaseCreated,
    EvalCaseJudged,
    FailureCardFound,
    FailureCardTriaged,
    Judgement,
    Pattern,
    Severity,
)
from fleetlog.events.log.folds import StateTracker, fold
from fleetlog.events.log.protocol import AppendRequest, EventFilter, read_strings, scan
from fleetlog.events.rules.runs.failure_cards import FailureCardsState, FailurePatternCard
from fleetlog.events.runs import RunFinished, RunStarted
from fleetlog.events.text import Text

_MAX_EVIDENCE_RUNS = 20
_TEMPLATES = tomllib.loads(Path(__file__).with_name("proposals.toml").read_text("utf-8"))


class FailureCardRow(Struct, frozen=True, kw_only=True):
    """A failure card as it is shown: one pattern in one agent's runs, with its evidence."""

    id: str
    pattern: Pattern
    agent: str
    subject: str
    severity: Severity
    status: CardStatus
    count: int
    runs: tuple[str, ...]
    summary: str
    notes: list[str]


class EvalResult(Struct, frozen=True, kw_only=True):
    """The result of running an eval case."""

    case: str
    card: str
    run: str
    result: Judgement
    reproduces: bool  # today's detector finds the pattern in the recorded run
    runs_since: int
    recurrences: list[str]


def scan_runs(caller: Caller, since: datetime, patterns: Sequence[Pattern], *, write: bool) -> list[FailureCardRow]:
    """Look for patterns of failure in the runs since a time, and return a card for each finding.

    A finding that has a card keeps its id. Without `write`, a new one gets none.
    """
    from fleetlog.projections.detectors import detect

    caller.must_be_operator("scan the runs")
    findings = detect(caller.log, patterns, caller.log.seq_at(since))
    folds = StateTracker(caller.log)
    state = folds.add(FailureCardsState())
    found = list[FailureCardFound]()

    def rule() -> list[FailureCardFound]:
        names = {(c.found.pattern, c.found.agent, c.found.subject): name for name, c in state.cards.items()}
        found[:] = [
            FailureCardFound(
                card=names.setdefault(
                    (each.pattern, each.agent, each.subject), f"C-{len(names) + 1}" if write else "-"
                ),
                pattern=each.pattern,
                agent=each.agent,
                subject=each.subject,
                severity=_severity(len(each.runs), each.count),
                count=each.count,
                runs=tuple(each.runs[:_MAX_EVIDENCE_RUNS]),
                latest=each.latest,
            )
            for each in findings
        ]
        return [new for new in found if write and (new.card not in state.cards or state.cards[new.card].found != new)]

    folds.decide(rule, caller.by)
    known = [state.cards.get(each.card) for each in found]
    return [
        _row(caller, FailurePatternCard(new, old.status, 0, old.notes) if old else FailurePatternCard(new))
        for new, old in zip(found, known, strict=True)
    ]


def _severity(runs: int, occurrences: int) -> Severity:
    if runs >= 5:
        return "high"
    return "medium" if runs >= 2 or occurrences >= 10 else "low"


def list_cards(fleet: OpenInstance) -> list[FailureCardRow]:
    return [_row(fleet, card) for card in fold(fleet.log, FailureCardsState()).cards.values()]


def show_card(fleet: OpenInstance, typed: str) -> FailureCardRow:
    return _row(fleet, fold(fleet.log, FailureCardsState()).card(typed))


def triage(caller: Caller, typed: str, note: str, status: CardStatus | None) -> FailureCardRow:
    """Add a note to a card, and change its status if one is given."""
    caller.must_be_operator("triage a card")
    folds = StateTracker(caller.log)
    state = folds.add(FailureCardsState())
    card = state.card(typed)
    folds.decide(
        lambda: [FailureCardTriaged(card=card.found.card, status=status or card.status, note=Text.of(note))], caller.by
    )
    return _row(caller, card)


def propose(caller: Caller, typed: str, *, write: bool) -> tuple[str, str | None]:
    """Return a proposal for fixing a card's failure, and its note's path if it was written to the vault."""
    found = fold(caller.log, FailureCardsState()).card(typed).found
    seen, steps, check = (_fill_template(found, part) for part in ("seen", "try", "check"))
    text = f"# {found.card}: {found.pattern}\n\n{seen}\n\n## Try\n\n{steps}\n## Check\n\n{check}\n"
    path = overwrite_note(caller, f"Improvements/{found.card}.md", text).path if write else None
    return text, path


def make_case(caller: Caller, typed: str, evidence: int, *, write: bool) -> EvalCaseCreated:
    """Make an eval case from one of a card's runs, which `evidence` gives by its index."""
    caller.must_be_operator("make an eval case")
    folds = StateTracker(caller.log)
    state = folds.add(FailureCardsState())
    found = state.card(typed).found
    if evidence >= len(found.runs):
        raise Refused(f"{found.card} has the evidence rows 0 to {len(found.runs) - 1}. Give one of those.")

    def case() -> EvalCaseCreated:
        return EvalCaseCreated(card=found.card, case=f"E-{len(state.cases) + 1}", run=found.runs[evidence])

    made = folds.decide(lambda: [case()], caller.by)[0].event if write else case()
    assert isinstance(made, EvalCaseCreated)
    return made


def judge_case(caller: Caller, typed: str, *, write: bool) -> EvalResult:
    """Replay the case's run, and its agent's runs since the case was made, through the card's detector."""
    from fleetlog.projections.detectors import detect

    caller.must_be_operator("run an eval case")
    state = fold(caller.log, FailureCardsState())
    log = caller.log
    case = state.case(typed)
    card = state.cards[case.card].found
    recorded = receipt(caller, case.run)

    findings = detect(log, [card.pattern], recorded.start.seq - 1)
    showing = [run for f in findings if (f.agent, f.subject) == (card.agent, card.subject) for run in f.runs]
    since = [
        r.event
        for r in scan(log, EventFilter(case.seq, None, [recorded.start.stream], ["run.started", "run.finished"]))
    ]
    started = {event.run for event in since if isinstance(event, RunStarted)}
    ended = sum(isinstance(event, RunFinished) and event.run in started for event in since)
    recurrences = [run for run in showing if run in started]
    reproduces = case.run in showing
    result: Judgement = "passed" if ended else "waiting"
    if recurrences or not reproduces:
        result = "failed"
    if write and result != case.result:
        log.append(AppendRequest([EvalCaseJudged(card=case.card, case=case.id, result=result)], caller.by))
    return EvalResult(
        case=case.id,
        card=case.card,
        run=case.run,
        result=result,
        reproduces=reproduces,
        runs_since=ended,
        recurrences=recurrences,
    )


def case_names(fleet: OpenInstance) -> list[str]:
    return list(fold(fleet.log, FailureCardsState()).cases)


def _row(fleet: OpenInstance, card: FailurePatternCard) -> FailureCardRow:
    facts = {name: getattr(card.found, name) for name in ("pattern", "agent", "subject", "severity", "count", "runs")}
    notes = read_strings(fleet.log, card.notes)
    return FailureCardRow(
        id=card.found.card, status=card.status, summary=_fill_template(card.found, "seen"), notes=notes, **facts
    )


def _fill_template(found: FailureCardFound, part: str) -> str:
    runs = ", ".join(found.runs[:3]) + (" and others" if found.runs[3:] else "")
    subject = re.sub(r"[^\w.-]", "_", found.subject)[:80]  # a model can name a tool as it likes
    facts = {"agent": found.agent, "subject": subject, "count": found.count, "runs": runs, "run": found.runs[0]}
    return Template((_TEMPLATES | _TEMPLATES[found.pattern])[part]).substitute(facts, card=found.card)
