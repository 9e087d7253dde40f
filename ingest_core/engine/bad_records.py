"""Write under `bad_records_path`. The names follow from the source file, so a retry overwrites."""

import json
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

import xxhash

from ingest_core.engine.stores import opened
from ingest_core.options import Options
from ingest_core.storage import FileInfo

_REASON = "The record is malformed, has too few or too many cells, or has a value of a wrong type."


class BadRecords:
    def __init__(self, options: Options, run: str) -> None:
        self._store = opened(run, options.open_state, str(options.bad_records_path))
        self._parts: Counter[tuple[str, int]] = Counter()

    def add_records(self, url: str, file: FileInfo, start: int, records: Iterable[str]) -> str:
        """`start` is that of the range being read. Gives the key that was written."""
        lines = ({"path": url, "record": record, "reason": _REASON} for record in records)
        part = f"-{start}-{self._parts[url, start]}"
        self._parts[url, start] += 1
        return self._put("bad_records", url, file, part, lines)

    def add_file(self, url: str, file: FileInfo, reason: str) -> None:
        self._put("bad_files", url, file, "", [{"path": url, "reason": reason}])

    def _put(
        self, folder: str, url: str, file: FileInfo, part: str, lines: Iterable[dict[str, str]]
    ) -> str:
        moment = datetime.fromtimestamp(file.modified_ns // 10**9, UTC)
        name = xxhash.xxh3_64_hexdigest(f"{url} {file.size} {file.modified_ns}".encode())
        content = "".join(json.dumps(line) + "\n" for line in lines).encode()
        key = f"{moment:%Y%m%dT%H%M%S}/{folder}/part-{name}{part}.json"
        self._store.put(key, content)
        return key
