"""A started stream, with the methods of Spark's `StreamingQuery`."""

import atexit
import json
import logging
import threading
import uuid
from collections import deque
from datetime import UTC, datetime
from typing import Any

from ingest_core.errors import printable
from ingest_core.results import BatchCommitted, BatchProgress, Event, RunResult
from ingest_core.stream import Stream

_LOG = logging.getLogger("ingest_core")
_RECENT = 100


class Progress(dict[str, Any]):
    """Its keys are also attributes, as in PySpark 4."""

    @property
    def json(self) -> str:
        return json.dumps(self)

    @property
    def prettyJson(self) -> str:
        return json.dumps(self, indent=2)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class StreamingQuery:
    """With no interval it runs to its end at once, so that a failure cannot pass unseen."""

    def __init__(self, stream: Stream, name: str | None, interval: str | float | None) -> None:
        self.stream = stream
        self.name = name
        self.id = str(uuid.uuid5(uuid.NAMESPACE_URL, stream.checkpoint_location))
        self.runId = str(uuid.uuid4())
        self.result: RunResult | None = None
        """Once it has ended."""
        self._recent = deque[Progress](maxlen=_RECENT)
        self._error: Exception | None = None
        self._stop, self._ended = threading.Event(), threading.Event()
        if interval is None:
            self.result = stream.run(on_event=self._hear)
            self._ended.set()
            if not self._recent:
                now = datetime.now(UTC).isoformat(timespec="milliseconds")
                self._recent.append(self._progress(BatchProgress(timestamp=now, run_id="")))
        else:
            from ingest_core.engine.continuous import interval_of

            self._thread = threading.Thread(
                target=self._run, args=[interval_of(interval)], daemon=True
            )
            atexit.register(self.stop)
            self._thread.start()

    def _run(self, interval: float) -> None:
        try:
            self.result = self.stream.run(
                on_event=self._hear, processing_time=interval, stop=self._stop
            )
        except Exception as error:
            _LOG.error("The stream has stopped: %s", printable(str(error)))
            self._error, self.result = error, getattr(error, "result", None)
        finally:
            atexit.unregister(self.stop)
            self._ended.set()

    def _hear(self, event: Event) -> None:
        _LOG.info("%s", event)
        if isinstance(event, BatchCommitted):
            self._recent.append(self._progress(event.progress))

    def _progress(self, batch: BatchProgress) -> Progress:
        ours, total = batch.to_dict(), sum(batch.duration_ms.values())
        rows = ("numInputRows", "inputRowsPerSecond", "processedRowsPerSecond")
        waiting = ("numFilesOutstanding", "numBytesOutstanding", "approximateQueueSize")
        finding = sum(batch.duration_ms.get(phase, 0) for phase in ("opening", "discovery"))
        times = {"latestOffset": finding, "addBatch": total - finding, "triggerExecution": total}
        source = Progress(
            {name: ours[name] for name in rows},
            description=f"CloudFilesSource[{self.stream.source}]",
            metrics={name: str(ours[name]) for name in waiting if ours[name] is not None},
        )
        sink = (
            "ForeachBatchSink" if self.stream.foreach_batch else f"DeltaSink[{self.stream.table}]"
        )
        return Progress(
            ours,
            id=self.id,
            runId=self.runId,
            name=self.name,
            batchDuration=round(total),
            durationMs={name: round(time) for name, time in times.items()},
            sources=[source],
            sink=Progress(description=sink, numOutputRows=batch.num_output_rows),
        )

    @property
    def isActive(self) -> bool:
        return not self._ended.is_set()

    @property
    def status(self) -> dict[str, Any]:
        is_behind = self.isActive and bool(self._recent and self._recent[-1].numFilesOutstanding)
        message = "Processing new data" if is_behind else "Waiting for data to arrive"
        return {
            "message": message if self.isActive else "Stopped",
            "isDataAvailable": is_behind,
            "isTriggerActive": is_behind,
        }

    @property
    def recentProgress(self) -> list[Progress]:
        return list(self._recent)

    @property
    def lastProgress(self) -> Progress | None:
        return self._recent[-1] if self._recent else None

    def exception(self) -> Exception | None:
        return self._error

    def awaitTermination(self, timeout: float | None = None) -> bool | None:
        """With a timeout in seconds, says whether it has ended. Raises what ended it."""
        has_ended = self._ended.wait(timeout)
        if self._error:
            raise self._error
        return None if timeout is None else has_ended

    def processAllAvailable(self) -> None:
        """Returns once the files that are there now are loaded."""
        if not self.awaitTermination(0):
            self.stream.run(on_event=self._hear)

    def stop(self) -> None:
        """Returns when the batch that is under way has ended."""
        self._stop.set()
        if self.isActive and threading.current_thread() is not self._thread:
            self._ended.wait()
