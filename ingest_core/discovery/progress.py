"""What a stream remembers of its discovery between runs, and when that no longer serves.

It is only ever a reason to list less. If it is lost or doubtful, the next run lists in full.
"""

import json
import time
from contextlib import suppress

import msgspec
import xxhash

from ingest_core.discovery.positions import Range
from ingest_core.discovery.queues.base import Queue
from ingest_core.options import OPTIONS, Options
from ingest_core.options.values import seconds
from ingest_core.results import LISTS_ON_START
from ingest_core.storage import StateStore

MOST_WAITING = 1_000
SETTLING_SECONDS = 600
"""How long a new subscription may take to bring every event."""
NEVER_LISTED = "no complete listing is on record"
_KEY = "discovery.json"
_CLOCK_SKEW = 300


class Progress(msgspec.Struct, frozen=True):
    stream_id: str = ""
    batch: int = 0
    """It holds for a table that has this batch."""
    settings: str = ""
    listed_at: float = 0
    """When the last full listing began whose files were all dealt with."""
    queue: str = ""
    drained_at: float = 0
    skips: list[Range] = []
    waiting: list[str] = []
    """Files that were found but left, and that only a full listing would find again."""
    swept_at: float = 0


def read_progress(store: StateStore, stream_id: str) -> Progress:
    with suppress(msgspec.DecodeError):
        progress = msgspec.json.decode(store.get(_KEY) or b"{}", type=Progress)
        if progress.stream_id == stream_id:
            return progress
    return Progress()


def write_progress(store: StateStore, progress: Progress) -> None:
    store.put(_KEY, msgspec.json.encode(progress))


def settings_of(options: Options, pattern: str) -> str:
    """Changes when an option changes that could make a file that was passed over wanted."""
    wanted = {k: v for k, v in options.to_dict().items() if OPTIONS[k].choosing}
    text = json.dumps([pattern, wanted, options.reading_digest()], sort_keys=True)
    return xxhash.xxh3_64_hexdigest(text.encode())


def why_list_in_full(
    progress: Progress, options: Options, pattern: str, queue: Queue | None
) -> str | None:
    now = time.time()
    if not progress.listed_at:
        return NEVER_LISTED
    if progress.settings != settings_of(options, pattern):
        return "the options have changed"
    if queue and progress.queue != queue.identity:
        return "the queue is new to this stream"
    if queue and now - progress.drained_at > queue.retention / 2:
        return "the stream has been idle for so long that its queue may have dropped messages"
    if queue and progress.listed_at < queue.set_up_at + SETTLING_SECONDS <= now:
        return "events can be missed just after notifications are set up"
    if not -_CLOCK_SKEW < now - progress.listed_at < seconds(options.backfill_interval):
        return "a backfill is due"
    return LISTS_ON_START if options.list_on_start else None
