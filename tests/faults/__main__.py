"""The fault campaign: `python -m tests.faults --rounds 1000 --seed 1`.

Each table has ten rounds, and the next table has the next seed.
"""

import argparse
import os
import sys

from tests.faults import disks

disks.restart_with_private_mounts()

from tests.faults.campaign import run_campaign  # noqa: E402
from tests.faults.counts import find_uncovered, format_counts  # noqa: E402

# With fewer rounds, some faults and features are not expected to occur.
_ROUNDS_FOR_FULL_COVERAGE = 140


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=1)
    # More jobs than cores, since a trial also waits for retries, timeouts and queue messages.
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count() + 1)
    arguments = parser.parse_args()
    counts, failed_seeds = run_campaign(arguments.seed, arguments.rounds, arguments.jobs)
    print(f"\n{format_counts(counts)}\n")
    print("A full disk was", "a full tmpfs." if disks.can_mount() else "a limit on a file's size.")
    if failed_seeds:
        sys.exit(f"These seeds failed: {failed_seeds}")
    if arguments.rounds >= _ROUNDS_FOR_FULL_COVERAGE and (uncovered := find_uncovered(counts)):
        sys.exit(f"These faults or features never occurred: {uncovered}")


main()
