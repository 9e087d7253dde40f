"""The methods of `Stream` that mend its past and show its workings."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol, Unpack, get_args

from ingest_core.errors import ConfigError
from ingest_core.operations.choice import Choice, FileChoice, Location
from ingest_core.options import Options
from ingest_core.results import (
    BatchProgress,
    Diagnosis,
    Event,
    FileState,
    Optimization,
    Rates,
    Recovery,
    Relocation,
    Replay,
    RunResult,
    Takeover,
)

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pyarrow as pa

    from ingest_core.engine.pool import Crew


class DaskClient(Protocol):
    def nthreads(self) -> Any: ...


type Cluster = Executor | DaskClient | str
State = Literal["loaded", "set_aside", "dismissed", "excluded"]


class Operable(Options):
    """Each of these may be killed at any moment, and is safe beside a run."""

    def replay(
        self,
        *,
        dry_run: bool = False,
        retype: bool = False,
        workers: int | None = None,
        executor: Cluster | None = None,
        on_event: Callable[[Event], None] | None = None,
        **choice: Unpack[FileChoice],
    ) -> Replay:
        """Load the chosen files again, and replace their rows in one commit.

        With `retype`, the whole table is first rewritten to the types of the hints or the schema.

        Raises:
            FilesSetAsideError: After replaying the rest, if some files could not be loaded
                again. Their rows stay.
        """
        from ingest_core.engine.publishing import publish
        from ingest_core.engine.run import Request
        from ingest_core.operations.replay import replay

        with crew_of(workers, executor) as crew:
            result = replay(self, Choice(choice), Request(crew, on_event=on_event), dry_run, retype)
        if not dry_run:
            publish(self)
        return result

    def retry(
        self,
        *,
        workers: int | None = None,
        executor: Cluster | None = None,
        on_event: Callable[[Event], None] | None = None,
        **choice: Unpack[FileChoice],
    ) -> RunResult:
        """Read again the files that are set aside: all, or those chosen."""
        from ingest_core.engine.run import Request
        from ingest_core.operations.set_aside import retry

        with crew_of(workers, executor) as crew:
            return retry(self, Choice(choice), Request(crew, on_event=on_event))

    def dismiss(self, **choice: Unpack[FileChoice]) -> list[str]:
        """Skip files until they change, and return their URLs.

        This takes the files that are set aside, all or those chosen, and any waiting file that
        `files` names.
        """
        from ingest_core.operations.set_aside import dismiss

        return dismiss(self, Choice(choice))

    def recover(self, *, moved_from: Location | None = None, dry_run: bool = False) -> Recovery:
        """Rebuild a lost or damaged checkpoint from the table. A whole one is left alone."""
        from ingest_core.operations.recover import recover

        return recover(self, None if moved_from is None else str(moved_from), dry_run)

    def take_over(
        self,
        *,
        state: Any = None,
        before: datetime | str | None = None,
        moved_from: str | None = None,
        dry_run: bool = False,
    ) -> Takeover:
        """Begin this stream with the files that Databricks has loaded into its table.

        Args:
            state: An export of `cloud_files_state`: a file, a folder, or a table in memory.
            before: The other files that were modified before this time count as loaded.
            moved_from: The export's name for the source's folder, such as `dbfs:/mnt/landing`.
        """
        from ingest_core.operations.takeover import take_over

        return take_over(self, state, before, moved_from, dry_run)

    def relocate(self, *, without_files: bool = False, dry_run: bool = False) -> Relocation:
        """Tell the checkpoint that its source has moved to this stream's.

        Unless `without_files`, some of the files that were loaded must be there already.
        """
        from ingest_core.operations.relocate import relocate

        return relocate(self, without_files, dry_run)

    def optimize(
        self, *, older_than: timedelta | str | None = None, dry_run: bool = False
    ) -> Optimization:
        """Join the table's small files, and delete the data files that it no longer needs.

        What a killed run left goes once it is `older_than` 7 days, or as given: that must be
        longer than any run takes.
        """
        from ingest_core.operations.optimize import optimize

        return optimize(self, older_than, dry_run)

    def history(self) -> list[BatchProgress]:
        """The latest 1,000 batches, and 200 runs that found nothing, oldest first."""
        from ingest_core.engine import history

        return history.read(self.open_state(self.checkpoint_location))

    def doctor(self, rates: Rates | None = None) -> Diagnosis:
        """The bottleneck, what needs mending and how, and the cost of a day."""
        from ingest_core.operations.doctor import diagnose

        return diagnose(self, self.history(), rates or Rates())

    def report(self, rates: Rates | None = None) -> str:
        """A page of HTML with charts of the history, and the doctor's findings."""
        from ingest_core.operations.report import report

        return report(self, self.history(), rates or Rates())

    def file_states(self, state: State | None = None) -> Generator[FileState]:
        """What became of each file, in order of path."""
        if state not in (None, *get_args(State)):
            choices = ", ".join(get_args(State))
            raise ConfigError(
                "CF_INVALID_OPTION", f"Invalid state {state!r}: choose from {choices}."
            )
        from ingest_core.operations import files

        return files.states(self, state)

    def files(self, state: State | None = None) -> pa.Table:
        """The same as a table, with the columns of Databricks' `cloud_files_state`."""
        from ingest_core.operations import files

        return files.as_table(self.file_states(state), self.name)

    def explain(self, *paths: Location) -> list[FileState]:
        """Why each file is or is not in the table, in its `reason`. Any path has an answer."""
        from ingest_core.operations import files

        return files.explain(self, map(str, paths))


def crew_of(workers: int | None, executor: Cluster | None) -> AbstractContextManager[Crew]:
    require(1, workers=workers)
    from ingest_core.engine.pool import Crew

    if executor is None:
        return nullcontext(Crew(workers))
    from ingest_core.engine.cluster import crew_on

    return crew_on(executor, workers)


def require(least: int, **numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int) and number >= least):
            raise ConfigError(
                "CF_INVALID_OPTION", f"Invalid {name} {number!r}: give {least} or more."
            )
