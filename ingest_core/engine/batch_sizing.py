"""Keep each batch within the memory that its function or its merge may use.

A file's decoded size is known only once it is read. So a batch is first cut by an estimate. If
that proves too low, its tasks drop their rows and only measure, and it is cut again.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from ingest_core.engine.work import Outcome
from ingest_core.ledger.records import Candidate
from ingest_core.options import Options
from ingest_core.storage import FileInfo, Store

SOURCE_FILE_ROW_BYTES = 64
"""What `_source_file` adds to a file's decoded size for each row, whatever the URL's length."""
_ESTIMATE_MARGIN = 1.25


class BatchSizer:
    """A file's usage is the fraction that it takes of a batch's limit on bytes or on rows."""

    def __init__(self, options: Options, source: Store) -> None:
        self._options = options
        self._source = source
        self._max_bytes = options.max_decoded_batch_bytes
        self._max_rows = options.max_batch_rows
        self.is_active = options.has_batch_function or bool(options.merge_keys)
        self._usages: dict[FileInfo, float] = {}
        self._usage_per_byte = 1 / self._max_bytes

    def record_sizes(self, files: Sequence[Candidate], outcomes: Mapping[str, Outcome]) -> None:
        total_usage, total_size = 0.0, 0
        for file in (candidate.file for candidate in files):
            outcome = outcomes[file.key]
            # Small files do not share `_source_file` buffers, and a function may copy the column.
            extra_bytes = max(len(self._source.url(file.key)) - SOURCE_FILE_ROW_BYTES, 0)
            size = outcome.decoded_size + outcome.rows * extra_bytes * self._options.lineage_columns
            usage = max(size / self._max_bytes, outcome.rows / self._max_rows)
            self._usages[file] = usage
            total_usage, total_size = total_usage + usage, total_size + file.size * bool(usage)
        if total_size:
            self._usage_per_byte = total_usage / total_size

    def forget_sizes(self, files: Iterable[Candidate]) -> None:
        for candidate in files:
            self._usages.pop(candidate.file, None)

    def is_measured(self, files: Iterable[Candidate]) -> bool:
        return all(candidate.file in self._usages for candidate in files)

    def estimate_usage(self, candidate: Candidate) -> float:
        estimate = candidate.file.size * self._usage_per_byte * _ESTIMATE_MARGIN
        return self._usages.get(candidate.file, estimate)

    def count_fitting_files(self, files: Sequence[Candidate]) -> int:
        """Return the length of the longest prefix within the limits, and at least 1."""
        totals = itertools.accumulate(map(self.estimate_usage, files))
        return max(sum(total <= 1 for total in totals), 1)

    def get_budget(self, files: Sequence[Candidate]) -> int:
        """Return the decoded bytes that a reading may hold, or 0 if it needs no such limit."""
        options = self._options
        if not options.has_batch_function or self.is_measured(files):
            return 0
        return int(self._max_bytes if len(files) > 1 else options.max_decoded_file_bytes)
