"""A task that loads some of a stream's files again."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from airflow_cloudfiles.operator import CloudFilesIngestOperator
from ingest_core import Event, RunResult, Stream

_CHOICE = ("glob", "files", "since", "until", "modified_after", "modified_before")


class CloudFilesReplayOperator(CloudFilesIngestOperator):
    """Load the chosen files again, and replace their rows in one commit.

    The arguments below are those of `Stream.replay`. The choice is templated, and a part that
    renders as nothing is left out. It takes those of `CloudFilesIngestOperator` too, but
    never waits.
    """

    template_fields: Sequence[str] = (*CloudFilesIngestOperator.template_fields, *_CHOICE)
    ui_color = "#f7ead6"

    def __init__(
        self,
        *,
        glob: str | None = None,
        files: Sequence[str] | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        modified_after: datetime | str | None = None,
        modified_before: datetime | str | None = None,
        dry_run: bool = False,
        retype: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = False
        self.glob = glob
        self.files = files
        self.since = since
        self.until = until
        self.modified_after = modified_after
        self.modified_before = modified_before
        self.is_dry_run = dry_run  # an operator has a method of that name
        self.retype = retype

    def _work(self, stream: Stream, on_event: Callable[[Event], None]) -> RunResult:
        if self.is_dry_run:
            self.outlets = []
        choice = {name: value for name in _CHOICE if (value := getattr(self, name)) != ""}
        return stream.replay(
            dry_run=self.is_dry_run,
            retype=self.retype,
            workers=self.workers,
            executor=self.scheduler or None,
            on_event=on_event,
            **choice,
        )
