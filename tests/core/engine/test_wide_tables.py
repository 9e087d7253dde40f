"""Memory follows the values that files have, not their rows times the table's columns."""

import json
import random
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest

from ingest_core.engine.rows import RowBuilder
from ingest_core.formats import cell_budget
from ingest_core.formats.parquet import ParquetReader
from ingest_core.schema.nulls import create_nulls, take_rows
from tests.support.set_aside import run_and_get_set_aside

ROW_COUNT = 10_000
COLUMNS = ", ".join(f"c{n} BIGINT" for n in range(200))
MAX_BYTES = ROW_COUNT * 200 * 8 // 4
FILES = {
    "json": (COLUMNS, "a.json", '{"id":%d,"c1":1}\n', ""),
    "struct": (f"s STRUCT<{COLUMNS}>", "a.json", '{"id":%d,"s":{"c1":1}}\n', ""),
    "list": (f"s ARRAY<STRUCT<{COLUMNS}>>", "a.json", '{"id":%d,"s":[{"c1":1}]}\n', ""),
    "csv": (COLUMNS, "a.csv", "%d,1\n", "id,c1\n"),
    "xml": (COLUMNS, "a.xml", "<row><id>%d</id><c1>1</c1></row>", ""),
}
_POOLS = []
"""A pool must outlive every buffer that it has allocated."""


@contextmanager
def limit_arrow_allocation(max_bytes):
    default_pool = pa.default_memory_pool()
    _POOLS.append(pool := pa.proxy_memory_pool(default_pool))
    pa.set_memory_pool(pool)
    try:
        yield
    finally:
        pa.set_memory_pool(default_pool)
    assert 0 < pool.max_memory() < max_bytes


def land_sparse_file(zone, kind):
    """Return the stream's options."""
    columns, name, row, header = FILES[kind]
    zone.land(name, header + "".join(row % n for n in range(ROW_COUNT)))
    return {"schema_hints": f"id INT, {columns}"} | ({"row_tag": "row"} if kind == "xml" else {})


def read_ids(zone):
    return sorted(zone.read()["id"].to_pylist())


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("kind", FILES)
def test_absent_columns_take_no_memory(local, kind):
    options = land_sparse_file(local, kind)

    with limit_arrow_allocation(MAX_BYTES):
        local.run(**options)

    assert read_ids(local) == list(range(ROW_COUNT))


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("kind", ["list", "json"])
def test_absent_columns_take_no_memory_when_rows_are_dropped_and_partitioned(local, kind):
    options = land_sparse_file(local, kind)
    local.land("day=1/b.json", '{"id":-1}\n{"id"\n')

    with limit_arrow_allocation(MAX_BYTES):
        local.run(**options, mode="DROPMALFORMED", partition_by="day")

    assert read_ids(local) == list(range(-1, ROW_COUNT))


@pytest.mark.parametrize("format_", ["json", "xml"])
def test_block_of_sparse_nested_fields_is_halved(local, monkeypatch, format_):
    monkeypatch.setattr(cell_budget, "MAX_EMPTY_CELLS", 1_000)
    row = '{"s":{"k%d":%d}}\n' if format_ == "json" else "<row><s><k{0}>{1}</k{0}></s></row>"
    rows = (row % (n % 20, n) if format_ == "json" else row.format(n % 20, n) for n in range(200))
    local.land(f"a.{format_}", "".join(rows))
    row_counts, build = [], RowBuilder.build

    def record_build(builder, raw):
        built = build(builder, raw)
        row_counts.append(len(built.batch))
        return built

    monkeypatch.setattr(RowBuilder, "build", record_build)

    local.run(infer_column_types=True, row_tag="row" if format_ == "xml" else None)

    filled = [{k: v for k, v in s.items() if v is not None} for s in local.column("s")]
    assert filled == [{f"k{n % 20}": n} for n in range(200)]
    assert max(row_counts) == 50


