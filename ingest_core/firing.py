"""When to start a run. Sensors and triggers ask this, and keep its memory between their polls."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from ingest_core.errors import ConfigError
from ingest_core.options import values
from ingest_core.results import LISTS_ON_START, Backlog, counted
from ingest_core.stream import Stream

Duration = timedelta | float | str
"""A number is in seconds, and text reads like `15 minutes`."""

PROBE_SECONDS = 20.0
_USUAL_WAIT = 900.0
_LONGEST_BACK_OFF = 1_800.0


@dataclass(frozen=True)
class LastRun:
    """What the orchestrator knows of the stream's latest run."""

    state: Literal["in flight", "succeeded", "failed"]
    id: str
    ended_at: float = 0


@dataclass(frozen=True)
class Decision:
    fire: bool
    reason: str
    """For people. It gives the depth."""
    backlog: Backlog
    memory: str
    """To be stored, and handed to the next call. Losing it costs a spare run or a longer wait."""


class _Memory(msgspec.Struct, frozen=True, omit_defaults=True):
    files: int = 0
    batch: int | None = None
    waiting_since: float | None = None
    cooling_since: float | None = None
    tries: int = 0
    """Firings since the last sign that runs get somewhere."""
    ended_at: float = 0
    """Of the last run that is known of."""
    revision: str | None = None
    """The stream's revision when it was last read, which was at `revision_batch`."""
    revision_batch: int = 0
    fired_revision: str | None = None
    """The revision at the last firing, until the poll that finds no reason to fire."""
    handled_revision: str | None = None
    """A revision that needs no run, even if the orchestrator has no record of it."""
    unannounced_since: float | None = None


