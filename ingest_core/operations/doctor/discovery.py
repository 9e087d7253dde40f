"""Troubles in how files are found."""

import time
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from ingest_core.discovery.positions import Positions, Skips
from ingest_core.discovery.queues import open_service
from ingest_core.operations.doctor.runs import Patient
from ingest_core.options.values import seconds
from ingest_core.results import Finding
from ingest_core.storage import CLOUDS, FileInfo

_MANY_FILES = 2_000
_SLOW_SECONDS = 1
_RECENT = 10


def way_to_list_less(patient: Patient) -> str:
    options = patient.options
    if options.list_on_start:
        return "Set list_on_start=false."
    ways = {
        "use_notifications=true": options.source_kind in CLOUDS and not options.is_notified,
        "use_incremental_listing=true if names are dated": not options.use_incremental_listing,
        "a shorter look_back": options.use_incremental_listing,
        "clean_source=MOVE to archive loaded files": options.clean_source == "OFF",
        "a shorter retention_duration": options.clean_source != "OFF",
    }
    return f"Set {', or '.join(filter(ways.get, ways))}."


def dominant_listing(patient: Patient) -> Iterator[Finding]:
    if not (patient.always_lists and (runs := patient.listings[-_RECENT:])):
        return
    listing = median(run.seconds("discovery") for run in runs)
    share = median(run.seconds("discovery") / (run.seconds() or 1) for run in runs)
    listed = runs[-1].total("num_files_listed")
    if share > 0.5 and (listing >= _SLOW_SECONDS or listed >= _MANY_FILES):
        new = median(run.total("num_input_files") for run in runs)
        yield Finding(
            "listing_dominates",
            f"Listing is {share:.0%} of a usual run: {listing:,.2f} s over {listed:,} files, to "
            f"find {new:,.0f}.",
            way_to_list_less(patient),
        )


def growing_listing(patient: Patient) -> Iterator[Finding]:
    if not patient.always_lists or len(runs := patient.listings) < 3:
        return
    before, now = (run.total("num_files_listed") for run in (runs[0], runs[-1]))
    days = (runs[-1].at - runs[0].at) / 86_400
    doubles_in_a_year = days >= 1 / 24 and 365 * (now - before) / days >= now
    if now >= _MANY_FILES and (now >= 1.5 * before or doubles_in_a_year):
        yield Finding(
            "listing_grows",
            f"The listing has grown from {before:,} files to {now:,} over the last {len(runs):,} "
            "runs, and every run pays for all of them.",
            way_to_list_less(patient),
        )


def sorted_names(patient: Patient) -> Iterator[Finding]:
    options, ledger = patient.options, patient.session.ledger
    if options.is_notified or options.use_incremental_listing or ledger.totals.size < _MANY_FILES:
        return

    def files() -> Iterator[FileInfo]:
        return (record.file for record in ledger.records() if not record.is_cleaned)

    positions = Positions(
        [], time.time(), seconds(options.look_back) if options.look_back else None
    )
    positions.watch(files())
    skips, held = Skips(positions.ranges()), [0, 0]
    for file in files() if skips else ():
        held[skips.holds(file.key)] += 1
    if held[True] > held[False]:
        yield Finding(
            "fit_for_incremental_listing",
            f"The names sort by date or number, so a listing could pass over {held[True]:,} of "
            f"the {sum(held):,} files.",
            "Set use_incremental_listing=true.",
        )


def continuous_listing(patient: Patient) -> Iterator[Finding]:
    last = patient.runs[-1] if patient.runs else None
    if last and last.first.processing_time is not None and patient.always_lists:
        yield Finding(
            "continuous_full_listing",
            f"A trigger every {last.first.processing_time:g} s lists the whole source, now "
            f"{last.total('num_files_listed'):,} files.",
            f"{way_to_list_less(patient)} Or lengthen processing_time.",
        )


def rare_runs(patient: Patient) -> Iterator[Finding]:
    session, options, per_day = patient.session, patient.options, patient.rates.runs_per_day
    if not (options.is_notified and session.stream_id):
        return
    times = [*(run.at for run in patient.runs[-_RECENT:]), time.time()]
    gap = 86_400 / per_day if per_day else max((b - a for a, b in pairwise(times)), default=0)
    queue = open_service(options, session.source).open(session.stream_id)
    if queue and gap > queue.retention / 2:
        hours = queue.retention / 3_600
        yield Finding(
            "schedule_near_retention",
            f"Runs are up to {gap / 3_600:,.1f} hours apart, and the queue keeps a message for "
            f"{hours:,.1f}. Past half of that, a run lists in full so as to miss nothing.",
            f"Run at least every {hours / 4:,.1f} hours, as with the sensor's max_wait, or "
            "lengthen the queue's retention.",
        )
