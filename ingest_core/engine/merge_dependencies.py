"""Find the files whose superseded rows must return when a merged file is replaced."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from ingest_core.engine.holdings import Holdings, Load, count_rows_by_load
from ingest_core.engine.parts import Part, build_file_order, get_replaced_loads
from ingest_core.engine.row_versions import RowVersions, VersionReader, concat_keys
from ingest_core.engine.session import Session
from ingest_core.engine.trial_reading import Dependency, TrialReader
from ingest_core.ledger.records import FileRecord, Identity
from ingest_core.options import SOURCE_FILE


def find_merge_dependency(
    session: Session, holdings: Holdings, trial_reader: TrialReader, parts: Sequence[Part]
) -> Dependency | None:
    reader, loads_by_key = VersionReader(session), get_replaced_loads(parts)
    loads = set().union(*loads_by_key.values())
    removed = [
        reader.read_versions(file, ~holdings.rows_of(file, loads.intersection(counts)))
        for file, counts in holdings.of(loads)
    ]
    if not _has_rows(removed):
        return None
    masks = reader.find_superseded(removed, _read_matching(reader, parts, removed), None)
    # The rows whose key the new content lacks, or has only with a lower sequence.
    regressed = [one.filter_rows(~mask) for one, mask in zip(removed, masks, strict=False)]
    if not _has_rows(regressed):
        return None

    records = list(_find_partly_superseded(session, loads_by_key.keys()))
    trial = trial_reader.read_files(records)
    earlier = _read_matching(reader, trial.parts, regressed)
    winning_urls = set()
    if _has_rows(earlier):
        versions = [*earlier, *_read_matching(reader, parts, regressed)]
        order = build_file_order(session, [*parts, *trial.parts])
        masks = reader.find_superseded([], versions, order)
        winners = [one.filter_rows(~mask) for one, mask in zip(earlier, masks, strict=False)]
        winning_urls = _read_urls(reader, winners)
    unknown = trial.changed | trial.unavailable.keys()
    required = [
        record
        for record in records
        if record.file.key in unknown or session.source.url(record.file.key) in winning_urls
    ]
    unknown_source = _describe_unlisted_source(session)
    if not (required or unknown_source):
        return None
    urls = _read_urls(reader, regressed)
    dependents = {key for key, own in loads_by_key.items() if any(url in urls for url, _ in own)}
    return Dependency(
        dependents,
        required,
        "a key that it had is now missing or has a lower sequence, and the row that it "
        "superseded is not in the table",
        "delete its rows from the table to accept the loss of such earlier rows, then replay it",
        unknown_source,
    )


def _has_rows(versions: Sequence[RowVersions]) -> bool:
    return any(len(one.indices) for one in versions)


def _read_urls(reader: VersionReader, versions: Sequence[RowVersions]) -> set[str]:
    if not _has_rows(versions):
        return set()
    return set(reader.read_column(versions, SOURCE_FILE).unique().to_pylist())


def _read_matching(
    reader: VersionReader, parts: Sequence[Part], others: Sequence[RowVersions]
) -> list[RowVersions]:
    """Return the rows of `parts` that share a key with a row of `others`."""
    keys = concat_keys(others)
    files = (file for part in parts for file in part.gathered.data_files)
    return [reader.read_versions(file).filter_by_keys(keys) for file in files]


def _find_partly_superseded(session: Session, excluded: Collection[str]) -> Iterator[FileRecord]:
    """Yield the loaded files that may have given a row which the table does not hold."""
    sink, row_counts = session.sink, Counter[Load]()
    count_rows = partial(count_rows_by_load, sink, sink.own_layout())
    with ThreadPoolExecutor(sink.store.read_concurrency) as threads:
        for counts in threads.map(count_rows, sink.live_files().values()):
            row_counts.update(counts)
    for record in session.ledger.records():
        if record.content is None or record.file.key in excluded:
            continue
        urls = session.urls_of(record.file.key)
        row_count = sum(row_counts[url, stamp] for url in urls for stamp in record.stamps)
        # Without a digest, `rows` was counted from the table and not from the file.
        if session.options.transform or not record.content.digest or row_count < record.rows:
            yield record


def _describe_unlisted_source(session: Session) -> str:
    names = (msgspec.json.decode(origin, type=Identity).name for origin in session.sink.origins())
    if other := next((name for name in names if name != session.options.name), None):
        return f'a file of the stream "{other}"'
    return "a file that was overwritten or forgotten" if session.ledger.totals.retired else ""
