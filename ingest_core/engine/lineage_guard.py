"""Refuse a Python transform that assigns the columns by which replay and replacement find rows."""

import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import FunctionError
from ingest_core.options import INGESTED_AT, SOURCE_FILE, Options


def check_lineage_not_assigned(options: Options, given: pa.Table, returned: pa.Table) -> None:
    """Each returned value must be null, or one that the transform was given."""
    if options.transform.is_query or not options.lineage_columns:
        return  # a query is checked before it runs
    for name, values in zip(returned.column_names, returned.columns, strict=True):
        if name.lower() in (SOURCE_FILE, INGESTED_AT) and not _is_subset(
            values, given[name.lower()]
        ):
            raise FunctionError(
                "CF_FUNCTION_FAILED",
                f"{options.transform} assigns {name}, a column that the stream adds. None of that "
                "batch is loaded. Give your column another name, or set lineage_columns=False.",
            )


def _is_subset(values: pa.ChunkedArray, allowed: pa.ChunkedArray) -> bool:
    try:
        distinct = pc.unique(values.cast(allowed.type)).drop_null()
    except pa.ArrowException:
        return False
    return bool(pc.all(pc.is_in(distinct, pc.unique(allowed)), min_count=0).as_py())
