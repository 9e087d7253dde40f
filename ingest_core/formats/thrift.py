"""Thrift's compact protocol, for the parts of Parquet's metadata that Arrow does not expose.

A struct is a dict from field id to `Value`. Truncated input raises `IndexError`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)


class Value(NamedTuple):
    type_id: int
    content: Any
    """An integer, bytes, a struct, or a list's element type and elements."""


Struct = dict[int, Value]


class ByteReader:
    """Varints and byte strings, which Protocol Buffers encodes in the same way."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.position = 0

    def read_bytes(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self._content):
            raise IndexError(f"{size} bytes at offset {start} exceed the input")
        return self._content[start : self.position]

    def read_varint(self) -> int:
        number = shift = 0
        while shift < 70:
            byte = self._content[self.position]
            self.position += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
            shift += 7
        raise ValueError("a varint is longer than 10 bytes")


def read_struct(reader: ByteReader) -> Struct:
    fields, field_id = {}, 0
    while header := reader.read_bytes(1)[0]:
        field_id = field_id + (header >> 4) if header >> 4 else _read_content(reader, I16)
        type_id = header & 0xF
        content = b"" if type_id in (TRUE, FALSE) else _read_content(reader, type_id)
        fields[field_id] = Value(type_id, content)
    return fields


def _read_content(reader: ByteReader, type_id: int) -> Any:
    if type_id in (I16, I32, I64):
        zigzag = reader.read_varint()
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type_id in (TRUE, FALSE, BYTE, DOUBLE):
        return reader.read_bytes(8 if type_id == DOUBLE else 1)
    if type_id == BINARY:
        return reader.read_bytes(reader.read_varint())
    if type_id == LIST:
        length, element_type = divmod(reader.read_bytes(1)[0], 16)
        length = reader.read_varint() if length == 15 else length
        return element_type, [_read_content(reader, element_type) for _ in range(length)]
    if type_id == STRUCT:
        return read_struct(reader)
    raise ValueError(f"Parquet does not use the Thrift type {type_id}")


def encode_struct(fields: Struct) -> bytes:
    return b"".join(_encode_content(STRUCT, fields))


def _encode_content(type_id: int, content: Any) -> Iterator[bytes]:
    if type_id in (I16, I32, I64):
        yield _encode_varint((content << 1) ^ (content >> 63))
    elif type_id == BINARY:
        yield _encode_varint(len(content)) + content
    elif type_id == LIST:
        element_type, elements = content
        yield bytes([0xF0 | element_type]) + _encode_varint(len(elements))
        for element in elements:
            yield from _encode_content(element_type, element)
    elif type_id == STRUCT:
        for field_id, value in content.items():
            yield bytes([value.type_id])
            yield from _encode_content(I16, field_id)
            yield from _encode_content(*value)
        yield b"\0"
    else:
        yield content


def _encode_varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
