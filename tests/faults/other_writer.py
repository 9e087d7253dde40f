"""Another writer of the table, which uses deltalake directly."""

from deltalake.exceptions import TableNotFoundError

from tests.faults.model import index_rows

OPERATIONS = ["DELETE", "RESTORE", "UPDATE", "OPTIMIZE", "VACUUM"]


def read_rows(zone):
    try:
        return index_rows(zone.read().to_pylist(), zone.source)
    except TableNotFoundError:
        return {}


class OtherWriter:
    def __init__(self, zone, model, counts, log):
        self.operations = set()
        """Those that it has performed."""
        self._zone, self._model, self._counts, self._log = zone, model, counts, log
        self._oldest_restorable_version = 1

    def perform_operation(self, operation, rng, may_delete_uncommitted_files=True):
        model = self._model
        if not model.rows:
            return
        table = self._zone.delta()
        match operation:
            case "DELETE":
                table.delete(detail := self._choose_predicate(rng))
            case "UPDATE":
                table.update({"amount": "-1"}, predicate=(detail := self._choose_predicate(rng)))
            case "RESTORE":
                versions = range(self._oldest_restorable_version, table.version())
                if not versions:
                    return
                table.restore(detail := rng.choice(versions[-5:]))
            case "OPTIMIZE":
                detail = table.optimize.compact()["numFilesRemoved"]
            case "VACUUM":
                detail = table.vacuum(
                    retention_hours=0,
                    dry_run=False,
                    enforce_retention_duration=False,
                    full=may_delete_uncommitted_files,
                )
                self._oldest_restorable_version = table.version()
        self._log.append(f"  another writer: {operation} {detail}")
        self._counts[operation] += 1
        self.operations.add(operation)
        rows = read_rows(self._zone)
        if operation in ("OPTIMIZE", "VACUUM"):
            assert rows == model.rows, f"{operation} changed the table's rows"
        model.accept_external_change(rows)

    def _choose_predicate(self, rng):
        """Select a recent row, or every row of its file, since those are yet to be cleaned."""
        row_id = rng.choice(sorted(self._model.rows)[-15:])
        row = self._model.rows[row_id]
        if "id" in row.values and rng.random() < 0.6:
            return f"id = {row_id}"
        return f"_source_file = '{self._zone.source}/{row.file_name}'"
