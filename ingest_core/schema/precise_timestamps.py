"""An Arrow type for timestamps that have both nanosecond precision and the range of microseconds.

Parquet's INT96 and ORC hold such values, as in 9999-12-31 23:59:59.999999999. Arrow's own
nanosecond type covers only the years 1678 to 2261.
"""

import pyarrow as pa
import pyarrow.compute as pc

_VENDOR = "cloudfiles-ingest"
_INT96 = "int96"


def create_precise_timestamps(
    micros: pa.Array, nanos: pa.Array, is_int96: bool = False
) -> pa.Array:
    """`micros` is rounded down, and `nanos` is the remainder, from 0 to 999."""
    storage = pa.StructArray.from_arrays(
        [micros, nanos.cast(pa.int16())], ["micros", "nanos"], mask=micros.is_null()
    )
    arrow_type = pa.opaque(storage.type, _INT96 if is_int96 else "timestamp", _VENDOR)
    return pa.ExtensionArray.from_storage(arrow_type, storage)


def is_precise_timestamp(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.OpaqueType) and arrow_type.vendor_name == _VENDOR


def is_int96(arrow_type: pa.DataType) -> bool:
    """INT96 does not record whether it is an instant, so it fits both of Delta's timestamps."""
    return is_precise_timestamp(arrow_type) and arrow_type.type_name == _INT96


def split_precise_timestamps(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    micros, nanos = array.storage.flatten()
    return micros, nanos


def format_precise_timestamps(micros: pa.Array, nanos: pa.Array) -> pa.Array:
    """Return the text that Arrow gives for its nanosecond type."""
    text = micros.view(pa.timestamp("us")).cast(pa.string())
    digits = pc.utf8_lpad(nanos.cast(pa.string()), 3, "0")
    return pc.binary_join_element_wise(text, digits, "Z" if micros.type.tz else "", "")
