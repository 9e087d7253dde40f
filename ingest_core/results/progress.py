"""Where one batch's time went, under the names of Spark's streaming progress."""

from typing import Any, Literal

import msgspec

from ingest_core.results.findings import Rescue
from ingest_core.results.wording import counted

type Discovery = Literal["listing", "incremental listing", "notifications", "given list"]
type Operation = Literal["load", "replay", "retry"]

PHASES = ("opening", "discovery", "reading", "transforming", "writing", "committing")


class BatchProgress(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """One batch, or one run that found nothing. Times and requests are since the run's last."""

    timestamp: str
    """When it ended."""
    run_id: str
    batch_id: int | None = None
    """None for a run that found nothing."""
    operation: Operation = "load"
    processing_time: float | None = None
    """The seconds between the triggers of a continuous run."""
    discovery: Discovery = "listing"
    table_version: int | None = None
    num_input_files: int = 0
    num_input_bytes: int = 0
    num_input_rows: int = 0
    num_output_rows: int = 0
    num_rescued_rows: int = 0
    num_files_set_aside: int = 0
    input_rows_per_second: float = 0
    """Over the time since the stream's previous batch."""
    processed_rows_per_second: float = 0
    num_files_outstanding: int = 0
    num_bytes_outstanding: int = 0
    approximate_queue_size: int | None = None
    num_files_listed: int = 0
    num_messages: int = 0
    num_list_requests: int = 0
    num_get_requests: int = 0
    """Of the source, HEAD requests included."""
    duration_ms: dict[str, float] = {}
    """Time on the clock, for each of `PHASES`."""
    rescues: list[Rescue] = []

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document

    def __str__(self) -> str:
        times = ", ".join(
            f"{name} {ms:,.0f} ms" for name, ms in self.duration_ms.items() if ms >= 1
        )
        return (
            f"{self.processed_rows_per_second:,.0f} rows a second ({times}); "
            f"{self.num_list_requests:,} LIST, {self.num_get_requests:,} GET; "
            f"{counted(self.num_files_outstanding, 'file')} outstanding"
        )
