"""Share elapsed time out among phases."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Time counts towards the innermost phase being timed, and otherwise towards the first."""

    def __init__(self, *phases: str) -> None:
        self._seconds = dict.fromkeys(phases, 0.0)
        self._phase = phases[0]
        self._since = time.perf_counter()

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        outer = self._switch(phase)
        try:
            yield
        finally:
            self._switch(outer)

    def seconds(self) -> dict[str, float]:
        self._switch(self._phase)
        return dict(self._seconds)

    def _switch(self, phase: str) -> str:
        now, before = time.perf_counter(), self._phase
        self._seconds[before] += now - self._since
        self._phase, self._since = phase, now
        return before