@dataclass(frozen=True, kw_only=True)
class FiringRule:
    """Fire when enough is waiting, when anything has waited too long, or when a listing is due.

    It also fires when a run or replay outside the orchestrator has changed the table.

    Args:
        min_files: Fire at this many files. With neither this nor `min_bytes`, at one.
        min_bytes: Fire at this size, such as `500m`. A queue tells no size.
        max_wait: Fire when anything has waited this long. None means never for that reason.
        cool_down: The minimum delay after a run that failed or made no progress, or whose result
            is unknown. It doubles, up to 30 minutes, with each firing that makes no progress.
    """

    min_files: int | None = None
    min_bytes: int | str | None = None
    max_wait: Duration | None = _USUAL_WAIT
    cool_down: Duration = 60.0

    def __post_init__(self) -> None:
        for name, read in (("min_files", values.count(1)), ("min_bytes", values.byte_size)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _reading(name, value, read))
        if self.max_wait is not None:
            object.__setattr__(self, "max_wait", seconds_of("max_wait", self.max_wait))
        object.__setattr__(self, "cool_down", seconds_of("cool_down", self.cool_down))

    def to_dict(self) -> dict[str, Any]:
        """Its arguments, as JSON values."""
        return asdict(self)

    def check(
        self,
        stream: Stream,
        memory: str | None = None,
        last_run: LastRun | None = None,
        *,
        announced_revision: str | None = None,
        apart: bool = False,
    ) -> Decision:
        """Probe the stream and decide, in under half a minute. Changes nothing.

        Args:
            stream: What to probe.
            memory: From the decision before.
            last_run: If the orchestrator can tell.
            announced_revision: The `Status.revision` that downstream was last notified of, or ""
                if it never was. The rule fires while the stream has another. If None, it fires
                once for each change that did not follow one of its own firings.
            apart: Probe in another process, for a caller that has an event loop.
        """
        from ingest_core.engine import probing

        probe = probing.probe_apart if apart else probing.probe
        stop_at = self.min_files or (None if self.min_bytes else 1)
        before, cached = _recall(memory), None
        if before.revision and before.revision in (announced_revision, before.handled_revision):
            cached = probing.Revision(before.revision, before.revision_batch)
        result = probe(stream, stop_at, PROBE_SECONDS, cached)
        state, now = before, time.time()
        if revision := result.revision:
            state = replace(state, revision=revision.value, revision_batch=revision.batch)
            state = _track_revision(state, last_run, announced_revision, now)
            is_changed = before.revision not in (None, state.revision)
            if is_changed or (before.unannounced_since and not state.unannounced_since):
                state = replace(state, tries=0)
        return self._decide(result.backlog or _UNKNOWN, state, last_run, now)

    def decide(
        self, backlog: Backlog | None, memory: str | None = None, last_run: LastRun | None = None
    ) -> Decision:
        """`backlog` is None if the probe failed, which counts as if files were waiting."""
        return self._decide(backlog or _UNKNOWN, _recall(memory), last_run, time.time())

    def _decide(
        self, backlog: Backlog, state: _Memory, last_run: LastRun | None, now: float
    ) -> Decision:
        max_delay = _USUAL_WAIT if self.max_wait is None else _seconds(self.max_wait)
        is_overdue = now - (state.unannounced_since or math.inf) >= max_delay
        state = _take_in(state, backlog, last_run, now, is_overdue)
        wait_left = self._wait_left(backlog, state, now)
        cause = self._cause(backlog, last_run, wait_left)
        if cause is None and state.unannounced_since:
            cause = "the table has changes that downstream has not been notified of"
        cooling_left = self._cooling_left(state, now)
        fire = False
        if last_run and last_run.state == "in flight":
            verdict = f"Run {last_run.id} is in flight"
        elif cause is None:
            verdict = self._awaited(backlog, wait_left)
            if backlog.is_complete:
                state = replace(state, cooling_since=None, tries=0, fired_revision=None)
        elif cooling_left > 0:
            pause = "Backing off after runs that got nowhere" if state.tries > 1 else "Cooling down"
            verdict = f"{pause}, for {_spoken(cooling_left)} more"
        else:
            fire, verdict = True, f"Starting a run, because {cause}"
            state = replace(state, cooling_since=now, tries=state.tries + 1)
            state = replace(state, fired_revision=state.revision or "")
            if state.unannounced_since:
                state = replace(state, unannounced_since=now)
            if not (backlog.files or backlog.is_complete) and cause == _IN_DOUBT:
                state = replace(state, waiting_since=now, tries=0)
        sentences = f"{_depth(backlog)}.", backlog.no_match_reason, verdict and f"{verdict}."
        reason = " ".join(filter(None, sentences))
        return Decision(fire, reason, backlog, msgspec.json.encode(state).decode())

    def _wait_left(self, backlog: Backlog, state: _Memory, now: float) -> float:
        if state.waiting_since is None:
            return math.inf
        waited = now - min(state.waiting_since, backlog.oldest or now)
        if self.max_wait is not None:
            return _seconds(self.max_wait) - waited
        return math.inf if backlog.is_complete else _USUAL_WAIT - waited

    def _cause(self, backlog: Backlog, last_run: LastRun | None, wait_left: float) -> str | None:
        if self.min_files and backlog.files >= self.min_files:
            return f"{counted(self.min_files, 'file')} is enough"
        if self.min_bytes and (backlog.bytes or 0) >= int(self.min_bytes):
            return f"{counted(int(self.min_bytes), 'byte')} is enough"
        # Only a size that a queue cannot tell would be left to fire on.
        is_blind = backlog.bytes is None and self.max_wait is None
        if backlog.files and not self.min_files and (is_blind or not self.min_bytes):
            return "files are waiting"
        if backlog.reason not in (None, LISTS_ON_START):
            return f"a full listing is due: {backlog.reason}"
        if wait_left <= 0:
            return "max_wait has passed" if backlog.files else _IN_DOUBT
        # It may have committed rows that nothing downstream has heard of.
        return (
            f"run {last_run.id} did not succeed"
            if last_run and last_run.state == "failed"
            else None
        )

    def _cooling_left(self, state: _Memory, now: float) -> float:
        if state.cooling_since is None:
            return 0
        first = _seconds(self.cool_down)
        doubled = first * 2.0 ** min(max(state.tries - 1, 0), 30)
        return state.cooling_since + min(doubled, max(first, _LONGEST_BACK_OFF)) - now

    def _awaited(self, backlog: Backlog, wait_left: float) -> str:
        if backlog.is_complete and not backlog.files:
            return ""
        conditions = [f"at {counted(self.min_files, 'file')}"] if self.min_files else []
        if self.min_bytes and backlog.bytes is not None:
            conditions.append(f"at {counted(int(self.min_bytes), 'byte')}")
        if wait_left < math.inf:
            conditions.append(f"in {_spoken(wait_left)}")
        return f"A run starts {' or '.join(conditions)}"


