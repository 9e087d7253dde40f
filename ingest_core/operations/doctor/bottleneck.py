"""The phase that takes most of the time, and the setting that shortens it."""

from statistics import median

from ingest_core.operations.doctor.discovery import way_to_list_less
from ingest_core.operations.doctor.runs import Patient
from ingest_core.results import PHASES, Finding

_QUICK_SECONDS = 1
_QUEUE_WAIT_SECONDS = 5


def shares_of(patient: Patient) -> dict[str, float]:
    runs = patient.recent_runs
    total = sum(run.seconds() for run in runs)
    return {p: round(sum(run.seconds(p) for run in runs) / total, 4) for p in PHASES if total}


def bottleneck(patient: Patient, shares: dict[str, float]) -> Finding | None:
    if not shares:
        return None
    phase, runs = max(shares, key=shares.__getitem__), patient.recent_runs
    usual = median(run.seconds() for run in runs)
    what = f"{phase} takes {shares[phase]:.0%} of the time, and a usual run {usual:,.2f} s."
    is_quick = max(run.seconds() for run in runs) < _QUICK_SECONDS
    return Finding(phase, what, "That needs no mending." if is_quick else _remedy(patient, phase))


def _only_waits_for_the_queue(patient: Patient) -> bool:
    is_brief = all(run.seconds("discovery") < _QUEUE_WAIT_SECONDS for run in patient.recent_runs)
    return patient.options.is_notified and not patient.always_lists and is_brief


def _remedy(patient: Patient, phase: str) -> str:
    options = patient.options
    is_cut = any(b.num_input_files >= options.max_files_per_trigger for b in patient.batches[-20:])
    larger = (
        f"Raise max_files_per_trigger from {options.max_files_per_trigger:,}."
        if is_cut
        else "Run less often, or give the sensor a higher min_files, for fewer and larger batches."
    )
    match phase:
        case "opening":
            return (
                "Keep INGEST_CACHE_DIR on a disk that outlasts the run, so that the ledger's index "
                "is not restored each time, and run `ingest optimize`."
            )
        case "discovery" if _only_waits_for_the_queue(patient):
            return "That is mostly the wait to see that the queue is empty, and needs no mending."
        case "discovery" if options.is_notified and not options.list_on_start:
            return (
                f"Raise fetch_parallelism from {options.fetch_parallelism}, or backfill_interval."
            )
        case "discovery":
            return way_to_list_less(patient)
        case "transforming":
            return "The time is in your function, which has one batch at a time. Profile it."
        case "writing" if options.merge_keys:
            return f"A merge copies each data file that holds one of the batch's keys. {larger}"
        case "writing" if options.partition_by:
            return (
                "Each batch writes a file to each of its partitions. Choose a coarser partition_by."
            )
        case "committing":
            return larger
    return "Give the run more cores, and raise workers to match. Run it in the source's region."
