"""The oracle: which changes to the table and the source are legal, given the files written."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from tests.faults.functions import transform_row
from tests.faults.source_files import CORRUPT_RECORD


class Row(NamedTuple):
    file_name: str
    values: dict
    ingested_at: object = None


def index_rows(records, source):
    """Return the table's `records` as a `Row` for each row id. Fails if an id occurs twice."""
    rows = {}
    for record in records:
        values = record | json.loads(record["_rescued_data"] or "{}")
        for name in ("_source_file", "_ingested_at", "_rescued_data", "_file_path"):
            values.pop(name, None)
        row_id = values["id"] or int(re.search(r"\d+", values[CORRUPT_RECORD])[0])
        file_name = record["_source_file"].removeprefix(f"{source}/")
        row = Row(file_name, _normalize_values(values), record["_ingested_at"])
        assert row_id not in rows, f"row {row_id} is duplicated: {rows[row_id]} and {row}"
        rows[row_id] = row
    return rows


def _normalize_values(values):
    """A number equals its text, since a value may be typed, a string or rescued."""

    def normalize_value(value):
        with suppress(ValueError):
            return float(value)
        return value

    return {name: normalize_value(value) for name, value in values.items() if value is not None}


class Model:
    """Each observed table must follow from the previous one by loading whole parts of files."""

    def __init__(self, options):
        self.rows = {}
        """The table when it was last observed."""
        self.files = {}
        self.unreadable_names = set()
        self.loaded_parts = set()
        """Those that have been in the table, even if another writer has deleted their rows."""
        self.cleaned_contents = defaultdict(list)
        """By file name, the content of each version that `clean_source` has removed."""
        self.edited_names = set()
        """The files of which another writer has ever changed a row."""
        self._is_merge = "merge_keys" in options
        self._has_transform = "transform" in options
        self._is_cleaning = "clean_source" in options
        self._on_change = options.get("on_change")
        self._parts_by_row_id = {}
        self._cleaned_versions = set()
        self._deleted_ids = set()

    def add_part(self, part):
        self.files[part.file.name] = part.file
        self._parts_by_row_id |= dict.fromkeys(part.rows, part)

    def is_cleaned(self, file, version=None):
        return (file, version or file.version) in self._cleaned_versions

    def get_loaded_version(self, file):
        return max((part.version for part in file.parts if part in self.loaded_parts), default=0)

    def is_loaded(self, file):
        return self.loaded_parts.issuperset(file.get_parts())

    def is_in_table(self, file):
        """Whether every row of the current content is in the table, superseded or filtered out."""
        row_ids = (row_id for part in file.get_parts() for row_id in part.rows)
        return self.is_loaded(file) and self._deleted_ids.isdisjoint(row_ids)

    def accept_external_change(self, rows):
        """Adopt the table that another writer has left."""
        for row_id in self.rows.keys() | rows.keys():
            if self.rows.get(row_id) != rows.get(row_id):
                self.edited_names.add(self._parts_by_row_id[row_id].file.name)
        self._deleted_ids = (self._deleted_ids | self.rows.keys()) - rows.keys()
        self.rows = rows

    def check_table(self, rows, replayed_names=()):
        """Check `rows` after some runs. Only `replayed_names` may undo another writer's changes."""
        expected = dict(self.rows)
        for file in self.files.values():
            for version in range(1, file.version + 1):
                if parts := [p for p in file.get_parts(version) if self._is_newly_written(p, rows)]:
                    self._apply_load(parts, expected, rows, file.name in replayed_names)
        if self._is_merge:
            self._drop_superseded_rows(expected, rows)
        lost = {row_id: expected[row_id] for row_id in expected.keys() - rows.keys()}
        assert not lost, f"rows are missing: {lost}"
        unexpected = {row_id: rows[row_id] for row_id in rows.keys() - expected.keys()}
        assert not unexpected, f"rows should not be in the table: {unexpected}"
        for row_id, row in rows.items():
            assert row == expected[row_id], f"expected {expected[row_id]}, found {row}"
        self.rows = rows

    def check_source(self, present_names, verified_names=()):
        """Check the files that have left the source since the last call.

        `verified_names` were in the table when a paused run had already begun to clean them.
        """
        assert self.unreadable_names <= present_names, "an unreadable file was cleaned"
        for name, file in self.files.items():
            if name not in present_names and not self.is_cleaned(file):
                assert self._is_cleaning, f"{name} was removed without clean_source"
                assert self.is_in_table(file) or (
                    name in verified_names and self.is_loaded(file)
                ), f"{name} was cleaned, but its content is not in the table"
                self._cleaned_versions.add((file, file.version))
                self.cleaned_contents[name].append(file.content)

    def _is_newly_written(self, part, rows):
        old, new = self.rows.get(part.marker_id), rows.get(part.marker_id)
        return new is not None and (old is None or old.ingested_at != new.ingested_at)

    def _get_expected_rows(self, part, ingested_at=None):
        transform = transform_row if self._has_transform else dict
        return {
            row_id: Row(part.file.name, _normalize_values(values), ingested_at)
            for row_id, row in part.rows.items()
            if (values := transform(row)) is not None
        }

    def _is_unmodified(self, parts):
        return all(
            row_id in self.rows and self.rows[row_id].values == row.values
            for part in self.loaded_parts.intersection(parts)
            for row_id, row in self._get_expected_rows(part).items()
        )

    def _apply_load(self, parts, expected, rows, is_replayed):
        """Check that `parts`, which share a file and a version, may load. Update `expected`."""
        file, version = parts[0].file, parts[0].version
        siblings, old_version = file.get_parts(version), self.get_loaded_version(file)
        assert version >= old_version, f"{file.name} reverted to version {version}"
        if self.loaded_parts.intersection(parts) and not is_replayed:
            assert self._is_unmodified(siblings), f"{file.name} was loaded again without a replay"
        if 0 < old_version < version and not self.is_cleaned(file, old_version):
            self._apply_rewrite(file.get_parts(old_version), expected, rows, is_replayed)
        self.loaded_parts.update(parts)
        assert self.loaded_parts.issuperset(siblings[: siblings.index(parts[-1])]), (
            f"{file.name} was loaded without its first records"
        )
        for part in parts:
            expected |= self._get_expected_rows(part, rows[part.marker_id].ingested_at)
            self._deleted_ids -= part.rows.keys()

    def _apply_rewrite(self, old_parts, expected, rows, is_replayed):
        name, old_ids = old_parts[0].file.name, {i for part in old_parts for i in part.rows}
        # After an interrupted cleaning, other content under the same name counts as a new file.
        may_append = self._on_change == "append" or self._is_cleaning
        if may_append and not (is_replayed and old_ids.isdisjoint(rows)):
            return
        if not is_replayed:
            assert self._on_change == "replace", f"{name} was rewritten, and loaded without a rule"
            assert self._is_unmodified(old_parts), f"{name} replaced another writer's changes"
        for row_id in old_ids:
            expected.pop(row_id, None)

    def _drop_superseded_rows(self, expected, rows):
        ids_by_key = defaultdict(list)
        for row_id, row in expected.items():
            if "key" in row.values:
                ids_by_key[row.values["key"]].append(row_id)
        for row_ids in ids_by_key.values():
            winners = [i for i in row_ids if not any(self._supersedes(j, i) for j in row_ids)]
            winner = next((row_id for row_id in winners if row_id in rows), winners[0])
            for row_id in set(row_ids) - {winner}:
                del expected[row_id]

    def _supersedes(self, row_id, other_id):
        """False both ways for equal modification times, or if one file grew after the other."""
        part, other = self._parts_by_row_id[row_id], self._parts_by_row_id[other_id]
        if difference := part.rows[row_id]["sequence"] - other.rows[other_id]["sequence"]:
            return difference > 0
        if part.file is other.file:
            return row_id > other_id
        return part.modified_ns > other.file.parts[-1].modified_ns
