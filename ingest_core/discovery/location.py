"""Split a source into the folder that keys are relative to, and the pattern that follows."""

import os
import re
from dataclasses import dataclass

from ingest_core.discovery.globs import has_magic
from ingest_core.errors import StorageError
from ingest_core.ledger.checkpoint import read_identity
from ingest_core.options import Options
from ingest_core.storage import StateStore, Store


@dataclass(frozen=True)
class Source:
    store: Store
    pattern: str = ""

    def __str__(self) -> str:
        return self.store.url(self.pattern)


def locate_source(options: Options, checkpoint: StateStore) -> Source:
    """A name with brackets or braces in it is a name if it exists, or if it did at first."""
    path, chained, outer = str(options.source).partition("::")
    if "://" not in path:
        path, chained, outer = str(options.source), "", ""
    # An HTTP query and the brackets of an IPv6 address are no pattern.
    start = re.match(r"(https?://.*\?.*|[\w:+.-]+://[^/]*\][^/]*)?", path)
    assert start is not None
    ends = [slash.start() for slash in re.finditer("/|$", path) if slash.start() >= start.end()]
    begin = start.end()
    for end in ends:
        name = path[begin:end]
        if has_magic(name) and (
            "*" in name or not _is_name(options, path[:end] + chained + outer, checkpoint)
        ):
            root = path[:begin] + ("/" if name[0] == "/" else "")
            store = options.open_source((root or ".") + chained + outer)
            return Source(store, path[begin:].strip("/"))
        begin = end
    return Source(options.open_source(str(options.source)))


def _is_name(options: Options, location: str, checkpoint: StateStore) -> bool:
    if location.endswith("://"):
        return False
    store = options.open_source(location)
    if identity := read_identity(checkpoint):
        return identity.source == store.root or identity.source.startswith(f"{store.root}/")
    if store.root.count("{") > store.root.count("}") and "}" in str(options.source):
        return False  # the braces go on into the next folder
    if options.source_kind == "local":
        return os.path.exists(store.root)
    try:
        return bool(any(p.files or p.folders for p in store.pages("", deep=True)) or store.stat(""))
    except PermissionError:
        return False
    except StorageError as error:
        if error.code != "CF_SOURCE_NOT_FOUND":
            raise
        return False
