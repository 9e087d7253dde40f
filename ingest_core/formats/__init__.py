"""Readers: bytes to raw columns. A format is one module and one line of `FORMATS`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from ingest_core.errors import ConfigError

if TYPE_CHECKING:
    from ingest_core.formats.base import Reader
    from ingest_core.options import Options


class Format(NamedTuple):
    reader: str
    """Named by import path, so that the driver can plan without importing pyarrow."""
    suffixes: str
    can_be_split: bool = False
    """Whether a file can usually be read a range at a time."""
    can_resume: bool = False
    """Whether the records that were appended to a file can be read without the earlier ones."""
    has_types: bool = False
    effort: int = 1
    """About how much longer a byte takes to read than one of JSON."""
    overhead: int = 0
    """The work of reading even a tiny file, in bytes of JSON."""


FORMATS = {
    "json": Format(
        "json.JsonReader", ".json .jsonl .ndjson .geojson", can_be_split=True, can_resume=True
    ),
    "csv": Format("csv.CsvReader", ".csv .tsv .psv .tab", can_be_split=True, can_resume=True),
    "xml": Format("xml.XmlReader", ".xml", effort=6),
    "parquet": Format(
        "parquet.ParquetReader",
        ".parquet .parq",
        can_be_split=True,
        has_types=True,
        effort=3,
        overhead=40_000,
    ),
    "avro": Format("avro.AvroReader", ".avro", has_types=True, effort=3),
    "orc": Format(
        "orc.OrcReader", ".orc", can_be_split=True, has_types=True, effort=4, overhead=40_000
    ),
    "excel": Format("excel.ExcelReader", ".xlsx .xlsm .xlsb .xls .ods", effort=30),
    "text": Format("lines.LineReader", ".log .text", can_be_split=True, can_resume=True),
    "binaryFile": Format("binary.BinaryReader", ""),
}
TEXT_FORMATS = ("json", "csv", "xml", "text")
_BY_SUFFIX = {suffix: name for name, f in FORMATS.items() for suffix in f.suffixes.split()}
_SUFFIXES_BY_CODEC = {
    "gzip": ".gz .gzip .tgz",
    "bz2": ".bz2 .bzip2 .tbz2",
    "xz": ".xz .lzma .txz",
    "zstd": ".zst .zstd .tzst",
    "deflate": ".deflate .zlib",
    "lz4": ".lz4",
    "snappy": ".snappy .sz",
    "zip": ".zip",
    "tar": ".tar",
}
_CODECS = {suffix: codec for codec, text in _SUFFIXES_BY_CODEC.items() for suffix in text.split()}
_COMPRESSED = tuple(_CODECS)
_USUAL_COMPRESSION = 5


def open_reader(options: Options) -> Reader[Any]:
    module, name = FORMATS[str(options.format)].reader.split(".")
    reader: Reader[Any] = getattr(importlib.import_module(f"{__name__}.{module}"), name)(options)
    return reader


def codec_of(path: str) -> str | None:
    """The compression or archive type that the name suggests. Readers go by the content."""
    lower = path.lower()
    return _CODECS[lower[lower.rindex(".") :]] if lower.endswith(_COMPRESSED) else None


def format_of(path: str) -> str | None:
    while codec_of(path):
        path = path.rpartition(".")[0]
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())


def work_to_parse(path: str, size: int) -> int:
    """As far as a file's name tells, in bytes of JSON that would take as long."""
    if codec_of(path) not in (None, "tar"):
        return size * _USUAL_COMPRESSION
    format_ = FORMATS.get(_BY_SUFFIX.get(path[path.rfind(".") :], ""))
    return format_.overhead + size * format_.effort if format_ else size


def common_format(paths: Iterable[str], source: str) -> str:
    examples = {format_of(path): path for path in paths}
    unknown = examples.pop(None, None)
    if len(examples) == 1:
        return str(*examples)
    fault = f"do not tell their format: {os.path.basename(unknown or '')!r} could hold several"
    if examples:
        named = (f"{name} ({os.path.basename(path)!r})" for name, path in examples.items())
        fault = f"are a mix of {' and '.join(sorted(named))}"
    raise ConfigError(
        "CF_FILE_FORMAT_REQUIRED",
        f"The file names in {source} {fault}. A stream reads one format: set format to one of "
        f"{', '.join(FORMATS)}, and leave out other files with path_glob_filter.",
    )
