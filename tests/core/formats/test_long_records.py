"""Time is linear in a record's length, and a record past a limit sets its file aside."""

import json
import random

import pytest

from ingest_core.formats import cell_budget, json_boundaries, record_buffer, text, xml
from ingest_core.formats import json as json_format
from ingest_core.formats.csv_syntax import Syntax
from ingest_core.formats.record_buffer import RecordBuffer
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids

CHUNK_BYTES = 4_096
LAYOUTS = {
    "lines.json": '{"value":"a"}\n{"value":"%s"}\n{"value":"b"}\n',
    "array.json": '[{"value":"a"},{"value":"%s"},{"value":"b"}]',
    "indented.json": '{\n "value":"a"\n}\n{\n "value":"%s"\n}\n{\n "value":"b"\n}\n',
    "quoted.csv": 'id,value\n1,a\n2,"%s"\n3,b\n',
    "elements.xml": "<r><row value='a'/><row value='%s'/><row value='b'/></r>",
    "lines.log": "a\n%s\nb\n",
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(json_boundaries, "BLOCK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(record_buffer, "MAX_RECORD_BYTES", 500_000)


@pytest.fixture
def cut_sizes(monkeypatch):
    """The length of each text that a reader scans for records."""
    sizes, take_text = [], RecordBuffer._take_text

    def record_text(buffer):
        sizes.append(len(content := take_text(buffer)))
        return content

    monkeypatch.setattr(RecordBuffer, "_take_text", record_text)
    return sizes


def get_options(name):
    return {"row_tag": "row", "attribute_prefix": ""} if name.endswith("xml") else {}


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("name", LAYOUTS)
def test_long_record_loads_and_is_scanned_a_bounded_number_of_times(local, cut_sizes, name):
    value = "x" * 490_000
    local.land(name, LAYOUTS[name] % value)

    local.run(**get_options(name))

    assert local.column("value") == ["a", value, "b"]
    assert sum(cut_sizes) < 25 * len(value)


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("name", LAYOUTS)
def test_record_past_the_limit_is_set_aside_without_reading_all_of_it(local, cut_sizes, name):
    local.land(name, LAYOUTS[name] % ("x" * 3_000_000))

    problems = run_and_get_set_aside(local.stream(**get_options(name)))

    assert "A record is longer than" in problems[name].reason
    assert max(cut_sizes) < 600_000


def test_long_line_shares_its_block_with_at_most_one_chunk(local, cut_sizes):
    local.land("a.log", "x" * 270_000 + "\n" * 300_000)

    assert local.run().rows == 300_000
    assert max(cut_sizes) < 270_000 + 2 * CHUNK_BYTES


def test_grown_file_resumes_after_a_long_record_in_linear_time(local, cut_sizes):
    first = encode([{"id": 1, "value": "x" * 490_000}])
    local.land("a.json", first)
    local.run()
    local.land("a.json", first + encode(ids(2)))
    cut_sizes.clear()

    local.run()

    assert local.ids() == [1, 2]
    assert len(first) < sum(cut_sizes) < 10 * len(first)


def test_objects_without_line_breaks_are_not_one_record(local, monkeypatch):
    monkeypatch.setattr(json_format, "_MIN_CONCATENATION_BYTES", 4 * CHUNK_BYTES)
    rng = random.Random(0)
    records = [{"id": str(n), "text": rng.choice(["}{", '}{"', "x" * 200])} for n in range(10_000)]
    local.land("a.json", "".join(map(json.dumps, records)))

    local.run()

    assert local.rows() == records


def test_array_is_split_alike_wherever_its_windows_end(monkeypatch):
    rng = random.Random(0)
    values = ['"]}', "\\", '\\"', [[1, {"a": ","}], []], {}]
    records = [json.dumps({"v": rng.choice(values)}).encode() for _ in range(40)]
    for window_bytes in (1, 2, 3, 7, 64):
        monkeypatch.setattr(json_boundaries, "BLOCK_BYTES", window_bytes)

        found = json_boundaries.split_by_depth(b"[" + b",".join([*records, b'{"v":["']))

        assert found == (records, b'[{"v":["')


def test_list_of_too_many_values_is_set_aside_and_loads_as_a_string(local, monkeypatch):
    monkeypatch.setattr(cell_budget, "MAX_LIST_VALUES", 1_000)
    local.land("large.json", [{"values": [1] * 2_000}])
    local.land("small.json", [{"values": [1] * 600}] * 3)

    problems = run_and_get_set_aside(local.stream(infer_column_types=True))
    other = local.fresh()
    other.run(source=local.source, infer_column_types=True, schema_hints="values STRING")

    assert "Hint that column as STRING" in problems["large.json"].reason
    assert local.column("values") == [[1] * 600] * 3
    assert [len(json.loads(text)) for text in other.column("values")] == [2_000, 600, 600, 600]


def test_csv_line_of_very_many_cells_is_one_broken_row(local):
    line = "2," + "x," * 150_000 + "y"
    local.land("a.csv", f"id,value\n1,a\n{line}\n3,b\n")

    local.run()

    assert sorted(map(tuple, map(dict.values, local.rows()))) == [
        ("1", "a"),
        ("2", "x"),
        ("3", "b"),
    ]
    assert list(filter(None, local.rescued())) == [{"_corrupt_record": line}]
    assert len(Syntax(b",").parse_cells(line.encode())) == 100_001


def test_xml_row_of_too_many_elements_is_set_aside(local, monkeypatch):
    monkeypatch.setattr(xml, "MAX_ROW_NODES", 1_000)
    local.land("a.xml", "<row>" + "<id>1</id>" * 20_000 + "</row>")

    problems = run_and_get_set_aside(local.stream(row_tag="row"))

    assert "Set row_tag to an element inside it" in problems["a.xml"].reason
