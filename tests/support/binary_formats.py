"""Write Parquet, Avro and ORC files as other producers do."""

import io

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pyorc

from ingest_core.formats import thrift


def encode_parquet(columns, metadata=None, **options):
    table, output = pa.table(columns), io.BytesIO()
    with pq.ParquetWriter(output, table.schema, **{"store_schema": False} | options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})
    return output.getvalue()


def edit_parquet_footer(content, edit):
    """`edit` changes the FileMetaData struct in place."""
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer = thrift.read_struct(thrift.ByteReader(content[start:]))
    edit(footer)
    encoded = thrift.encode_struct(footer)
    return content[:start] + encoded + len(encoded).to_bytes(4, "little") + b"PAR1"


def encode_avro(fields, records, name="Row", **options):
    schema_fields = [{"name": key, "type": avro_type} for key, avro_type in fields.items()]
    output = io.BytesIO()
    schema = {"type": "record", "name": name, "fields": schema_fields}
    fastavro.writer(output, schema, records, **options)
    return output.getvalue()


class _RawTimestampConverter:
    """A timestamp is a pair of seconds since the epoch and nanoseconds."""

    from_orc = None

    @staticmethod
    def to_orc(value, _):
        return value


class _RawDateConverter:
    from_orc = None
    to_orc = int


def encode_orc(schema, rows, metadata=None, **options):
    """Dates and timestamps in `rows` are raw numbers. The footer is not compressed by default."""
    output = io.BytesIO()
    converters = {
        pyorc.TypeKind.TIMESTAMP: _RawTimestampConverter,
        pyorc.TypeKind.DATE: _RawDateConverter,
    }
    options = {"compression": pyorc.CompressionKind.NONE} | options
    with pyorc.Writer(output, schema, converters=converters, **options) as writer:
        writer.set_user_metadata(**metadata or {})
        writer.writerows(rows)
    return output.getvalue()


def mark_orc_as_java(content, calendar=None):
    fields = b"\x48\x00" + {None: b"", "hybrid": b"\x58\x01", "proleptic": b"\x58\x02"}[calendar]
    return append_orc_footer_fields(content, fields)


def append_orc_footer_fields(content, fields):
    """`fields` is encoded in Protocol Buffers, where a field's last value wins."""
    postscript_start = len(content) - 1 - content[-1]
    reader = thrift.ByteReader(content[postscript_start + 1 : -1])
    footer_size = reader.read_varint() + len(fields)
    size_field = bytes([0x08, footer_size & 0x7F | 0x80, footer_size >> 7])
    postscript = size_field + content[postscript_start + 1 + reader.position : -1]
    return content[:postscript_start] + fields + postscript + bytes([len(postscript)])