_UNKNOWN = Backlog(0, None, is_complete=False)
_IN_DOUBT = "files may be waiting"


def _recall(memory: str | None) -> _Memory:
    try:
        return msgspec.json.decode(memory or "{}", type=_Memory)
    except msgspec.DecodeError:  # a cursor can be edited by hand
        return _Memory()


def _has_just_ended(last_run: LastRun, state: _Memory) -> bool:
    return last_run.state != "in flight" and last_run.ended_at != state.ended_at


def _track_revision(
    state: _Memory, last_run: LastRun | None, announced_revision: str | None, now: float
) -> _Memory:
    """Update `handled_revision` and `unannounced_since` for the revision that was just read."""
    has_succeeded = last_run and last_run.state == "succeeded" and _has_just_ended(last_run, state)
    if announced_revision is None:
        is_own_change = has_succeeded or state.fired_revision is not None
        if is_own_change or state.handled_revision is None:
            state = replace(state, handled_revision=state.revision)
    elif has_succeeded:
        # Custom code may never record the revision, and must not be started forever.
        state = replace(state, handled_revision=state.fired_revision)
    if state.revision in ("", announced_revision, state.handled_revision):
        return replace(state, unannounced_since=None)
    return replace(state, unannounced_since=state.unannounced_since or now)


def _take_in(
    before: _Memory, backlog: Backlog, last_run: LastRun | None, now: float, is_overdue: bool
) -> _Memory:
    """Bring the memory up to date with what runs have done since the last poll.

    `is_overdue` means that a change has been unannounced for `max_wait`. A continuous run outside
    the orchestrator then no longer postpones firing.
    """
    state = before
    if None not in (before.batch, backlog.batch) and backlog.batch != before.batch:
        state = replace(state, tries=0, waiting_since=None)
        if last_run is None and backlog.files and not is_overdue:  # the run may still be at work
            state = replace(state, cooling_since=now)
    elif backlog.is_complete and backlog.files < before.files and before.tries:
        state = replace(state, tries=0, waiting_since=None)
    if last_run and _has_just_ended(last_run, before):
        has_succeeded = last_run.state == "succeeded"
        # Any progress since the last firing has reset `tries`.
        cooling_since = None if has_succeeded and not state.tries else min(last_run.ended_at, now)
        state = replace(state, ended_at=last_run.ended_at, cooling_since=cooling_since)
        if has_succeeded:
            state = replace(state, waiting_since=None)
    if backlog.is_complete and not backlog.files:
        state = replace(state, waiting_since=None)
    elif state.waiting_since is None:
        state = replace(state, waiting_since=now)
    if backlog is _UNKNOWN:
        return state
    return replace(state, files=backlog.files, batch=backlog.batch)


def _depth(backlog: Backlog) -> str:
    if not backlog.files:
        return "No files are waiting" if backlog.is_complete else "The files could not be counted"
    verb = "is" if backlog.files == 1 else "are"
    if backlog.discovery == "notifications":
        return f"About {counted(backlog.files, 'message')} {verb} in the queue"
    files = f"{counted(backlog.files, 'file')} ({counted(backlog.bytes or 0, 'byte')})"
    return f"{'' if backlog.is_complete else 'At least '}{files} {verb} waiting"


def seconds_of(name: str, span: Duration) -> float:
    """Read the argument of that name, or raise a `ConfigError` that names it."""
    return float(_reading(name, span, _seconds))


def _reading(name: str, value: Any, read: Callable[[Any], float]) -> float:
    try:
        return read(value)
    except ValueError as error:
        raise ConfigError("CF_INVALID_OPTION", f"Invalid {name} {value!r:.200}: {error}.") from None


def _seconds(span: Any) -> float:
    seconds = float(span) if isinstance(span, int | float) else values.seconds(span)
    if not 0 <= seconds < math.inf:
        raise ValueError("give a length of time that is not negative")
    return seconds


def _spoken(seconds: float) -> str:
    if seconds < 120:
        return counted(math.ceil(seconds), "second")
    return counted(math.ceil(seconds / 60), "minute")
