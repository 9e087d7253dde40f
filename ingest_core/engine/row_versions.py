"""Read the keys and sequences of a table's data files, and find the rows that a merge drops."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.engine.file_order import FileOrder
from ingest_core.engine.session import Session
from ingest_core.engine.table_files import batches, columns
from ingest_core.options import INGESTED_AT, SOURCE_FILE
from ingest_core.schema.arrow import Integers, Mask, as_mask
from ingest_core.sinks import merge
from ingest_core.sinks.layout import TableFile

CONCURRENT_FILES = 4


@dataclass(frozen=True)
class RowVersions:
    """Some rows of one data file, each with a complete key."""

    file: TableFile
    file_row_count: int
    indices: Integers
    """Of the rows in the file, ascending."""
    keys: pa.Table
    sequences: pa.Table

    def filter_rows(self, mask: Mask) -> RowVersions:
        keys, sequences = self.keys.filter(mask), self.sequences.filter(mask)
        return replace(self, indices=self.indices[mask], keys=keys, sequences=sequences)

    def filter_by_keys(self, keys: pa.Table) -> RowVersions:
        numbered = self.keys.append_column("index", pa.array(np.arange(len(self.keys))))
        if len(keys) > len(numbered):  # the right side is the one that is hashed
            matched = keys.join(numbered, keys.column_names, join_type="right semi")
        else:
            matched = numbered.join(keys, keys.column_names, join_type="left semi")
        mask = np.zeros(len(numbered), np.bool_)
        mask[matched["index"].to_numpy()] = True
        return self.filter_rows(mask)


def concat_keys(versions: Sequence[RowVersions]) -> pa.Table:
    return pa.concat_tables(v.keys for v in versions)


def strip_source_roots(session: Session, urls: pa.ChunkedArray) -> pa.ChunkedArray:
    """Make `_source_file` values comparable after the source has moved."""
    if len(session.roots) == 1:
        return urls
    return pc.replace_substring_regex(urls, f"^({'|'.join(map(re.escape, session.roots))})/", "")


class VersionReader:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._options = session.options
        self._layout = session.sink.own_layout()

    def read_versions(self, file: TableFile, excluded: Mask | None = None) -> RowVersions:
        options, key_count = self._options, len(self._options.merge_keys or ())
        table = columns(self._session.sink.store, self._layout, file, options.merge_columns)
        keys = pa.table({str(i): values for i, values in enumerate(table.columns[:key_count])})
        sequences = {
            name: strip_source_roots(self._session, values)
            if name.lower() == SOURCE_FILE
            else values
            for name, values in zip(
                options.sequence_columns, table.columns[key_count:], strict=True
            )
        }
        versions = RowVersions(file, len(table), np.arange(len(table)), keys, pa.table(sequences))
        has_key = merge.find_complete_keys(keys.columns)
        return versions.filter_rows(has_key if excluded is None else has_key & ~excluded)

    def read_column(self, versions: Sequence[RowVersions], name: str) -> pa.ChunkedArray:
        """Return any column of those rows. At least one of `versions` must have a row."""

        def read_chunks(one: RowVersions) -> Iterator[pa.Array]:
            start = 0
            for batch in batches(self._session.sink.store, self._layout, one.file, [name]):
                first, last = np.searchsorted(one.indices, [start, start + len(batch)])
                yield batch[0].take(one.indices[first:last] - start)
                start += len(batch)

        nonempty = [one for one in versions if len(one.indices)]
        with ThreadPoolExecutor(CONCURRENT_FILES) as threads:
            chunks = threads.map(lambda one: list(read_chunks(one)), nonempty)
            return pa.chunked_array([chunk for of_file in chunks for chunk in of_file])

    def find_superseded(
        self,
        existing: Sequence[RowVersions],
        incoming: Sequence[RowVersions],
        order: FileOrder | None,
    ) -> list[Mask]:
        """Return a mask for each of `existing`, then of `incoming`.

        Without `order`, an incoming row wins every tie.
        """
        is_traceable = self._options.lineage_columns and self._layout.schema.get(SOURCE_FILE)
        versions = [*existing, *incoming]
        ends = np.cumsum([len(one.indices) for one in versions])
        sequences = pa.concat_tables(one.sequences for one in versions)
        existing_count = sum(len(one.indices) for one in existing)

        def read_column(name: str, rows: Integers) -> pa.ChunkedArray:
            if name in sequences.column_names:
                return sequences[name].take(rows)
            return read_stored(name, rows)

        def read_stored(name: str, rows: Integers) -> pa.ChunkedArray:
            is_selected = np.zeros(ends[-1], np.bool_)
            is_selected[rows] = True
            masks = np.split(is_selected, ends[:-1])
            selected = [one.filter_rows(mask) for one, mask in zip(versions, masks, strict=True)]
            return self.read_column(selected, name)

        def rank_files(rows: Integers, key_ids: Integers) -> Integers:
            assert order is not None
            urls, stamps = (read_stored(name, rows) for name in (SOURCE_FILE, INGESTED_AT))
            return _rank_files(order, urls, stamps, rows < existing_count, key_ids)

        criteria = list(
            merge.build_sequence_criteria(self._options, self._layout.schema, read_column)
        )
        if order and is_traceable:
            criteria.append(rank_files)
        return np.split(merge.find_superseded(concat_keys(versions), criteria), ends[:-1])


def _rank_files(
    order: FileOrder,
    urls: pa.ChunkedArray,
    stamps: pa.ChunkedArray,
    is_existing: Mask,
    key_ids: Integers,
) -> Integers:
    distinct_urls = pc.unique(urls)
    url_ids = pc.index_in(urls, distinct_urls).to_numpy().astype(np.int64)
    distinct_stamps, stamp_ids = np.unique(
        stamps.cast(pa.int64()).fill_null(0).to_numpy()[is_existing], return_inverse=True
    )
    load_ids, load_indices = np.unique(url_ids[is_existing] << 32 | stamp_ids, return_inverse=True)
    names = distinct_urls.to_pylist()
    loads = [(names[i >> 32], int(distinct_stamps[i & 0xFFFFFFFF])) for i in load_ids.tolist()]
    existing_keys = order.get_existing_keys(loads)
    incoming_keys = list(map(order.get_incoming_key, names))
    ranks_by_key = {
        key: rank for rank, key in enumerate(sorted({*existing_keys, *incoming_keys}), 1)
    }
    ranks: Integers = np.array([ranks_by_key[key] for key in incoming_keys])[url_ids]
    ranks[is_existing] = np.array([ranks_by_key[key] for key in existing_keys], np.int64)[
        load_indices
    ]
    # An appended record is newer than every loaded row, whatever the clocks say.
    is_appended = ~is_existing & as_mask(pc.is_in(urls, pa.array(order.grown_urls, pa.string())))
    ranks[is_existing & np.isin(key_ids, key_ids[is_appended])] = 0
    return ranks
