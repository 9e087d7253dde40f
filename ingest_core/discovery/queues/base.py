"""What every queue promises, and what every cloud's set-up does."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import xxhash

from ingest_core.errors import IngestError, StorageError
from ingest_core.options import Options
from ingest_core.results import Notifications
from ingest_core.storage.credentials import StorageOptions, one_line
from ingest_core.storage.internal_errors import raise_if_internal

if TYPE_CHECKING:
    from ingest_core.storage.objects import ObjectStore

VENDOR = "cloudfiles-ingest"
"""The names of all that is set up begin with this."""

Guard = Callable[[str], AbstractContextManager[None]]

_SIGN_IN = re.compile(
    "access_key_id|secret_access_key|session_token|profile|role_.*|account_key|sas_.*|client_.*"
    "|connection_string|bearer_token|service_account.*|application_credentials|private_key.*"
)


@dataclass(frozen=True)
class Notice:
    """One event. It says where to look: what is there is asked of the store."""

    kind: Literal["file", "folder", "deleted", "test", "other", "unreadable"]
    bucket: str = ""
    path: str = ""
    etag: str = ""
    other_spelling: str = ""
    """To be tried if there is no such path."""


@dataclass(eq=False)
class Message:
    id: str
    receipt: str
    sent_at: float
    notices: list[Notice]


class Queue(ABC):
    """Delivers each message at least once, in any order. Threads may share it."""

    name: str
    retention: float
    """For how many seconds it keeps a message."""
    lease: int
    """For how many seconds `receive` hides one."""
    set_up_at: float = 0
    """When its set-up was completed, if that was ours."""
    is_ordered = False
    """Whether it withholds a group's later messages until the earlier ones are deleted."""
    most_at_once: int
    """For `delete` and `hide`."""

    @property
    def identity(self) -> str:
        """Differs for a queue that was torn down and set up again."""
        return f"{self.name}@{self.set_up_at:.3f}"

    @abstractmethod
    def depth(self) -> int | None:
        """About how many messages are not yet deleted, hidden or not. None if it cannot say."""

    @abstractmethod
    def receive(self) -> list[Message]:
        """Some messages, or none if it seems empty. May block for a few seconds."""

    @abstractmethod
    def delete(self, messages: Sequence[Message]) -> list[Message]:
        """Gives those that could not be deleted."""

    @abstractmethod
    def hide(self, messages: Sequence[Message], seconds: int) -> None:
        """Keep them from other readers for this long from now. 0 gives them back."""


class Service(ABC):
    """The notifications of one source. Set-up and tear-down can be cut short and repeated."""

    def __init__(self, options: Options, source: ObjectStore) -> None:
        self.options = options
        self.source = source
        self.folder = source.folder
        own = StorageOptions(options.notification_options).for_cloud(options.source_kind, ())
        self.own_access = own
        shared = dict(source.options)
        if any(_SIGN_IN.fullmatch(key) and not key.startswith("role_") for key in own):
            shared = {key: value for key, value in shared.items() if not _SIGN_IN.fullmatch(key)}
        self.access = shared | dict(own)

    @abstractmethod
    def open(self, stream_id: str) -> Queue | None:
        """The user's queue, or else that stream's. None if that is not fully set up."""

    @abstractmethod
    def set_up(self, stream_id: str) -> None: ...

    @abstractmethod
    def existing(self) -> list[Notifications]:
        """What has been set up for any stream on this bucket."""

    @abstractmethod
    def tear_down(self, stream_id: str) -> list[str]:
        """Remove what was set up for that stream and no other uses. Gives the names of that."""

    @abstractmethod
    def permissions(self) -> dict[str, Any]:
        """What is needed to `run` and to `set_up`, in the cloud's own terms."""

    def _topic_name(self, prefix: str) -> str:
        return f"{VENDOR}-{xxhash.xxh3_64_hexdigest(f'{self.source.bucket}/{prefix}'.encode())}"

    def _tags(self) -> dict[str, str]:
        where = re.sub(r"[^\w.:/=+@ -]", "_", self.source.root, flags=re.ASCII)[:250]
        return dict(self.options.resource_tags) | {"vendor": VENDOR, "source": where}

    @contextmanager
    def doing(self, what: str) -> Iterator[None]:
        try:
            yield
        except IngestError:
            raise
        except Exception as error:
            raise_if_internal(error, self.access)
            raise StorageError(
                "CF_QUEUE_ERROR",
                f"Could not {what} for {self.source.root}: {one_line(error, self.access)}. "
                "Nothing is lost. Check the queue's name, region and credentials; "
                "`ingest notifications setup --permissions` shows what these need.",
            ) from None


def queue_name(stream_id: str) -> str:
    return f"{VENDOR}-{stream_id}"


def reading(parse: Callable[..., list[Notice]], *body: Any) -> list[Notice]:
    """Anyone who may write to a queue can put anything in it."""
    try:
        notices = parse(*body)
        for notice in notices:
            "".join((notice.bucket, notice.path, notice.etag)).encode()
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        notices = []
    return notices or [Notice("unreadable")]
