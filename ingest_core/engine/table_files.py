"""Read some columns of a table's own data files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ingest_core.errors import BadFile, StorageError
from ingest_core.formats.source_file import SourceFile
from ingest_core.schema.arrow import to_arrow
from ingest_core.sinks.layout import Layout, TableFile
from ingest_core.sinks.partitions import partition_value
from ingest_core.storage import FileChanged, StateStore
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS


def open_file(store: StateStore, file: TableFile, whole: bool) -> SourceFile:
    """Unless it is to be read `whole`, only the bytes that are asked for are fetched."""
    if (info := store.stat(file.key)) is None:
        raise FileNotFoundError("it is missing")
    return SourceFile(store, info, 0, info.size if whole else 0)


@contextmanager
def reading(store: StateStore, file: TableFile) -> Iterator[None]:
    try:
        yield
    except (MemoryError, *PROGRAMMING_ERRORS):  # Arrow has subclasses of these
        raise
    except (BadFile, FileChanged, OSError, pa.ArrowException) as error:
        raise StorageError(
            "CF_TABLE_ERROR",
            f"Could not read the table's file {store.url(file.key)}: "
            f"{store.describe(error)}. The table is as it was: mend that and run again.",
        ) from None


def batches(
    store: StateStore, layout: Layout, file: TableFile, names: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """A column that the file lacks is null."""
    fields = [f for f in map(layout.schema.get, names) if f]
    stored = [layout.stored_name(f) for f in fields]
    with reading(store, file):
        source = open_file(store, file, whole=False)
        parquet = pq.ParquetFile(pa.PythonFile(source, "r"), coerce_int96_timestamp_unit="us")
        spelled = {name.lower(): name for name in parquet.schema_arrow.names}
        present = [spelled[name.lower()] for name in stored if name.lower() in spelled]
        for batch in parquet.iter_batches(columns=present, use_threads=False):
            arrays = []
            for f, name in zip(fields, stored, strict=True):
                if name in file.partition_values or name.lower() not in spelled:
                    value = partition_value(file.partition_values.get(name), f.type)
                    arrays.append(pa.repeat(value, len(batch)))
                else:
                    arrays.append(batch[spelled[name.lower()]].cast(to_arrow(f.type)))
            yield pa.RecordBatch.from_arrays(arrays, [f.name for f in fields])


def columns(store: StateStore, layout: Layout, file: TableFile, names: Sequence[str]) -> pa.Table:
    schema = pa.schema((f.name, to_arrow(f.type)) for f in map(layout.schema.get, names) if f)
    return pa.Table.from_batches(batches(store, layout, file, names), schema)
