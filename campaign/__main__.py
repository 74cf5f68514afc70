"""The command line. It exits with 1 if any check failed."""

import argparse
import sys
from contextlib import suppress

from campaign.running import run_seed
from campaign.tally import Tally

SHOWN_FAILURES = 3  # of one seed


def main() -> int:
    """Run a range of seeds, and print each failing one and the counts."""
    parser = argparse.ArgumentParser("python -m campaign", description="Check explanations of random models.")
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed (default: 0)")
    parser.add_argument("last", type=int, nargs="?", help="the last seed (default: as many as --count takes)")
    parser.add_argument("--count", type=int, default=100_000, help="explanations to check, with no last seed")
    options, tally = parser.parse_args(), Tally()
    seed = options.first
    with suppress(KeyboardInterrupt):
        while (
            seed <= options.last
            if options.last is not None
            else tally.passed.total() + len(tally.failures) < options.count
        ):
            if failures := run_seed(seed, tally):
                print(f"Seed {seed} fails. To run it alone: python -m campaign {seed} {seed}")
                print(*failures[:SHOWN_FAILURES], sep="\n", flush=True)
            seed += 1
            if seed % 20 == 0:
                print(f"{tally.passed.total():,} passed before seed {seed}", file=sys.stderr, flush=True)
    print(f"{tally}\nSeeds {options.first} to {seed - 1}. To go on: python -m campaign {seed}")
    return int(bool(tally.failures))


if __name__ == "__main__":
    sys.exit(main())
