"""Within one task, widen the schema to hold what is read, and find the file that made it so."""

import bisect
from collections.abc import Sequence

from ingest_core.engine.parsing import Parser, Pending
from ingest_core.engine.work import Job, Report, holder_of_most, refuse_too_wide
from ingest_core.errors import TooManyColumns
from ingest_core.formats.base import RawRows
from ingest_core.schema.infer import Inference
from ingest_core.schema.merge import lowered
from ingest_core.schema.types import MAX_COLUMNS, Struct, width


class Growth:
    def __init__(self, job: Job, report: Report, parser: Parser, urls: Sequence[str]) -> None:
        options = job.options
        self._job = job
        self._report = report
        self._parser = parser
        self._urls = urls
        self._inference = Inference(
            options.infer_column_types,
            job.merge,
            {name.lower() for name in options.own_names},
            [lowered(path) for path, _ in options.hints] if options.widens_types else [()],
            report.kept_as_text,
            [(name.lower(),) for name in options.sequence_columns],
        )

    def take(self, parsed: Sequence[RawRows], pending: Pending) -> bool:
        """Whether these rows have widened the report's schema. Raises `BadFile`."""
        report = self._report
        schema = self._widened(parsed, report.schema)
        if schema == report.schema:
            return False
        if width(schema) > MAX_COLUMNS:
            # Halving the blocks shows whether one file is at fault, or all of them a little.
            alone = len(pending) == 1 and self._widened(parsed, Struct())
            if not alone or 2 * width(alone) > MAX_COLUMNS:
                raise TooManyColumns.of(MAX_COLUMNS, holder_of_most(schema))
            refuse_too_wide(schema, self._urls[pending[0][0]])
        if not report.widened_by:
            first = self._first_to_widen(pending) if self._job.schema.fields else 0
            report.widened_by = self._urls[pending[first][0]]
        report.schema = schema
        return True

    def _first_to_widen(self, pending: Pending) -> int:
        def widens(last: int) -> bool:
            schema = self._report.schema
            return self._widened(self._parser.parse(pending[: last + 1]), schema) != schema

        return bisect.bisect_left(range(len(pending) - 1), True, key=widens)

    def _widened(self, parsed: Sequence[RawRows], schema: Struct) -> Struct:
        for raw in parsed:
            in_file = {name.lower() for name, column in raw.members if not column.is_from_path}
            members = [
                (name, column)
                for name, column in raw.members
                if not (column.is_from_path and name.lower() in in_file)
            ]
            schema = self._inference.widen(schema, members)
        return schema
