"""Order timestamps beyond the microseconds that Delta stores, by their rescued source text."""

import re
from contextlib import suppress

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ingest_core.errors import BadFile, TableError
from ingest_core.options import Options
from ingest_core.schema.causes import Cause, Counts
from ingest_core.schema.ddl import path_text
from ingest_core.schema.times import apply_patterns

_TRUNCATED = "CF_MERGE_SEQUENCE_TRUNCATED"
_FRACTION = r"\d[.,](?P<microseconds>\d{6})(?P<rest>\d*[1-9])"
"""The microseconds of a time, and its further digits without trailing zeros."""


def extract_sub_microseconds(
    options: Options, rescued: pa.ChunkedArray, name: str, timestamps: pa.ChunkedArray | None = None
) -> pa.Array:
    """Return the digits after the sixth of column `name`, as strings that sort in time order.

    A transform may have renamed the column. With its `timestamps`, a rescued value under
    another name is matched by its microseconds.
    """
    if rescued.null_count == len(rescued):
        return pa.repeat("", len(rescued))
    documents = rescued.to_pylist()
    texts = pa.array([d and _get_text(d, name) for d in documents], pa.string())
    is_local = timestamps is not None and timestamps.type.tz is None
    iso = apply_patterns(texts, "timestamp_ntz" if is_local else "timestamp", options.notation)
    digits = pc.struct_field(pc.extract_regex(iso, _FRACTION), "rest").fill_null("")
    if timestamps is None or not options.transform:
        return digits
    rows = zip(digits.to_pylist(), documents, timestamps.cast("int64").to_pylist(), strict=True)
    return pa.array(
        [
            found or _find_by_microseconds(document or "", time or 0)
            for found, document, time in rows
        ]
    )


def _get_text(document: str, name: str) -> str | None:
    with suppress(msgspec.DecodeError):  # another writer may have stored any text
        for key, value in msgspec.json.decode(document, type=dict[str, msgspec.Raw]).items():
            if key.lower() == name.lower():
                return str(value, "utf-8").strip('"')
    return None


def _find_by_microseconds(document: str, microseconds: int) -> str:
    matches = re.findall(_FRACTION, document)
    return next((rest for prefix, rest in matches if int(prefix) == microseconds % 10**6), "")


def require_rescue_column(options: Options, rescue_counts: Counts) -> None:
    """Raise `BadFile` if a sequence was truncated and no column can hold the exact value."""
    truncated = {path.lower() for path, cause in rescue_counts if cause is Cause.TOO_PRECISE}
    for name in () if options.rescue_column else options.sequence_columns:
        if path_text((name,)).lower() in truncated:
            raise BadFile(
                _TRUNCATED,
                f"sequence_by {name} has values finer than microseconds, which only rescued data "
                "can hold. Set rescued_data_column.",
            )


def check_precision_kept(options: Options, given: pa.Table, returned: pa.Table) -> None:
    """Refuse a transform's result that lacks the rescued data with a sequence's finer digits."""
    column = options.rescue_column
    if column is None or column.lower() in map(str.lower, returned.column_names):
        return
    for name in options.sequence_columns:
        digits = extract_sub_microseconds(options, given[column].drop_null(), name)
        if pc.not_equal(digits, "").true_count:
            raise TableError(
                _TRUNCATED,
                f"sequence_by {name} has values finer than microseconds, which only {column} "
                f"holds, and the transform dropped that column. Keep {column} in its result.",
            )
