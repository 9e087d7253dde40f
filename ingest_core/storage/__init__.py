"""List, read and write files, on local disk, in object stores and through fsspec."""

import importlib
import os
import re
from typing import Any
from urllib.parse import unquote

from ingest_core.errors import ConfigError
from ingest_core.storage.base import FileChanged, FileInfo, Page, StateStore, Store
from ingest_core.storage.credentials import StorageOptions

__all__ = [
    "CLOUDS",
    "FileChanged",
    "FileInfo",
    "Page",
    "StateStore",
    "Store",
    "canonical",
    "kind_of",
    "open_store",
]

CLOUDS = ("s3", "azure", "gcs")
# Named by import path, so that a local run loads no cloud client.
_STORES = {
    "local": ("ingest_core.storage.local", "LocalStore"),
    "s3": ("ingest_core.storage.s3", "S3Store"),
    "azure": ("ingest_core.storage.azure", "AzureStore"),
    "gcs": ("ingest_core.storage.gcs", "GcsStore"),
    "fsspec": ("ingest_core.storage.filesystem", "FilesystemStore"),
}
_ALIASES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss", "wasb": "abfss"}
_ALIASES |= {"wasbs": "abfss", "azure": "az"}
_KINDS = {"file": "local", "s3": "s3", "abfss": "azure", "az": "azure", "gs": "gcs"}
_URL = re.compile(r"(?:\w+::)*([A-Za-z][A-Za-z0-9+._-]*)://([^/]*)")
_SECRET_IN_URL = re.compile(
    r"://[^/]*:[^/]*@|://[^/:\[]+:(?!:|\d*(/|$))[^@]*@"
    r"|[?&](sig|[\w-]*(auth|key|password|secret|signature|token))=",
    re.IGNORECASE,
)


def kind_of(location: str) -> str:
    """`local`, `fsspec` or one of `CLOUDS`. Does no I/O."""
    match = _URL.match(location)
    if match is None:
        return "local"
    scheme = _ALIASES.get(match[1].lower(), match[1].lower())
    is_chain = match.start(1) or re.search(r"::\w+://", location)
    kind = "fsspec" if is_chain else _KINDS.get(scheme, "fsspec")
    bucket = r"[\w$.-]+(@[\w.-]+)?" if kind == "azure" else r"[\w.-]+"
    if kind != "local" and (
        _SECRET_IN_URL.search(location) or (kind in CLOUDS and not re.fullmatch(bucket, match[2]))
    ):
        # The URL is not repeated: the usual cause is a key pasted into it.
        raise ConfigError(
            "CF_INVALID_URL",
            f"A location must read {scheme}://{'host' if kind == 'fsspec' else 'bucket'}/path. "
            "Give credentials and endpoints in storage_options or the environment.",
        )
    return kind


def canonical(location: str) -> str:
    """The one spelling of a location: a real absolute path, or a URL with no last slash."""
    kind = kind_of(location)
    scheme, _, rest = location.partition("://")
    if kind != "local":
        scheme = _ALIASES.get(scheme.lower(), scheme.lower())
        return f"{scheme}://{rest.rstrip('/') or rest[:1]}"
    if _URL.match(location):
        location = unquote("/" + rest.partition("/")[2])
    return os.path.realpath(os.path.expanduser(location))


def open_store(location: str, options: StorageOptions, filesystem: Any = None) -> Store:
    """`options` must be that store's own. A `filesystem` of fsspec's overrules the scheme."""
    module, name = _STORES[kind_of(location) if filesystem is None else "fsspec"]
    kind = getattr(importlib.import_module(module), name)
    store: Store = (
        kind(canonical(location), options)
        if filesystem is None
        else kind(filesystem.unstrip_protocol(location), options, filesystem)
    )
    return store
