"""Find the files whose rows a Python transform may have combined with a replaced file's."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from ingest_core.engine.holdings import Holdings
from ingest_core.engine.parts import Part, get_replaced_loads
from ingest_core.engine.row_versions import strip_source_roots
from ingest_core.engine.session import Session
from ingest_core.engine.table_files import batches
from ingest_core.engine.trial_reading import Dependency, Trial, TrialReader
from ingest_core.ledger.records import FileRecord
from ingest_core.options import SOURCE_FILE
from ingest_core.schema.arrow import Mask
from ingest_core.schema.typed_column import TypedColumn
from ingest_core.sinks.layout import TableFile


def find_transform_dependencies(
    session: Session, holdings: Holdings, trial_reader: TrialReader, parts: Sequence[Part]
) -> Iterator[Dependency]:
    """A replacement is safe if the other files of its batch give their rows without it."""
    replaced = get_replaced_loads(parts).keys()
    records = [
        known
        for part in parts
        for known in (candidate.known for candidate in part.batch.files)
        if known and known.file.key in replaced
        if session.options.has_python_transform or known.output_row_count is not None
    ]
    for group in _find_groups(session, records):
        others = [record for record in group if record.file.key not in replaced]
        if others and not _is_reproduced(
            session, holdings, others, trial_reader.read_files(others)
        ):
            yield Dependency(
                {record.file.key for record in group} & replaced,
                others,
                "the transform received it together with other files, whose rows in the table "
                "could not be reproduced without it",
                "correct the rows in the table yourself, and dismiss the file if it is set aside",
            )


def _find_groups(session: Session, records: Sequence[FileRecord]) -> Iterator[list[FileRecord]]:
    """Yield each set of files that shared batches connect with one of `records`."""
    by_stamp = defaultdict[int, list[FileRecord]](list)
    stamps = {stamp for record in records for stamp in record.stamps if stamp > 0}
    while stamps:  # a file that has grown is in several batches
        for record in session.ledger.records():
            for stamp in stamps.intersection(record.stamps) if record.content else ():
                by_stamp[stamp].append(record)
        reached = {s for stamp in stamps for record in by_stamp[stamp] for s in record.stamps}
        stamps = reached - by_stamp.keys()
    while by_stamp:
        group, pending = dict[str, FileRecord](), [next(iter(by_stamp))]
        while pending:
            for record in by_stamp.pop(pending.pop(), ()):
                if record.file.key not in group:
                    group[record.file.key] = record
                    pending += record.stamps
        yield list(group.values())


def _is_reproduced(
    session: Session, holdings: Holdings, records: Collection[FileRecord], trial: Trial
) -> bool:
    """Whether `trial` gave as many rows as the files once did, with each that the table has."""
    if trial.unavailable:
        return False
    loads = {(url, s) for r in records for url in session.urls_of(r.file.key) for s in r.stamps}
    stored, reproduced = Counter[int](), Counter[int]()
    for file, counts in holdings.of(loads):
        stored.update(_hash_rows(session, file, holdings.rows_of(file, loads.intersection(counts))))
    for part in trial.parts:
        for data_file in part.gathered.data_files:
            reproduced.update(_hash_rows(session, data_file))
    original_counts = [r.output_row_count for r in records if r.output_row_count is not None]
    if not session.options.has_python_transform or len(original_counts) < len(records):
        return stored == reproduced
    # A merge or another writer may have removed some of the rows since.
    row_count = sum(part.output_row_counts.total() for part in trial.parts)
    return row_count == sum(original_counts) and stored <= reproduced


def _hash_rows(session: Session, file: TableFile, mask: Mask | None = None) -> Iterator[int]:
    """Hash each row's `_source_file` and data columns."""
    layout, own_names = session.sink.own_layout(), {*map(str.lower, session.options.own_names)}
    names = [
        SOURCE_FILE,
        *(f.name for f in layout.schema.fields if f.name.lower() not in own_names),
    ]
    start = 0
    for batch in batches(session.sink.store, layout, file, names):
        rows = batch if mask is None else batch.filter(mask[start : start + len(batch)])
        start += len(batch)
        arrays = [strip_source_roots(session, rows[0]), *rows.columns[1:]]
        texts = TypedColumn(pa.StructArray.from_arrays(arrays, names))
        for text in texts.json(np.ones(len(rows), np.bool_)).to_pylist() if len(rows) else ():
            yield xxhash.xxh3_64_intdigest(text.encode())
