"""A whole history into typed events, beside `eventsourcing`, which has no chain to check."""

from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.verify import replay, verify
from tests.benchmarks.bench import in_turns, seconds
from tests.support.terminal import Terminal

ROUNDS = 3


def measure(bench):
    for size in bench.sizes:
        folder = bench.history(size)
        with SqliteEventLog(Terminal(folder).instance.log_file) as log, bench.peers.at_work(folder) as peer:
            ours, whole, theirs = (1 / each for each in times(log, peer))
        yield (
            f"{size:,} events: {ours:,.0f}/s, eventsourcing {theirs:,.0f}/s, ratio {ours / theirs:.2f};"
            f" with each text checked too {whole:,.0f}/s, ratio {whole / theirs:.2f}"
        )


def times(log, peer):
    def chain():
        assert sum(1 for _ in replay(log.rows())) == log.head_seq()

    def with_texts():
        assert verify(log).events == log.head_seq()

    return in_turns(
        ROUNDS,
        lambda: seconds(chain) / log.head_seq(),
        lambda: seconds(with_texts) / log.head_seq(),
        lambda: peer("replay"),
    )
