"""`python -m tests.simulation [COUNT [FIRST]]` runs seeds on every core."""

import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.seeds import SeedFailed, check


def outcome(seed):
    try:
        return check(seed)
    except SeedFailed:
        traceback.print_exc()
        return Counter(failed=1)


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), *(1000, 0)[len(sys.argv) - 1 :])
    with ProcessPoolExecutor() as pool:
        seen = sum(pool.map(outcome, range(first, first + count), chunksize=10), Counter())
    print(*(f"{number:>10,} {name}" for name, number in sorted(seen.items())), sep="\n")
    print(f"{count - seen['failed']:,} of {count:,} seeds pass.")
    sys.exit(bool(seen["failed"]))
