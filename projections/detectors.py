"""Detectors of failure patterns. Each is a query that gives a run, the tool or outcome, and a count."""

from collections.abc import Iterable

from msgspec import Struct

from fleetlog.events.failure_cards import Pattern
from fleetlog.events.log.protocol import EventLog
from fleetlog.projections.scratch import scratch_database
from fleetlog.projections.tables import load

_DETECTORS: dict[Pattern, str] = {
    # Gaps and islands: for consecutive identical calls, the difference of the two row numbers is constant.
    "repeated-tool-use": """
        select run, tool as subject, count(*) as count
        from (
            select run, tool, md5(arguments) as given, row_number() over (partition by run order by seq)
                - row_number() over (partition by run, tool, md5(arguments) order by seq) as streak
            from tool_calls
        )
        group by run, tool, given, streak having count(*) >= 4
    """,
    "subagent-block": """
        select run, tool as subject, count(*) as count from tool_calls
        where is_error and regexp_matches(tool, '^(agent|task)$|spawn_agent$', 'i')
        group by all having count(*) >= 2
    """,
    "closure-anomaly": """
        select id as run, outcome as subject, 1 as count from run_ends
        where outcome not in ('ok', 'stopped', 'suspended') and not drained
    """,
    "tool-failure-density": """
        select run, tool as subject, count(*) filter (is_error) as count from tool_calls
        group by run, tool having count >= 3 and count >= count(*) / 4
    """,
}


class RunFailureFinding(Struct, frozen=True):
    """A pattern of failure that was found in one agent's runs."""

    pattern: Pattern
    agent: str
    subject: str
    count: int
    runs: list[str]  # the newest first
    latest: int


def detect(log: EventLog, patterns: Iterable[Pattern], after: int = 0) -> list[RunFailureFinding]:
    """Find these patterns in the runs that started after a seq, the most frequent first."""
    with scratch_database() as db:
        load(db, log, ["runs", "tool_calls"], after)
        found = [finding for pattern in patterns for finding in db.select(RunFailureFinding, _by_agent(pattern))]
    return sorted(found, key=lambda each: (-len(each.runs), -each.count, each.pattern, each.agent, each.subject))


def _by_agent(pattern: Pattern) -> str:
    return f"""
        select '{pattern}' as pattern, agent, subject, sum(count)::bigint as count, list(run order by seq desc) as runs,
            max(seq) as latest
        from (select run, subject, sum(count) as count from ({_DETECTORS[pattern]}) group by all)
        join run_starts on id = run group by all
    """
