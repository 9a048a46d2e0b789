"""`python -m tests.simulation [COUNT [FIRST]] [--review | --greedy]` runs seeds on every core."""

import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.simulation.greedy_world import GreedyWorld
from tests.simulation.review_world import ReviewWorld
from tests.simulation.seeds import SeedFailed, check
from tests.simulation.world import World

WORLDS = {"--review": ReviewWorld, "--greedy": GreedyWorld}


def outcome(kind, seed):
    try:
        return check(seed, kind)
    except SeedFailed:
        traceback.print_exc()
        return Counter(failed=1)


if __name__ == "__main__":
    numbers = [int(each) for each in sys.argv[1:] if each not in WORLDS]
    count, first = (*numbers, *(1000, 0)[len(numbers) :])
    run = partial(outcome, next((WORLDS[each] for each in sys.argv if each in WORLDS), World))
    with ProcessPoolExecutor() as pool:
        seen = sum(pool.map(run, range(first, first + count), chunksize=5), Counter())
    print(*(f"{number:>10,} {name}" for name, number in sorted(seen.items())), sep="\n")
    print(f"{count - seen['failed']:,} of {count:,} seeds pass.")
    sys.exit(bool(seen["failed"]))
