"""Run trials for consecutive seeds, in parallel processes."""

import multiprocessing
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import tests.conftest  # noqa: F401  (it keeps the cloud clients on loopback)
from tests.faults.trial import ROUNDS_PER_TRIAL, Trial
from tests.support import servers


def run_campaign(first_seed, round_count, job_count):
    """Return the counts, and the seeds that failed."""
    starts = range(0, round_count, ROUNDS_PER_TRIAL)
    seeds = range(first_seed, first_seed + len(starts))
    round_counts = [min(ROUNDS_PER_TRIAL, round_count - start) for start in starts]
    total_counts, failed_seeds, start_time = Counter(), [], time.monotonic()
    with (
        contextmanager(servers.moto)() as moto,
        ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as executor,
    ):
        seeds_by_future = {
            executor.submit(_run_trial, moto, seed, trial_round_count): seed
            for seed, trial_round_count in zip(seeds, round_counts, strict=True)
        }
        for future in as_completed(seeds_by_future):
            seed, (counts, failure_report) = seeds_by_future[future], future.result()
            total_counts += counts
            if failure_report:
                failed_seeds.append(seed)
                print(failure_report)
            print(f"Seed {seed} done, after {time.monotonic() - start_time:.0f} s", flush=True)
    return total_counts, sorted(failed_seeds)


def _run_trial(moto, seed, round_count):
    with tempfile.TemporaryDirectory() as directory, Trial(seed, Path(directory), moto) as trial:
        try:
            for number in range(1, round_count + 1):
                trial.run_round(number, is_last=number == round_count)
        except Exception:
            command = f"python -m tests.faults --seed {seed} --rounds {round_count}"
            lines = [*trial.log, traceback.format_exc(), f"FAILED in round {number}: {command}"]
            return trial.counts, "\n".join(lines)
        return trial.counts, None
