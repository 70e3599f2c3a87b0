"""A long run: `python -m tests.generated COUNT [FIRST_SEED]`. It prints the first failure whole, then only seeds."""

import logging
import sys
import time
import traceback
from collections import Counter

from tests.generated.comparison import check


def main(count, first_seed=0):
    counts, started = Counter(), time.perf_counter()
    for seed in range(first_seed, first_seed + count):
        try:
            counts += check(seed)
        except Exception as error:
            if not counts["failures"]:
                traceback.print_exc()
            print(f"Seed {seed} fails: {error!r:.200}", flush=True)
            counts["failures"] += 1
    print(
        *(f"{number:,} {name}" for name, number in counts.items()), f"{time.perf_counter() - started:.0f} s", sep=", "
    )
    return bool(counts["failures"])


if __name__ == "__main__":
    logging.disable()  # Some generated functions raise on purpose.
    sys.exit(main(*map(int, sys.argv[1:])))
