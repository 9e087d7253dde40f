"""Which of a table's data files hold the rows that a source file gave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from ingest_core.engine.session import Session
from ingest_core.options import INGESTED_AT, SOURCE_FILE
from ingest_core.sinks.delta import DeltaSink
from ingest_core.sinks.inventory import may_hold
from ingest_core.sinks.layout import Layout, LiveFile, TableFile

if TYPE_CHECKING:
    from ingest_core.schema.arrow import Mask

type Load = tuple[str, int]
"""The `_source_file` and `_ingested_at` that the rows of one reading of one file share."""

LINEAGE = (SOURCE_FILE, INGESTED_AT)


def rows_name_files(session: Session) -> bool:
    return session.options.lineage_columns and all(map(session.sink.schema.get, LINEAGE))


def are_rows_countable(session: Session) -> bool:
    """Whether the table should have exactly the rows that each file gave, under its name."""
    options = session.options
    is_reshaped = options.transform or options.merge_keys or options.foreach_batch
    return not is_reshaped and rows_name_files(session)


def match_loads(urls: Any, stamps: Any, loads: Collection[Load]) -> Mask:
    """Return a mask of the rows whose two lineage columns are those of one of `loads`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from ingest_core.schema.arrow import as_mask

    expected = pa.array([f"{url} {stamp}" for url, stamp in loads], pa.string())
    pairs = pc.binary_join_element_wise(urls, stamps.cast(pa.int64()).cast(pa.string()), " ")
    return as_mask(pc.is_in(pairs, expected))


class Holdings:
    """Data files never change, so what is learnt of one holds until `forget`."""

    def __init__(self, session: Session) -> None:
        self._sink = session.sink
        self._contents: dict[str, Counter[Load]] = {}
        self.refused_replacements: dict[str, str] = {}
        """By file key, why this run must keep that file's rows. `forget` does not clear it."""

    def forget(self) -> None:
        self._contents = {}

    def of(self, loads: Collection[Load]) -> list[tuple[LiveFile, Counter[Load]]]:
        """The files that do hold rows of those loads."""
        urls, stamps = {url for url, _ in loads}, {stamp for _, stamp in loads}
        found = self.search(urls, stamps) if loads else []
        return [(file, counts) for file, counts in found if any(map(loads.__contains__, counts))]

    def search(
        self, urls: Collection[str], stamps: Collection[int] | None
    ) -> list[tuple[LiveFile, Counter[Load]]]:
        """The files that may hold such rows, each with a count of all its rows by load."""
        layout, names, times = self._sink.own_layout(), sorted(urls), sorted(stamps or ())
        files = [
            file
            for file in self._sink.live_files(LINEAGE).values()
            if may_hold(file, SOURCE_FILE, names)
            and (stamps is None or may_hold(file, INGESTED_AT, times))
        ]
        new = [file for file in files if file.key not in self._contents]
        with ThreadPoolExecutor(self._sink.store.read_concurrency) as threads:
            counts = threads.map(lambda file: count_rows_by_load(self._sink, layout, file), new)
            self._contents |= zip((file.key for file in new), counts, strict=True)
        return [(file, self._contents[file.key]) for file in files]

    def rows_of(self, file: LiveFile, loads: Collection[Load]) -> Mask:
        import numpy as np

        lineage = _read_lineage(self._sink, self._sink.own_layout(), file)
        return np.concatenate([match_loads(rows[0], rows[1], loads) for rows in lineage])


def count_rows_by_load(sink: DeltaSink, layout: Layout, file: TableFile) -> Counter[Load]:
    counts = Counter[Load]()
    for rows in _read_lineage(sink, layout, file):
        groups = rows.group_by(LINEAGE, use_threads=False).aggregate([([], "count_all")])
        for group in groups.to_pylist():
            counts[group[SOURCE_FILE], group[INGESTED_AT]] += group["count_all"]
    return counts


def _read_lineage(sink: DeltaSink, layout: Layout, file: TableFile) -> Any:
    import pyarrow as pa

    from ingest_core.engine.table_files import batches

    for batch in batches(sink.store, layout, file, LINEAGE):
        yield pa.table([batch[0], batch[1].cast(pa.int64()).fill_null(0)], list(LINEAGE))
