"""The options that say which files are loaded, how they are found, and what becomes of them."""

import os
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NoReturn

from ingest_core.errors import ConfigError
from ingest_core.options import values
from ingest_core.options.option import option
from ingest_core.storage import CLOUDS

_QUEUE_OPTIONS = {"s3": "queue_url", "azure": "queue_name", "gcs": "subscription"}


@dataclass(frozen=True, kw_only=True)
class FindingOptions:
    path_glob_filter: str | None = field(
        default=None,
        metadata=option(
            values.text,
            "pathGlobFilter",
            "Load only the files whose own names match this glob.",
            choosing=True,
        ),
    )
    modified_after: datetime | str | None = field(
        default=None,
        metadata=option(
            values.moment,
            "modifiedAfter",
            "Load only the files modified after this time, which is in UTC unless it says.",
            choosing=True,
        ),
    )
    modified_before: datetime | str | None = field(
        default=None,
        metadata=option(
            values.moment,
            "modifiedBefore",
            "Load only the files modified before this time.",
            choosing=True,
        ),
    )
    recursive_file_lookup: bool = field(
        default=True,
        metadata=option(
            values.flag,
            "recursiveFileLookup",
            "If false, the only subfolders looked into are those named key=value.",
            choosing=True,
        ),
    )
    use_strict_globber: bool = field(
        default=True,
        metadata=option(
            values.flag,
            "cloudFiles.useStrictGlobber",
            "If false, a star in the source crosses folders, as it does in Auto Loader.",
            choosing=True,
        ),
    )
    use_incremental_listing: bool = field(
        default=False,
        metadata=option(
            values.flag_or(auto=False),
            "cloudFiles.useIncrementalListing",
            "List only the recent end of dated or numbered names. auto means false.",
        ),
    )
    look_back: timedelta | str | None = field(
        default=None,
        metadata=option(
            values.duration(),
            None,
            "How far back an incremental listing goes. Unless set, a day or 1,000 numbered files.",
            choosing=True,
        ),
    )
    backfill_interval: timedelta | str = field(
        default="1 day",
        metadata=option(
            values.duration(),
            "cloudFiles.backfillInterval",
            "With a queue or incremental listing, how often a run lists in full.",
        ),
    )
    list_on_start: bool = field(
        default=False,
        metadata=option(values.flag, "cloudFiles.listOnStart", "List in full on every run."),
    )
    use_notifications: bool | None = field(
        default=None,
        metadata=option(
            values.flag,
            "cloudFiles.useNotifications",
            "Learn of new files from a queue. Unless set, true if a queue is named.",
        ),
    )
    use_managed_file_events: bool = field(
        default=False,
        metadata=option(
            values.flag_or(if_available=False),
            "cloudFiles.useManagedFileEvents",
            "Use notifications, through one topic that all streams of a bucket share.",
        ),
    )
    queue_url: str | None = field(
        default=None,
        metadata=option(values.queue_url, "cloudFiles.queueUrl", "S3: an SQS queue of your own."),
    )
    queue_name: str | None = field(
        default=None,
        metadata=option(values.queue_name, "cloudFiles.queueName", "Azure: a queue of your own."),
    )
    subscription: str | None = field(
        default=None,
        metadata=option(
            values.queue_name, "cloudFiles.subscription", "GCS: a Pub/Sub subscription of your own."
        ),
    )
    fetch_parallelism: int = field(
        default=8,
        metadata=option(
            values.count(1), "cloudFiles.fetchParallelism", "How many threads talk to the queue."
        ),
    )
    resource_tags: Any = field(
        default=(),
        metadata=option(
            values.tags,
            "cloudFiles.resourceTag.KEY",
            "A mapping of tags for the queue and topic that are set up.",
        ),
    )
    clean_source: str = field(
        default="OFF",
        metadata=option(
            values.choice("OFF", "MOVE", "DELETE"),
            "cloudFiles.cleanSource",
            "MOVE or DELETE files some time after they are loaded.",
        ),
    )
    retention_duration: timedelta | str = field(
        default="30 days",
        metadata=option(
            values.duration(),
            "cloudFiles.cleanSource.retentionDuration",
            "How long after its commit a file is moved or deleted.",
        ),
    )
    move_destination: str | os.PathLike[str] | None = field(
        default=None,
        metadata=option(
            values.location, "cloudFiles.cleanSource.moveDestination", "Where MOVE puts files."
        ),
    )
    max_file_age: timedelta | str | None = field(
        default=None,
        metadata=option(
            values.duration("14 days"),
            "cloudFiles.maxFileAge",
            "Forget files that were loaded this long ago and have left the source.",
        ),
    )

    @property
    def own_queue(self) -> str | None:
        return self.queue_url or self.queue_name or self.subscription

    @property
    def is_notified(self) -> bool:
        asked = self.use_notifications
        return self.use_managed_file_events or (bool(self.own_queue) if asked is None else asked)

    def _check_finding(self, source_kind: str) -> None:
        if self.is_notified and source_kind not in CLOUDS:
            _refuse("Notifications need a source in S3, Azure or GCS. Use listing for this one.")
        for kind, name in _QUEUE_OPTIONS.items():
            if self.is_notified and getattr(self, name) and kind != source_kind:
                _refuse(f"{name} does not go with this source. Give {_QUEUE_OPTIONS[source_kind]}.")
        if self.use_managed_file_events and self.own_queue:
            _refuse("use_managed_file_events sets up a queue. Leave out that or your own queue.")
        if "/" in (self.path_glob_filter or "").removeprefix("**/"):
            _refuse("path_glob_filter matches a file's own name. Put folders in the source's glob.")
        if self.clean_source == "MOVE" and not self.move_destination:
            _refuse("clean_source MOVE needs somewhere to move files to. Give move_destination.")
        if self.modified_after and self.modified_before:
            bounds = (self.modified_after, self.modified_before)
            after, before = (datetime.fromisoformat(str(bound)) for bound in bounds)
            if after >= before:
                _refuse("modified_after is not earlier than modified_before. Correct one of them.")


def _refuse(message: str) -> NoReturn:
    raise ConfigError("CF_INVALID_OPTION", message)
