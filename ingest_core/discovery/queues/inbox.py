"""The messages that a run holds: received in rounds, and kept hidden until they are dealt with."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ingest_core.discovery.queues.base import Message, Queue
from ingest_core.errors import StorageError

ROUND = 10_000
"""About how many messages are taken at a time."""
_LONGEST_LEASE = 600
_MAX_EMPTY_RETRIES = 2


class Inbox:
    def __init__(self, queue: Queue, threads: int, started: float) -> None:
        self.is_drained = False
        """Whether all that was in the queue when the run started has been received."""
        self._queue = queue
        self._threads = threads
        self._started = started
        self._expected = queue.depth() or 0
        self._held: dict[str, Message] = {}
        self._leases: dict[str, tuple[float, float]] = {}
        """When each was received, and when to renew its lease."""
        self._lock = threading.Lock()
        self._renewing = threading.Lock()  # a renewal can change the receipt that deletion takes
        self._closing = threading.Event()
        self._keeper = threading.Thread(target=self._keep_hidden, daemon=True)
        self._keeper.start()

    def __len__(self) -> int:
        return len(self._held)

    def receive(self) -> list[Message]:
        """Return the next round. The caller deletes what it has processed before it calls again.

        An empty reply does not prove that the queue is empty. Retries are bounded because the
        depth is approximate, and includes messages that other runs hold.
        """
        messages = self._receive_round()
        for _ in range(_MAX_EMPTY_RETRIES):
            if not messages and self._expected > 0:
                messages = self._receive_round()
        may_withhold = self._queue.is_ordered and any(m.sent_at <= self._started for m in messages)
        if messages and (self._expected > 0 or may_withhold):
            self.is_drained = False
        return messages

    def _receive_round(self) -> list[Message]:
        messages: list[Message] = []

        def pull(_: int) -> bool:
            while len(messages) < ROUND and not self._closing.is_set():
                some = self._hold(self._queue.receive())
                messages.extend(some)
                # Producers may never pause, so what they sent since the start is not waited for.
                is_newer = all(message.sent_at > self._started for message in some)
                if not some or (is_newer and self._expected <= 0):
                    return True
            return False

        with ThreadPoolExecutor(self._threads) as threads:
            try:
                self.is_drained = all(list(threads.map(pull, range(self._threads))))
            except BaseException:
                self._closing.set()
                raise
        return messages

    def _hold(self, messages: list[Message]) -> list[Message]:
        """Gives those that were not held already."""
        now, new = time.monotonic(), []
        with self._lock:
            for message in messages:
                if held := self._held.get(message.id):
                    held.receipt = message.receipt
                else:
                    new.append(self._held.setdefault(message.id, message))
                self._leases[message.id] = (now, now + self._queue.lease / 3)
            self._expected -= len(new)
        return new

    def delete(self, messages: Collection[Message]) -> int:
        """Gives how many could not be deleted. Those will come again, and load nothing."""
        with self._renewing, self._lock:
            for message in messages:
                del self._held[message.id], self._leases[message.id]
        failed = list(messages)
        for _ in range(2):
            failed = [m for some in self._in_parallel(self._queue.delete, failed) for m in some]
        return len(failed)

    def close(self) -> None:
        """Give back all that is still held."""
        self._closing.set()
        self._keeper.join()
        with suppress(StorageError):  # they come back by themselves in time
            self._in_parallel(lambda some: self._queue.hide(some, 0), list(self._held.values()))

    def _keep_hidden(self) -> None:
        while not self._closing.wait(min(self._queue.lease / 6, 1)):
            try:
                with self._renewing:
                    self._renew()
            except StorageError as error:  # at worst another run gets them too
                logging.getLogger("ingest_core").warning("%s", error)

    def _renew(self) -> None:
        now = time.monotonic()
        with self._lock:
            due = {id: since for id, (since, renew) in self._leases.items() if renew <= now}
            # The longer they have been held, the longer the lease, so that renewals stay few.
            age = now - min(due.values(), default=now)
            seconds = int(min(max(self._queue.lease, 2 * age), _LONGEST_LEASE))
            self._leases.update((id, (since, now + seconds / 3)) for id, since in due.items())
            messages = [self._held[id] for id in due]
        self._in_parallel(lambda some: self._queue.hide(some, seconds), messages)

    def _in_parallel[T](
        self, action: Callable[[Sequence[Message]], T], messages: list[Message]
    ) -> list[T]:
        groups = itertools.batched(messages, self._queue.most_at_once, strict=False)
        with ThreadPoolExecutor(self._threads) as threads:
            return list(threads.map(action, groups))
