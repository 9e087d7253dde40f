"""A folder in any of fsspec's filesystems. It can be a source or an archive, but holds no state."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, BinaryIO

import fsspec
import xxhash
from msgspec.structs import replace

from ingest_core.errors import ConfigError
from ingest_core.storage.base import FileChanged, FileInfo, Page, Store
from ingest_core.storage.credentials import StorageOptions

# Each filesystem has its own names for these.
_TIMES = ("mtime", "LastModified", "last_modified", "updated", "modify", "date_time", "created")
_TAGS = ("ETag", "etag", "CRC", "sha")
_HASH_CHUNK_BYTES = 8 << 20
_WAITS = (0.2, 1, 3)
_CHECK = "the path, the connection and source_storage_options"
_ABSENT = (FileNotFoundError, NotADirectoryError)


class FilesystemStore(Store):
    file_cost = 40_000

    def __init__(self, root: str, options: StorageOptions, filesystem: Any = None) -> None:
        super().__init__(root, options)
        self._fs, self._base = (
            self._connect()
            if filesystem is None
            else (filesystem, filesystem._strip_protocol(root))
        )
        self.is_in_process = filesystem is not None or "memory://" in root
        if self._fs.async_impl:  # the others may hold one connection, which threads cannot share
            self.read_concurrency = self.list_concurrency = 16

    def _connect(self) -> Any:
        try:
            return fsspec.url_to_fs(self.root, skip_instance_cache=True, **self.options.given)
        except (ImportError, ValueError, TypeError) as error:
            raise ConfigError(
                "CF_UNSUPPORTED_STORE",
                f"fsspec cannot open {self.root}: {self.describe(error)}. "
                "Check the scheme and its options, and install the package that serves it.",
            ) from None
        except Exception as error:
            raise self._failure("connect to", "", error, _CHECK) from None

    def url(self, key: str) -> str:
        inner, chained, outer = self.root.partition("::")
        if not (key and chained and "://" in inner):
            return super().url(key) if not self.root.endswith("://") else self.root + key
        return f"{inner}{'' if inner.endswith('/') else '/'}{key}::{outer}"

    def address(self, key: str = "") -> str:
        files, path = self._fs, self._path(key)
        while getattr(files, "fs", None) is not None:  # a cache, or a folder of another filesystem
            files, path = files.fs, files._join(path) if hasattr(files, "_join") else path
        protocols = {files.protocol} if isinstance(files.protocol, str) else set(files.protocol)
        if "file" in protocols:
            self.has_symlinks = True  # its listings do not tell
            return os.path.realpath(path).rstrip("/")
        for scheme in protocols & {"s3", "gs"}:
            return f"{scheme}://{path}".rstrip("/")
        if "abfs" in protocols:
            return f"az://{files.account_name}/{path}".rstrip("/")
        return f"{files.unstrip_protocol('')}/{path.strip('/')}".rstrip("/")

    def name(self, key: str) -> str:
        return key or next(part for part in self.root.split("::") if "://" in part)

    def _path(self, key: str) -> str:
        return f"{self._base.rstrip('/')}/{key}" if self._base and key else self._base or key

    def _retrying[T](self, verb: str, key: str, action: Callable[[str], T]) -> T:
        waits = list(_WAITS)
        while True:
            try:
                self._fs.invalidate_cache()
                return action(self._path(key))
            except (*_ABSENT, PermissionError, FileExistsError):
                raise
            except Exception as error:
                if not waits:
                    raise self._failure(verb, key, error, _CHECK) from None
                time.sleep(waits.pop(0))

    def pages(
        self,
        prefix: str,
        after: str = "",
        deep: bool = False,
        unwanted: Callable[[str], bool] | None = None,
    ) -> Iterator[Page]:
        try:
            yield self._retrying("list", prefix[:-1], lambda path: self._page(path, prefix))
        except _ABSENT:
            if not (prefix or self._retrying("list", "", self._fs.exists)):
                raise self._not_found() from None
        except PermissionError as error:
            raise self._failure("list", prefix, error, _CHECK) from None

    def _page(self, path: str, prefix: str) -> Page:
        page = Page()
        for entry in self._fs.ls(path, detail=True):
            name = entry["name"].rstrip("/")
            if name.strip("/") == path.strip("/"):
                continue
            key = prefix + name.rpartition("/")[2]
            if entry["type"] == "directory":
                page.folders.append(key)
            elif entry["type"] == "file" and entry.get("size") is not None:
                page.files.append(self._tag_if_unversioned(_info(key, self._dated(entry))))
            elif file := self.stat(key):
                page.files.append(file)
        return page

    def stat(self, key: str) -> FileInfo | None:
        file = self._read_metadata(key)
        return file and self._tag_if_unversioned(file)

    def _tag_if_unversioned(self, file: FileInfo) -> FileInfo:
        """With neither a time nor an ETag, only the content shows a rewrite at the same size."""

        def hash_content(path: str) -> str:
            digest = xxhash.xxh3_64()
            for start in range(0, file.size, _HASH_CHUNK_BYTES):
                end = min(start + _HASH_CHUNK_BYTES, file.size)
                digest.update(self._fs.cat_file(path, start=start, end=end))
            return f"xxh3:{digest.hexdigest()}"

        if file.size and not (file.modified_ns or file.etag):
            with suppress(*_ABSENT, PermissionError):  # the reader raises it again, and records it
                return replace(file, etag=self._retrying("read", file.key, hash_content))
        return file

    def _read_metadata(self, key: str) -> FileInfo | None:
        try:
            entry = self._retrying("read", key, self._fs.info)
        except _ABSENT:
            return None
        if entry["type"] != "file":
            return None
        if entry.get("size") is None:
            raise self._failure("read", key, ValueError("the server gives no size"), _CHECK)
        return _info(key, self._dated(entry))

    def _dated(self, entry: dict[str, Any]) -> dict[str, Any]:
        """A time of creation outlives an overwrite, so it is the last resort."""
        if entry.keys() & _TIMES == {"created"}:
            with suppress(NotImplementedError, *_ABSENT):
                return entry | {"mtime": self._fs.modified(entry["name"])}
        return entry

    def read(self, file: FileInfo, start: int, end: int) -> bytes:
        content = self._retrying(
            "read", file.key, lambda p: self._fs.cat_file(p, start=start, end=end)
        )
        if len(content) == file.size:  # some web servers ignore a range
            content = content[start:end]
        if len(content) != end - start or not self._is_there(file):
            raise FileChanged
        return bytes(content)

    def _is_there(self, file: FileInfo) -> bool:
        if (found := self._read_metadata(file.key)) is None:
            raise FileNotFoundError(self.url(file.key))
        # Some filesystems give a time in a listing that they do not give for one file.
        has_times = found.modified_ns and file.modified_ns
        return found.holds_the_same_as(file) if has_times else found.size == file.size

    def remove(self, file: FileInfo) -> bool:
        with suppress(*_ABSENT):
            if self._is_there(file):
                self._retrying("delete", file.key, self._fs.rm_file)
                return True
        return False

    def create(self, key: str, content: BinaryIO) -> bool:
        def write(path: str) -> bool:
            if self._fs.exists(path):
                return False
            content.seek(0)
            self._fs.makedirs(self._fs._parent(path), exist_ok=True)
            with self._fs.open(path, "wb") as out:
                shutil.copyfileobj(content, out)
            return True

        try:
            return self._retrying("write", key, write)
        except OSError as error:
            raise self._failure("write", key, error, _CHECK) from None


def _info(key: str, entry: dict[str, Any]) -> FileInfo:
    moment = next((entry[name] for name in _TIMES if entry.get(name)), 0)
    if isinstance(moment, tuple):
        moment = datetime(*moment[:6]) if all(moment[:3]) else 0
    elif isinstance(moment, str):
        spelled = f"{moment[:8]}T{moment[8:]}" if moment[:14].isdecimal() else moment
        try:
            moment = datetime.fromisoformat(spelled)
        except ValueError:  # FTP's older listings give no year
            moment = 0
    if not moment and "Last-Modified" in entry:  # from a web server
        with suppress(ValueError):
            moment = parsedate_to_datetime(entry["Last-Modified"])
    if isinstance(moment, datetime):
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    tag = next((str(entry[name]) for name in _TAGS if entry.get(name)), "")
    return FileInfo(key, int(entry["size"]), int(moment * 10**6) * 1000, tag)
