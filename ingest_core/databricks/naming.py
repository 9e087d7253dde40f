"""Name the streams of a table. Databricks tells them apart by checkpoint, or by file."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import xxhash

from ingest_core.discovery.location import locate_source
from ingest_core.errors import ConfigError, StorageError
from ingest_core.ledger.checkpoint import read_identity
from ingest_core.ledger.records import Identity, decode
from ingest_core.sinks.delta import DeltaSink
from ingest_core.storage import canonical
from ingest_core.stream import Stream


def named_for_query(stream: Stream, label: str | None) -> Stream:
    """A checkpoint keeps its first name. A lost one gets the same again, and so is noticed."""
    name = label and re.sub(r"^\W|[^\w.-]", "_", label, flags=re.ASCII)[:100]
    if stream.checkpoint:
        identity = read_identity(stream.open_state(stream.checkpoint)) or _lost(stream, label)
        name = identity.name if identity else name or _name_of(canonical(str(stream.source)))
    return stream.with_options({"name": name or stream.name})


def _lost(stream: Stream, label: str | None) -> Identity | None:
    """The stream in the table's log that had this checkpoint or, short of a name, this source."""
    sink = DeltaSink(stream.open_state(stream.sink_location), stream.name, ())
    sink.refresh()
    checkpoint, source = canonical(stream.checkpoint_location), canonical(str(stream.source))
    for origin in sink.origins():
        other = decode(origin.encode(), Identity, sink.store.root)
        is_alike = not label and canonical(other.options["source"]) == source
        if is_alike or other.options.get("checkpoint") == checkpoint:
            return other
    return None


def named_for_source(stream: Stream) -> Stream:
    """The table's first source is its stream `default`, and each other has a name of its own."""
    root = locate_source(stream, stream.open_state(stream.checkpoint_location)).store.root
    for name in (_name_of(root), stream.name):
        if (identity := _identity(stream, name)) and identity.source == root:
            return stream.with_options({"name": name})
    for other in streams_in(stream):
        outer, inner = sorted((root, other.source), key=len)
        if inner == outer:
            return stream.with_options({"name": other.name})
        if inner.startswith(outer.rstrip("/") + "/"):
            step = f"Copy FROM {outer}, with a PATTERN or FILES"
            if outer == root:
                step = "Load the rest of it from folders that lie beside that one"
            raise ConfigError(
                "CF_SOURCE_DIRECTORY_CHANGED",
                f'Stream "{other.name}" of {stream.table} loads {other.source}, so files in '
                f"{inner} would be loaded twice. {step}.",
            )
    return stream.with_options({"name": _name_of(root)}) if identity else stream


def streams_in(stream: Stream) -> list[Identity]:
    """Those that keep their checkpoints in this stream's table."""
    store = stream.open_state(stream.table)
    try:
        folders = {folder for page in store.pages("_checkpoints/") for folder in page.folders}
    except StorageError as error:
        if error.code != "CF_SOURCE_NOT_FOUND":
            raise
        return []
    places = (f"{store.root}/{folder}" for folder in sorted(folders))
    with ThreadPoolExecutor(store.read_concurrency) as threads:
        return list(filter(None, threads.map(read_identity, map(stream.open_state, places))))


def _identity(stream: Stream, name: str) -> Identity | None:
    return read_identity(stream.open_state(stream.with_options({"name": name}).checkpoint_location))


def _name_of(source: str) -> str:
    return f"source-{xxhash.xxh3_64_hexdigest(os.fsencode(source))[:12]}"
