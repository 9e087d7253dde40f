"""How many rows the table has of each source file, spooled to disk to bound memory."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ingest_core.engine.session import Session
from ingest_core.errors import no_scratch_space
from ingest_core.ledger.records import FileRecord
from ingest_core.sinks.lineage_queries import iter_load_counts

_PAGE_SIZE = 5_000


class StampCount(NamedTuple):
    stamp: int
    row_count: int
    rescued_row_count: int


class RowCounts:
    """Of the table version at which `session` stands. The table must have lineage columns."""

    def __init__(self, session: Session, records: Sequence[FileRecord] | None = None) -> None:
        """With `records`, only their rows are certain to be counted."""
        self.foreign_url: str | None = None
        """Some value of `_source_file` that is outside the source."""
        self.has_unnamed_rows = False
        self._db = sqlite3.connect("")  # a temporary file that goes with the process
        self._db.execute("CREATE TABLE counts (key, stamp, row_count, rescued_row_count)")
        stamps = [stamp for record in records or () for stamp in record.stamps]
        stamp_range = (min(stamps), max(stamps)) if min(stamps, default=0) > 0 else None
        sink = session.sink
        with sink.doing("read"):
            for page in iter_load_counts(sink.table, session.options.rescue_column, stamp_range):
                rows = []
                for url, *figures in page:
                    if url is None:
                        self.has_unnamed_rows = True
                    elif (key := session.get_key(url)) is None:
                        self.foreign_url = url
                    else:
                        rows.append((key, *figures))
                try:
                    self._db.executemany("INSERT INTO counts VALUES (?, ?, ?, ?)", rows)
                except sqlite3.OperationalError as error:
                    raise no_scratch_space(error) from None
        self._db.execute("CREATE INDEX by_key ON counts (key, stamp)")

    def close(self) -> None:
        self._db.close()

    def get(self, key: str) -> list[StampCount]:
        """Return the counts of a source file's rows, in order of `_ingested_at`."""
        query = (
            "SELECT stamp, sum(row_count), sum(rescued_row_count) FROM counts WHERE key = ? "
            "GROUP BY stamp ORDER BY stamp"
        )
        return [StampCount(*row) for row in self._db.execute(query, (key,))]

    def count_own_rows(self, record: FileRecord) -> int:
        """Count the rows of this load of the file. Without a stamp, count all with its path."""
        counts, stamps = self.get(record.file.key), set(record.stamps)
        return sum(
            count.row_count for count in counts if record.stamp <= 0 or count.stamp in stamps
        )

    def get_stamp_range(self) -> tuple[int, int] | None:
        first, last = self._db.execute("SELECT min(stamp), max(stamp) FROM counts").fetchone()
        return None if first is None else (first, last)

    def iter_key_pages(self) -> Iterator[list[str]]:
        cursor = self._db.execute("SELECT DISTINCT key FROM counts ORDER BY key")
        while rows := cursor.fetchmany(_PAGE_SIZE):
            yield [key for (key,) in rows]
