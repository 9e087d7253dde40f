"""Random source files in JSON, CSV and Parquet, with the rows that each one holds."""

import gzip
import itertools
import json
from dataclasses import dataclass, field

import pyarrow as pa

from tests.support.zones import encode

CORRUPT_RECORD = "_corrupt_record"
KEY_COUNT = 8


@dataclass(eq=False)
class Part:
    """The rows of one write. A file that grows gains a part."""

    file: SourceFile = field(repr=False)
    version: int
    rows: dict[int, dict]
    """By row id."""
    modified_ns: int = 0

    @property
    def marker_id(self):
        """The id of a row that no merge supersedes and no transform filters out."""
        return next(iter(self.rows))


@dataclass(eq=False)
class SourceFile:
    name: str
    version: int = 0
    """Increases when the file is rewritten, and not when it grows."""
    content: bytes = field(default=b"", repr=False)
    columns: list[str] = field(default_factory=list, repr=False)
    parts: list[Part] = field(default_factory=list, repr=False)

    def get_parts(self, version=None):
        return [part for part in self.parts if part.version == (version or self.version)]


class FileGenerator:
    """Its schema drifts. Some values have the wrong type, and some text records are malformed."""

    def __init__(self, format):
        self.format = format
        self._row_ids = itertools.count(1)
        self._optional_column_count = 1

    def write_part(self, file, rng, is_append):
        """Append to the content of `file`, or replace it."""
        self._optional_column_count += rng.random() < 0.2
        if not is_append:
            file.version += 1
            optional = [f"c{n + 1}" for n in range(self._optional_column_count)]
            file.columns = ["id", "key", "sequence", "day", "amount", "weight", *optional]
            file.content = f"{','.join(file.columns)}\n".encode() * (self.format == "csv")
        rows = [self._generate_row(file, rng) for _ in range(rng.randint(1, 4))]
        rows[0]["key"] = -rows[0]["id"]
        malformed_index = None
        if self.format != "parquet" and rng.random() < 0.15:
            malformed_index = len(rows)
            rows += [self._generate_row(file, rng) for _ in range(2)]
        part = Part(file, file.version, {row["id"]: row for row in rows})
        if self.format == "parquet":
            file.content = _encode_parquet(rows, file.columns)
        else:
            for index, row in enumerate(rows):
                line = self._encode_line(row, file.columns, index == malformed_index)
                if index == malformed_index:  # a CSV row fills the cells that it can
                    cells = row if self.format == "csv" else {}
                    part.rows[row["id"]] = cells | {CORRUPT_RECORD: line}
                file.content += f"{line}\n".encode()
        file.parts.append(part)
        return part

    def generate_unreadable_file(self):
        """Return the extension and the content of a truncated file."""
        if self.format == "parquet":
            return "parquet", encode(pa.table({"id": [0]}))[:-9]
        return f"{self.format}.gz", gzip.compress(b'{"id": 0}\n' * 50, mtime=0)[:-9]

    def _generate_row(self, file, rng):
        row_id = next(self._row_ids)
        column_count = self._optional_column_count
        if self.format == "csv":  # an appended row must fit the header
            column_count = int(file.columns[-1].removeprefix("c"))
        return {
            "id": row_id,
            "key": rng.randrange(KEY_COUNT),
            "sequence": row_id // 25 + rng.randrange(2),  # so that ties are common
            "day": rng.choice(["mon", "tue"]),
            "amount": "plenty" if rng.random() < 0.1 else row_id,
            "weight": row_id + (0.5 if self._optional_column_count > 3 else 0),
            f"c{rng.randint(1, column_count)}": f"v{row_id}",
        }

    def _encode_line(self, row, columns, is_malformed):
        if self.format == "json":
            return f'{{"id": {row["id"]}, oops}}' if is_malformed else json.dumps(row)
        return ",".join(str(row.get(name, "")) for name in columns) + ",oops" * is_malformed


def _encode_parquet(rows, names):
    columns = {name: [row.get(name) for row in rows] for name in names}
    if "plenty" in columns["amount"]:
        columns["amount"] = list(map(str, columns["amount"]))
    return encode(pa.table(columns))
