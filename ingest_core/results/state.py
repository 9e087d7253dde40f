"""What can be asked of a stream without running it."""

from dataclasses import asdict, dataclass
from typing import Any

from ingest_core.errors import MISSING
from ingest_core.results.schema import Column


@dataclass(frozen=True)
class Status:
    """What a stream has done since it began. Reading it does not touch the source."""

    name: str
    source: str
    table: str
    checkpoint: str
    format: str | None
    table_version: int | None
    schema_version: int | None
    batches: int
    files: int
    bytes: int
    rows: int
    rescued_rows: int
    set_aside: int
    dismissed: int
    excluded: int
    last_batch_at: str | None
    revision: str | None
    """Changes just when the stream changes the table's rows. None until there is a table."""
    table_rows: int | None
    """Those of every writer. None if a data file lacks its count."""
    columns: tuple[Column, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class FileState:
    """What became of one file."""

    path: str
    state: str
    """`loaded`, `set_aside`, `dismissed` or `excluded`. `explain` may also give `waiting`,
    `skipped`, `missing` and `outside`."""
    size: int
    rows: int
    rescued_rows: int
    batch: int | None
    code: str | None
    reason: str | None
    is_cleaned: bool = False
    """Whether `clean_source` has taken it from the source."""
    moved_to: str | None = None
    create_time: str | None = None
    """When it was last modified. This and the next four are named as in `cloud_files_state`."""
    discovery_time: str | None = None
    processed_time: str | None = None
    commit_time: str | None = None
    archive_time: str | None = None
    skipped_lines: tuple[str, ...] = ()
    """Content that is in no row, such as a title above the header."""

    def to_dict(self) -> dict[str, Any]:
        """With the rest of the columns of `cloud_files_state`."""
        skipped = self.code and ("SKIPPED_MISSING" if self.code == MISSING else "SKIPPED_CORRUPTED")
        return vars(self) | {
            "skipped_lines": list(self.skipped_lines),
            "archive_mode": ("MOVE" if self.moved_to else "DELETE") if self.is_cleaned else None,
            "move_location": self.moved_to,
            "ingestion_state": "INGESTED" if self.commit_time else skipped,
            "error": self.code and f"{self.code}: {self.reason}",
        }


@dataclass(frozen=True)
class Notifications:
    """What was set up to bring one stream its events."""

    stream_id: str
    source: str
    queue: str
    route: str
    """The topic, rule or subscription that feeds the queue."""
    is_ready: bool
