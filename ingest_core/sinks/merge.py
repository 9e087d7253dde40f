"""Select one row for each merge key: by sequence, then by source file, then by position."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import BadFile
from ingest_core.options import SOURCE_FILE, Options
from ingest_core.schema.arrow import Integers, Mask, as_mask, decoded
from ingest_core.schema.nulls import take_rows
from ingest_core.schema.types import TIMESTAMPS, Struct
from ingest_core.sinks.layout import Layout
from ingest_core.sinks.sequence_precision import extract_sub_microseconds

type ColumnReader = Callable[[str, Integers], pa.ChunkedArray]
"""Returns a column's values at ascending row indices."""

type Criterion = Callable[[Integers, Integers], Integers]
"""Given ascending row indices and the id of each row's key, returns ranks. The highest wins."""


def require_sequence(options: Options, columns: Mapping[str, pa.Array]) -> None:
    """A row that cannot be put in order would otherwise lose to any other, and vanish."""
    named = {name.lower(): values for name, values in columns.items()}
    keys = [named.get(name.lower()) for name in options.merge_keys or ()]
    for name in options.sequence_columns:
        sequence = named.get(name.lower())
        if sequence is None or not sequence.null_count or any(key is None for key in keys):
            continue
        if (find_complete_keys(keys) & as_mask(sequence.is_null())).any():
            raise BadFile(
                "CF_MERGE_SEQUENCE_MISSING",
                f"A row has a key, but no value of the right type for {name}, so it "
                "is not known whether it is the latest. Correct the file.",
            )


def find_complete_keys(key_columns: Sequence[pa.Array]) -> Mask:
    return as_mask(reduce(pc.and_, map(pc.is_valid, key_columns)))


def find_superseded(keys: pa.Table, criteria: Iterable[Criterion]) -> Mask:
    """Return a mask of all rows but one for each key. If every criterion ties, the last row wins.

    A criterion is evaluated only for the rows that are still tied, so it may read them lazily.
    """
    key_ids, rows = _assign_key_ids(keys), np.arange(len(keys))
    is_superseded = np.zeros(len(keys), np.bool_)
    for criterion in (*criteria, _rank_positions):
        is_tied = np.bincount(key_ids)[key_ids] > 1
        rows, key_ids = rows[is_tied], key_ids[is_tied]
        if not len(rows):
            break
        ranks = criterion(rows, key_ids).astype(np.int64)
        highest = np.full(key_ids.max() + 1, -1)
        np.maximum.at(highest, key_ids, ranks)
        is_highest = ranks == highest[key_ids]
        is_superseded[rows[~is_highest]] = True
        rows, key_ids = rows[is_highest], key_ids[is_highest]
    return is_superseded


def _rank_positions(rows: Integers, _: Integers) -> Integers:
    return rows


def _assign_key_ids(keys: pa.Table) -> Integers:
    def encode(values: pa.ChunkedArray) -> Integers:
        indices = [chunk.indices for chunk in values.dictionary_encode().chunks]
        encoded: Integers = pa.chunked_array(indices, pa.int32()).to_numpy()
        return encoded

    def combine(first: Integers, second: Integers) -> Integers:
        return encode(pa.chunked_array([first.astype(np.int64) << 32 | second]))

    return reduce(combine, map(encode, keys.columns))


def build_sequence_criteria(
    options: Options, schema: Struct, read_column: ColumnReader
) -> Iterator[Criterion]:
    """Yield a criterion for each `sequence_by` column, and one for a timestamp's finer digits."""

    def rank_values(name: str, rows: Integers, _: Integers) -> Integers:
        return _rank(read_column(name, rows))

    def rank_sub_microseconds(name: str, rows: Integers, _: Integers) -> Integers:
        rescued = read_column(str(options.rescue_column), rows)
        return _rank(extract_sub_microseconds(options, rescued, name, read_column(name, rows)))

    has_rescued_data = schema.get(options.rescue_column or "") is not None
    for name in options.sequence_columns:
        yield partial(rank_values, name)
        if has_rescued_data and (f := schema.get(name)) and f.type in TIMESTAMPS:
            yield partial(rank_sub_microseconds, name)


def _rank(values: pa.Array | pa.ChunkedArray) -> Integers:
    """Null and NaN rank lowest."""
    ranks: Integers = pc.rank(values, tiebreaker="dense").to_numpy()
    return np.where(as_mask(pc.is_null(values, nan_is_null=True)), 0, ranks)


def deduplicate_rows(
    options: Options, layout: Layout, urls: Sequence[str], table: pa.Table
) -> pa.Table:
    """Drop the rows that others in `table` supersede. `urls` are its source files, oldest first."""
    if not (options.merge_keys and all(map(layout.schema.get, options.merge_columns))):
        return table  # a guessed schema may lack those columns

    def get_column(name: str) -> pa.ChunkedArray:
        f = layout.schema.get(name)
        assert f is not None
        return table[layout.stored_name(f)]

    def read_column(name: str, rows: Integers) -> pa.ChunkedArray:
        return decoded(get_column(name).take(keyed_rows[rows]))

    def rank_files(rows: Integers, _: Integers) -> Integers:
        indices = pc.index_in(read_column(SOURCE_FILE, rows), pa.array(urls, pa.string()))
        ranks: Integers = indices.fill_null(len(urls)).to_numpy()
        return ranks

    keys = pa.table({name: decoded(get_column(name)) for name in options.merge_keys})
    has_key = find_complete_keys(keys.columns)
    keyed_rows = np.flatnonzero(has_key)
    criteria = list(build_sequence_criteria(options, layout.schema, read_column))
    if options.lineage_columns and len(urls) > 1:
        criteria.append(rank_files)
    is_kept = np.ones(len(table), np.bool_)
    is_kept[keyed_rows[find_superseded(keys.filter(has_key), criteria)]] = False
    return table if is_kept.all() else take_rows(table, np.flatnonzero(is_kept))
