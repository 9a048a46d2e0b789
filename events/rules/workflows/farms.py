"""Which branch of a farm wins, and why."""

from msgspec import Struct

from fleetlog.events.rules.tasks.workflow_state import Workflow
from fleetlog.events.workflows import FarmScore


class FarmRanking(Struct, frozen=True, kw_only=True):
    task: str
    label: str
    branch: str | None  # None where it has no commit
    agent: str | None
    model: str | None
    score: FarmScore | None
    cost_usd: float | None
    out: str | None  # why it cannot win

    @property
    def lines(self) -> int:
        return self.score.added + self.score.removed if self.score else 0


def merits(score: FarmScore) -> str:
    checks, lines = (
        (("tests", score.tests, "pass", "fail"), ("lint", score.lint, "passes", "fails")),
        score.added + score.removed,
    )
    told = [f"{name} {yes if passed else no}" for name, passed, yes, no in checks if passed is not None]
    return ", ".join([*told, f"{lines:,} line{'s' * (lines != 1)} changed"])


def ranking(farm: Workflow) -> list[FarmRanking]:
    """Those that can win come first. Then clean lint, the fewest lines added and removed, and the earlier branch."""
    standings = [
        FarmRanking(
            task=name,
            label=member.role.key,
            branch=farm.branch_of(name) if member.score and member.score.commits else None,
            agent=member.agent,
            model=member.spec.model,
            score=member.score,
            cost_usd=member.usd,
            out=why_out(member.score),
        )
        for name, member in farm.members.items()
    ]
    if not farm.begun.farming.scores:
        return standings
    return sorted(
        standings, key=lambda s: (bool(s.out), not s.branch, s.score is not None and s.score.lint is False, s.lines)
    )


def why_out(score: FarmScore | None) -> str | None:
    if score is None:
        return "it did not finish"
    if not score.commits:
        return "it made no commit"
    return "it changed nothing" if not score.files else "its tests fail" if score.tests is False else None


def winner_of(farm: Workflow, ranked: list[FarmRanking]) -> FarmRanking | None:
    return ranked[0] if ranked and farm.begun.farming.scores and not ranked[0].out else None


def explanation(farm: Workflow, ranked: list[FarmRanking]) -> str:
    if not (winner := winner_of(farm, ranked)) or not winner.score:
        verdict = "No branch won." if farm.begun.farming.scores else "The branches were not scored."
        return " ".join([verdict, *(f"{_named(each)}: {each.out or each.branch}." for each in ranked)])
    untested = " No test command was found." if winner.score.tests is None else ""
    others = (f"{_named(each)} lost: {_behind(each, winner)}." for each in ranked[1:])
    return " ".join([f"{_named(winner)} won, on {winner.branch}: {merits(winner.score)}.{untested}", *others])


def _named(standing: FarmRanking) -> str:
    return f"{standing.label} ({standing.task})"


def _behind(other: FarmRanking, winner: FarmRanking) -> str:
    if other.out:
        return other.out
    if other.score and winner.score and other.score.lint is False and winner.score.lint is not False:
        return "its lint fails"
    if other.lines == winner.lines:
        return "its change is no smaller, and it comes later"
    return f"its change is larger, at {other.lines:,} lines"
