"""How much of a ten-turn conversation a provider's cache cannot serve, beside the bare CLI's share."""

import subprocess
from itertools import takewhile
from operator import eq

from tests.support.home import populate_home
from tests.support.live import ask
from tests.support.servers.model_server import Step
from tests.support.session_fleet import RUNNERS, cacheable, session_fleet

TURNS = 10
# How each CLI begins a conversation, and how it goes on in the last one.
BARE = {
    "claude": (["claude", "-p", "--allowedTools=Bash"], ["--continue"]),
    "codex": (
        ["codex", "exec", "--skip-git-repo-check", "-c", 'sandbox_mode="danger-full-access"'],
        ["resume", "--last", "-"],
    ),
    "opencode": (["opencode", "run", "--pure", "--title", "Ten turns"], ["--continue"]),
}


def uncached_share(requests):
    """Return the share of the bytes that follow each request's longest common start with an earlier one."""
    earlier, uncached, total = [], 0, 0
    for pieces in map(cacheable, requests):
        cached = max((sum(takewhile(bool, map(eq, pieces, other))) for other in earlier), default=0)
        uncached += sum(map(len, pieces[cached:]))
        total += sum(map(len, pieces))
        earlier.append(pieces)
    return uncached / total


def converse(models, say):
    """Hold the conversation, in which each turn reads some 4 kB, and return its uncached share."""
    models.requests = []
    for turn in range(TURNS):
        step = Step("Reading.", f"seq {turn + 1}000 {turn + 1}800")
        # The stand-in counts the tool results of the whole session, unless a prompt of Fleetlog's marks the turn.
        models.script = lambda request, turn=turn, step=step: [
            *[step] * (1 if "# The message to answer" in request else turn + 1),
            Step("Read."),
        ]
        say(turn, f"Read part {turn}.")
    assert len(models.requests) == 2 * TURNS, len(models.requests)
    return uncached_share(models.requests)


def stored_bytes(fleet):
    with fleet.caller() as caller:
        pragma = caller.log.database.connection.pragma
        return pragma("page_count") * pragma("page_size")


def measure(bench):
    with session_fleet(bench.folder) as (fleet, models):
        for runner in RUNNERS:
            sizes = []

            def through_fleetlog(_turn, text, runner=runner, sizes=sizes):
                sizes.append(stored_bytes(fleet))
                ask(fleet, f"on-{runner}", text)

            ours = converse(models, through_fleetlog)
            later = (stored_bytes(fleet) - sizes[1]) // (TURNS - 1)
            stored = f"the log grows by {sizes[1] - sizes[0]:,} bytes in turn 1, and {later:,} in each later one"
            if runner not in BARE:
                yield f"{runner}: {ours:.1%} uncached; {stored}"
                continue
            populate_home(home := bench.folder / f"bare-{runner}")
            (work := home / "bare-work").mkdir()
            env = models.environment(runner, home) | {"PWD": str(work)}

            def bare(turn, text, runner=runner, env=env, work=work):
                start, resume = BARE[runner]
                argv = [*start, *(resume if turn else ())]
                subprocess.run(argv, input=text, text=True, env=env, cwd=work, check=True, capture_output=True)

            theirs = converse(models, bare)
            yield f"{runner}: {ours:.1%} uncached, {ours / theirs:.2f} times the bare CLI's {theirs:.1%}; {stored}"