def test_block_of_short_csv_rows_is_halved(local, monkeypatch):
    monkeypatch.setattr(cell_budget, "MAX_EMPTY_CELLS", 1_000)
    header = ",".join(["id", *(f"c{n}" for n in range(19))])
    local.land("a.csv", f"{header}\n" + "".join(f'{n},"a\nb"\n' for n in range(200)) + '"x"y\n')
    row_counts, build = [], RowBuilder.build
    monkeypatch.setattr(
        RowBuilder, "build", lambda *a: row_counts.append(len(a[1].blocks)) or build(*a)
    )

    local.run(header=True, sep=",")

    assert local.column("id") == [*map(str, range(200)), None]
    assert local.column("c0") == ["a\nb"] * 200 + [None]
    assert max(row_counts) <= 50


def test_single_record_of_too_many_empty_cells_is_set_aside(local, monkeypatch):
    monkeypatch.setattr(cell_budget, "MAX_RECORD_EMPTY_CELLS", 1_000)
    monkeypatch.setattr(cell_budget, "MAX_EMPTY_CELLS", 1_000)
    local.land("a.json", [{"items": [{f"k{n % 20}": n} for n in range(200)]}])
    local.land("b.json", [{"id": 1}])

    problems = run_and_get_set_aside(local.stream(infer_column_types=True))

    assert "empty cells" in problems["a.json"].reason
    assert local.rows() == [{"id": 1}]


def create_value(rng, arrow):
    if rng.random() < 0.3 or arrow == pa.decimal128(20, 2):
        return None
    if pa.types.is_struct(arrow):
        return {f.name: create_value(rng, f.type) for f in arrow}
    if pa.types.is_map(arrow):
        return [(str(n), create_value(rng, arrow.item_type)) for n in range(rng.randrange(3))]
    if pa.types.is_list(arrow):
        return [create_value(rng, arrow.value_type) for _ in range(rng.randrange(3))]
    return rng.random() < 0.5 if arrow == pa.bool_() else json.dumps(rng.random())


def test_take_rows_equals_arrows_take_on_nested_sliced_chunks():
    point = pa.struct({"a": pa.string(), "b": pa.bool_(), "empty": pa.decimal128(20, 2)})
    outer = pa.struct({"p": point, "l": pa.list_(pa.list_(point)), "m": pa.map_("str", point)})
    for rng in map(random.Random, range(50)):
        columns = {}
        for name, arrow in {"outer": outer, "list": pa.list_(outer), "text": pa.string()}.items():
            values = pa.array([create_value(rng, arrow) for _ in range(12)], arrow)
            columns[name] = pa.chunked_array([values[3:], create_nulls(2, arrow), values[:5]])
        table, indices = (
            pa.table(columns),
            np.array(rng.choices(range(16), k=rng.randrange(9)), int),
        )

        taken = take_rows(table, indices)

        taken.validate(full=True)
        assert taken.to_pylist() == table.take(indices).to_pylist()


def test_compaction_decodes_only_the_filled_columns_and_changes_no_value(local, monkeypatch):
    nested = (
        f"s STRUCT<{COLUMNS}>, l ARRAY<STRUCT<a INT, b INT>>, m MAP<STRING, STRUCT<a INT, b INT>>"
    )
    stream = local.stream(schema_hints=f"id INT, long STRING, {nested}", max_files_per_trigger=1)
    local.land("a.json", [{"id": 1, "s": {}, "l": [{}, None], "m": {"k": {}}}, {"id": 2}])
    local.land(
        "b.json", [{"id": 3, "long": "x" * 5_000, "s": {"c7": 7}, "l": [{"b": 1}]}, {"id": 4}]
    )
    stream.run()
    expected, field_counts, read_blocks = local.rows(), [], ParquetReader.blocks

    def record_blocks(reader, file):
        for block in read_blocks(reader, file):
            field_counts.append(block.content["s"].type.num_fields)
            yield block

    monkeypatch.setattr(ParquetReader, "blocks", record_blocks)

    stream.optimize()

    assert sorted(field_counts) == [1, 2]
    assert len(local.delta().file_uris()) == 1
    assert local.rows() == expected
