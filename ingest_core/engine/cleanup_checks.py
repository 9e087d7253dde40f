"""Check against the table, not the ledger, that a file's rows are there before it is cleaned."""

from collections.abc import Sequence
from contextlib import closing

from ingest_core.engine.holdings import are_rows_countable
from ingest_core.engine.log_audit import audit_logs, read_audit_state, write_audit_state
from ingest_core.engine.missing_rows import describe_missing_rows, set_aside_files
from ingest_core.engine.row_counts import RowCounts
from ingest_core.engine.session import Session
from ingest_core.engine.tally import Tally
from ingest_core.errors import ROWS_MISSING
from ingest_core.ledger.records import UNTRACEABLE, FileRecord

_UNVERIFIED = (
    "The table and its history do not show that its rows are still there, so clean_source does "
    "not delete it"
)


class RowVerifier:
    """Where evidence is lacking, a file may still be moved, since that destroys nothing."""

    def __init__(self, session: Session, tally: Tally) -> None:
        self._session = session
        self._tally = tally
        self._unverified_batch = -1

    def audit(self) -> None:
        """Set aside the files that lost rows since the last audit, while the log still shows it."""
        session = self._session
        if are_rows_countable(session):
            return
        previous_state = read_audit_state(session)
        losses, state = audit_logs(session, previous_state)
        keys = losses.list_keys(session)
        set_aside_files(session, self._tally, keys, lambda r: losses.find_cause(session, r))
        if state != previous_state:
            write_audit_state(session, state)
        self._unverified_batch = state.unverified_batch

    def find_causes(self, records: Sequence[FileRecord]) -> dict[str, str]:
        """Return, by key, why each of `records` must not be cleaned. The others may be."""
        causes = self._find_own_causes(records)
        links = [(record.file.key, link) for record in records for link in record.earlier_links]
        linked = list(filter(None, self._session.ledger.get(sorted({link for _, link in links}))))
        link_causes = {r.file.key: _UNVERIFIED for r in linked if r.code == ROWS_MISSING}
        link_causes |= self._find_own_causes(linked)
        return {key: link_causes[link] for key, link in links if link in link_causes} | causes

    def _find_own_causes(self, records: Sequence[FileRecord]) -> dict[str, str]:
        session = self._session
        is_deleting = session.options.clean_source == "DELETE"
        if not (records := [record for record in records if record.rows]):
            return {}
        if not are_rows_countable(session):
            return {
                record.file.key: _UNVERIFIED
                for record in records
                if is_deleting and self._unverified_batch >= (record.batch or 0)
            }
        causes = {}
        with closing(RowCounts(session, records)) as counts:
            for record in records:
                if (row_count := counts.count_own_rows(record)) >= record.rows:
                    continue
                if record.stamp != UNTRACEABLE:
                    causes[record.file.key] = describe_missing_rows(record.rows, row_count)
                elif is_deleting:
                    causes[record.file.key] = _UNVERIFIED
        return causes
