import json

import pytest

from ingest_core import FilesSetAsideError
from tests.support import runner

FILES = {
    "a.json": ('{"id":1}\n{"id":\n{"id":"x"}\n', '{"id":'),
    "a.csv": ("id,n\n1,\n2,3,4\nx,\n", "2,3,4"),
}
each_format = pytest.mark.parametrize("name", FILES)


@each_format
def test_dropped_records_are_counted_and_wrong_types_kept(local, name):
    local.land(name, FILES[name][0])

    result = local.run(mode="dropMalformed", schema_hints="id INT")

    assert (result.rows, result.dropped_rows, result.rescued_rows) == (2, 1, 1)
    assert (local.column("id"), local.rescued()) == ([1, None], [None, {"id": "x"}])


@each_format
def test_fail_fast_sets_the_file_aside(local, name):
    local.land(name, FILES[name][0])

    with pytest.raises(FilesSetAsideError, match="FAILFAST") as failure:
        local.run(mode="FAILFAST")

    assert FILES[name][1] in str(failure.value)
    assert local.run().rows == 3


def test_with_no_rescue_column_a_wrong_type_breaks_the_record(local):
    local.land("a.json", [{"id": 1, "other": 1}, {"id": "x"}])

    result = local.run(mode="DROPMALFORMED", schema="id INT", schema_evolution_mode="none")

    assert (local.column("id"), result.dropped_rows) == ([1], 1)


@each_format
def test_named_column_takes_the_text(local, name):
    local.land(name, FILES[name][0])
    local.run(column_name_of_corrupt_record="bad")

    assert list(filter(None, local.column("bad"))) == [FILES[name][1]]
    assert local.rescued() == [None] * 3


def test_corrupt_column_in_a_schema_takes_no_cell(local):
    local.land("a.csv", "1,x\n2\n")
    local.run(schema="id INT, _corrupt_record STRING, v STRING")

    assert local.column("v") == ["x", None]
    assert local.column("_corrupt_record") == [None, "2"]


def test_bad_records_path_has_each_record_once_through_a_kill(zone):
    url = zone.land("a.json", FILES["a.json"][0])
    unreadable = zone.land("b.json", "[{")
    stream = zone.stream(bad_records_path=f"{zone.source}/bad")

    assert runner.finish(runner.release(runner.start(stream, die_at=5))) is None
    assert stream.run().dropped_rows == 1
    assert stream.run().files == 0

    notes = {key.split("/")[-2]: json.loads(zone.content(key)) for key in zone.keys("in/bad")}
    assert len(zone.keys("in/bad")) == 2
    assert (notes["bad_records"]["path"], notes["bad_records"]["record"]) == (url, '{"id":')
    assert notes["bad_files"]["path"] == unreadable
    assert zone.column("id") == ["1", "x"]


@pytest.mark.parametrize(
    "content",
    ["{'id': 1, 'v': 'it\\'s \"x\"'}", '// by a tool\n[\n {"id": 1,\n  "v": "it\'s \\"x\\""}\n]'],
)
def test_single_quotes_and_a_comment_at_the_top_are_not_broken(local, content):
    local.land("a.json", content)
    local.run()

    assert (local.rows(), local.rescued()) == ([{"id": "1", "v": 'it\'s "x"'}], [None])
