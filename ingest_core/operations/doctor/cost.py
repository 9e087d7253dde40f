"""What a day costs, by each way of finding files."""

import math
from dataclasses import dataclass
from statistics import mean, median

from ingest_core.operations.doctor.runs import Patient, Run
from ingest_core.options.values import seconds
from ingest_core.results import Cost, Estimate
from ingest_core.storage import CLOUDS

_DAY = 86_400
_FINDING = ("opening", "discovery")
_RECENT = 5
# For what the history has not measured.
_RUNS_A_DAY = 24
_LISTED_A_SECOND = 10_000
_QUEUE_SECONDS = 1


@dataclass(frozen=True)
class _Search:
    """What it takes one run to find its files."""

    seconds: float
    lists: float
    is_measured: bool = True


def estimate(patient: Patient) -> Estimate | None:
    runs, rates, options = patient.runs, patient.rates, patient.options
    if not (files := sum(run.total("num_input_files") for run in runs)):
        return None
    runs_a_day, files_a_day, is_assumed = _pace(patient)
    batches_a_day = runs_a_day * median(len(run.entries) for run in runs)
    file_seconds = sum(run.seconds() - run.seconds(*_FINDING) for run in runs) / files
    gets = files_a_day * sum(run.total("num_get_requests") for run in runs) / files
    is_cloud = options.source_kind in CLOUDS
    full, searches = _searches(patient)
    backfills = min(runs_a_day, _DAY / max(seconds(options.backfill_interval), 1))
    costs = []
    for name, search in searches.items():
        times = runs_a_day - backfills
        finding = times * search.seconds + backfills * full.seconds
        compute = (finding + file_seconds * files_a_day) / 3_600 * rates.compute_per_hour
        requests = (times * search.lists + backfills * full.lists) / 1_000 * rates.list_per_thousand
        requests += gets / 1_000 * rates.get_per_thousand
        if name == "notifications":  # each event is checked with the store
            heads = 0 if options.is_notified else rates.get_per_thousand / 1_000
            requests += files_a_day * (rates.event_per_million / 10**6 + heads)
        requests *= is_cloud
        figures = finding / batches_a_day, compute, requests, compute + requests
        costs.append(Cost(name, search.is_measured, *figures))
    per_batch = batches_a_day, files_a_day / batches_a_day
    return Estimate(rates, runs_a_day, is_assumed, *per_batch, file_seconds, costs)


def _pace(patient: Patient) -> tuple[float, float, bool]:
    """Runs and files a day, and whether the runs are a guess. A first run may be a backfill."""
    runs, given = patient.runs, patient.rates.runs_per_day
    days = (runs[-1].at - runs[0].at) / _DAY
    files = sum(run.total("num_input_files") for run in runs[1:] or runs)
    if (every := runs[-1].first.processing_time) is not None:
        given = given or _DAY / max(every, mean(run.seconds() for run in runs[-_RECENT:]), 0.01)
    if days >= 1 / 24 or (days and every is not None):
        return given or (len(runs) - 1) / days, files / days, False
    runs_a_day = given or _RUNS_A_DAY
    return runs_a_day, runs_a_day * files / max(len(runs) - 1, 1), not given


def _searches(patient: Patient) -> tuple[_Search, dict[str, _Search]]:
    def measured(runs: list[Run]) -> _Search | None:
        if not (recent := runs[-_RECENT:]):
            return None
        took = median(run.seconds(*_FINDING) for run in recent)
        return _Search(took, median(run.total("num_list_requests") for run in recent))

    opening = median(run.seconds("opening") for run in patient.runs[-_RECENT:])
    size = patient.session.ledger.totals.size
    guess = _Search(opening + size / _LISTED_A_SECOND, math.ceil(size / 1_000), False)
    searches = {"listing": (full := measured(patient.listings) or guess)}
    if incremental := measured(patient.runs_by("incremental listing")):
        searches["incremental listing"] = incremental
    if patient.options.source_kind in CLOUDS:
        guess = _Search(opening + _QUEUE_SECONDS, 0, False)
        searches["notifications"] = measured(patient.runs_by("notifications")) or guess
    return full, searches
