"""Give a function `_source_file` as plain strings, without a copy of the URL for each row."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.options import SOURCE_FILE

_MAX_SHARED_ROWS = 65_536
_URL_TYPE_IDS = (pa.string().id, pa.dictionary(pa.int32(), pa.string()).id)


def build_function_input(batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Consecutive batches of one file get slices of one array of its URL."""
    shared = pa.array([], pa.string())
    output = []
    for batch in batches:
        index = batch.schema.get_field_index(SOURCE_FILE)
        if index < 0 or batch.field(index).type.id not in _URL_TYPE_IDS:
            output.append(batch)
            continue
        field = batch.field(index).with_type(pa.string())
        for start in range(0, max(len(batch), 1), _MAX_SHARED_ROWS):
            rows = batch.slice(start, _MAX_SHARED_ROWS)
            urls = rows.column(index)
            if len(distinct := pc.unique(urls).cast(pa.string())) == 1:
                if len(shared) < len(rows) or shared[0] != distinct[0]:
                    shared = pa.repeat(distinct[0], len(rows))
                urls = shared.slice(0, len(rows))
            output.append(rows.set_column(index, field, urls.cast(pa.string())))
    return pa.Table.from_batches(output)
