"""The fields of an ORC footer that Arrow does not expose: calendar, encryption and statistics."""

from ingest_core.formats.calendars import (
    SPARK_VERSION_KEY,
    RebaseMode,
    RebaseSpec,
    choose_rebase_spec,
)
from ingest_core.formats.source_file import SourceFile
from ingest_core.formats.thrift import ByteReader
from ingest_core.options import Options

# Field numbers and enum values in orc_proto.proto.
_FOOTER_LENGTH, _COMPRESSION, _COMPRESSION_BLOCK_SIZE = 1, 2, 3
_TAIL_FOOTER = 2
_USER_METADATA, _STATISTICS, _WRITER, _ENCRYPTION, _CALENDAR = 5, 7, 9, 10, 11
_ENCRYPTION_VARIANTS = 3
_VALUE_COUNT = 1
_LENGTH_SUM_FIELDS = {4: 3, 8: 1}
"""For string and binary statistics, the field that has the total length of the values."""
_JAVA_WRITER = 0
_CALENDAR_MODES = {1: RebaseMode.LEGACY, 2: RebaseMode.CORRECTED}


class OrcFooter:
    def __init__(self, file_tail: bytes) -> None:
        """`file_tail` is the FileTail message, as Arrow's reader serialises it."""
        _, tail = _parse_message(file_tail)
        self._numbers, self._messages = _parse_message(tail[_TAIL_FOOTER][0])
        self.has_java_writer = self._numbers.get(_WRITER, _JAVA_WRITER) == _JAVA_WRITER

    @property
    def has_encrypted_columns(self) -> bool:
        """A reader without the keys gets masked values, usually nulls, and no error."""
        encryption = b"".join(self._messages.get(_ENCRYPTION, ()))
        return _ENCRYPTION_VARIANTS in _parse_message(encryption)[1]

    def estimate_decoded_bytes(self) -> int:
        """The size of all the file's values, according to its column statistics."""
        total = 0
        for numbers, messages in map(_parse_message, self._messages.get(_STATISTICS, ())):
            total += 8 * numbers.get(_VALUE_COUNT, 0)
            for kind in messages.keys() & _LENGTH_SUM_FIELDS:
                zigzag = _parse_message(messages[kind][0])[0].get(_LENGTH_SUM_FIELDS[kind], 0)
                total += zigzag // 2
        return total

    def get_rebase_spec(self, options: Options) -> RebaseSpec:
        if mode := _CALENDAR_MODES.get(self._numbers.get(_CALENDAR, 0)):
            return RebaseSpec(mode)
        # Before ORC 1.5.9 had the field, Spark and Hive 2 wrote hybrid dates, and Hive 3 did not.
        user_metadata = b"".join(self._messages.get(_USER_METADATA, ()))
        if self.has_java_writer and SPARK_VERSION_KEY in user_metadata:
            return RebaseSpec(RebaseMode.LEGACY)
        return choose_rebase_spec(options.datetime_rebase_mode, self.has_java_writer)


def estimate_footer_bytes(file: SourceFile) -> int:
    """Return the footer's decompressed size, rounded down to whole compression blocks."""
    end = file.info.size - 1
    end -= (postscript_size := file.peek(end, 1)[0])
    postscript, _ = _parse_message(file.peek(max(end, 0), postscript_size))
    size = postscript.get(_FOOTER_LENGTH, 0)
    if size > end:
        return 0
    if not postscript.get(_COMPRESSION):
        return size
    position, block_count = end - size, 0
    while position < end:  # a block's 3-byte header is twice its length, plus a flag
        position += 3 + int.from_bytes(file.between(position, position + 3), "little") // 2
        block_count += 1
    return max(block_count - 1, 0) * postscript.get(_COMPRESSION_BLOCK_SIZE, 0)


def _parse_message(content: bytes) -> tuple[dict[int, int], dict[int, list[bytes]]]:
    """Return a Protocol Buffers message's varint fields, and its other fields by number."""
    numbers: dict[int, int] = {}
    parts: dict[int, list[bytes]] = {}
    reader = ByteReader(content)
    while reader.position < len(content):
        field_number, wire_type = divmod(reader.read_varint(), 8)
        if wire_type == 0:
            numbers[field_number] = reader.read_varint()
        else:
            size = reader.read_varint() if wire_type == 2 else {1: 8, 5: 4}.get(wire_type, 0)
            parts.setdefault(field_number, []).append(reader.read_bytes(size))
    return numbers, parts
