"""Which branch of a farm wins, and why."""

from fleetlog.events.money import RowWithCost
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.workflows import BranchScore


class BranchRankingEntry(RowWithCost, frozen=True, kw_only=True):
    """One branch's entry in the ranking of a farm."""

    task: str
    label: str
    branch: str | None  # None where it has no commit
    agent: str | None
    model: str | None
    score: BranchScore | None
    out: str | None  # why it cannot win

    @property
    def lines(self) -> int:
        return self.score.added + self.score.removed if self.score else 0


def describe_score(score: BranchScore) -> str:
    """Describe a score in a few words: its checks, and the size of its change."""
    checks = (("tests", score.tests, "pass", "fail"), ("lint", score.lint, "passes", "fails"))
    results = [f"{name} {yes if passed else no}" for name, passed, yes, no in checks if passed is not None]
    if score.failed_before:
        results.insert(0, "tests fail as before")
    lines = score.added + score.removed
    noun = "line" if lines == 1 else "lines"
    return ", ".join([*results, f"{lines:,} {noun} changed"])


def ranking(farm: OpenWorkflowState) -> list[BranchRankingEntry]:
    """Rank a farm's branches.

    Those that can win come first. Then passing tests, clean lint, fewer changed lines and the earlier branch decide.
    """
    standings = [
        BranchRankingEntry(
            task=name,
            label=member.role.key,
            branch=farm.branch_of(name) if member.score and member.score.commits else None,
            agent=member.agent,
            model=member.spec.model,
            score=member.score,
            out=why_disqualified(member.score),
            **member.usage.figures,
        )
        for name, member in farm.members.items()
    ]
    if not farm.begun.farming.scores:
        return standings
    return sorted(standings, key=_rank)


def _rank(entry: BranchRankingEntry) -> tuple[bool, bool, bool, bool, int]:
    score = entry.score or BranchScore(commits=0)
    return bool(entry.out), not entry.branch, score.failed_before, score.lint is False, entry.lines


def why_disqualified(score: BranchScore | None) -> str | None:
    """Return why a branch with this score cannot win, or None if it can."""
    if score is None:
        return "it did not finish"
    if not score.commits:
        return "it made no commit"
    if not score.files:
        return "it changed nothing"
    return "its tests fail" if score.tests is False else None


def winner_of(farm: OpenWorkflowState, ranked: list[BranchRankingEntry]) -> BranchRankingEntry | None:
    return ranked[0] if ranked and farm.begun.farming.scores and not ranked[0].out else None


def explanation(farm: OpenWorkflowState, ranked: list[BranchRankingEntry]) -> str:
    """Explain which branch won, and why each of the others lost."""
    winner = winner_of(farm, ranked)
    if not winner or not winner.score:
        verdict = "No branch won." if farm.begun.farming.scores else "The branches were not scored."
        return " ".join([verdict, *(f"{_named(each)}: {each.out or each.branch}." for each in ranked)])
    untested = " No test command was found." if winner.score.tests is None and not winner.score.failed_before else ""
    others = (f"{_named(each)} lost: {_why_behind(each, winner)}." for each in ranked[1:])
    return " ".join([f"{_named(winner)} won, on {winner.branch}: {describe_score(winner.score)}.{untested}", *others])


def _named(standing: BranchRankingEntry) -> str:
    return f"{standing.label} ({standing.task})"


def _why_behind(other: BranchRankingEntry, winner: BranchRankingEntry) -> str:
    if other.out:
        return other.out
    if other.score and winner.score and other.score.failed_before and not winner.score.failed_before:
        return "its tests still fail"
    if other.score and winner.score and other.score.lint is False and winner.score.lint is not False:
        return "its lint fails"
    if other.lines == winner.lines:
        return "its change is no smaller, and it comes later"
    return f"its change is larger, at {other.lines:,} lines"
