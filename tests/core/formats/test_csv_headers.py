"""The stream's other files are evidence of what a file's header is, and of whether it is data."""

import pytest

from ingest_core import FilesSetAsideError

STAFF_CSV = "name,role\nIda,Nurse\n"
PAGE = "<!DOCTYPE html>\n<style>\n{ color: red }\n</style>\n"


def get_set_aside_names(zone):
    return sorted(state.path.rpartition("/")[2] for state in zone.stream().file_states("set_aside"))


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("content", ["Raj,Pilot\n", "Raj,Pilot\nBo,Cook\n", "7,name\n8,x\n"])
def test_first_row_unlike_the_settled_schema_never_becomes_columns(local, content, header):
    local.land("a.csv", STAFF_CSV)
    local.run(header=header)
    local.land("b.csv", content)

    with pytest.raises(FilesSetAsideError, match="header"):
        local.run(header=header)

    assert local.rows() == [{"name": "Ida", "role": "Nurse"}]


def test_headerless_parts_are_set_aside_in_the_first_run(local):
    local.land("part_0.csv", "ann,Graz\nbo,Kobe\n")
    local.land("part_1.csv", "name,age\nIda,40\n")
    local.land("part_2.csv", "Raj,31\n")
    local.land("notes.txt", "Delivered\nnightly\n")

    with pytest.raises(FilesSetAsideError):
        local.run(format="csv")

    assert local.rows() == [{"name": "Ida", "age": "40"}]
    assert get_set_aside_names(local) == ["notes.txt", "part_0.csv", "part_2.csv"]

    local.remove("in/notes.txt")
    local.run(format="csv", schema="name STRING, age STRING")
    assert sorted(local.column("name")) == ["Ida", "Raj", "ann", "bo"]


def test_two_unrelated_rows_of_text_are_both_set_aside(local):
    local.land("a.csv", "Raj,Pilot\nBo,Cook\n")
    local.land("b.csv", STAFF_CSV)

    with pytest.raises(FilesSetAsideError, match="header"):
        local.run()

    assert get_set_aside_names(local) == ["a.csv", "b.csv"]
    with pytest.raises(FilesSetAsideError, match=r"a\.csv"):
        local.run(schema_hints="name STRING")
    assert local.column("name") == ["Ida"]


def test_hint_admits_a_header_with_only_new_names(local):
    local.land("a.csv", STAFF_CSV)
    local.run()
    local.land("b.csv", "sku,qty\n1,2\n")
    local.run(schema_hints="sku STRING")

    assert local.column("qty") == [None, "2"]


def test_known_columns_decide_between_title_and_header(local):
    local.land("a.csv", "Roster\n" + STAFF_CSV + "Bo,Cook\n")
    with pytest.raises(FilesSetAsideError, match="skip_rows"):
        local.fresh().stream(source=local.source).run()
    local.land("b.csv", STAFF_CSV)
    local.run()

    assert local.column("name") == ["Ida", "Bo", "Ida"]


def test_extension_decides_between_separators(local):
    local.land("a.psv", "a|b;c\nd|e;f\n")
    local.run()

    assert local.rows() == [{"a": "d", "b;c": "e;f"}]


def test_files_with_one_header_keep_their_own_dialects(local):
    bodies = ["1,x\n", '2,"a\\"b"\n', "3,'p, q'\n", "[no],[text]\n4,y\n", "5,z\n"]
    local.land("0.csv", "id,v\n0,w\n")
    local.run()
    for index, body in enumerate(bodies, 1):
        local.land(f"{index}.csv", "id,v\n" + body)
    local.run()

    assert local.column("v") == ["w", "x", 'a"b', "p, q", "y", "z"]


def test_groups_in_another_order_are_matched_by_name(local):
    local.land("a.csv", "am,,pm,\nlo,hi,lo,hi\n1,2,3,4\n")
    local.land("b.csv", "pm,,am,\nlo,hi,lo,hi\n3,4,1,2\n")
    local.run()

    assert local.rows() == [{"am_lo": "1", "am_hi": "2", "pm_lo": "3", "pm_hi": "4"}] * 2


@pytest.mark.parametrize("infer_column_types", [False, True])
def test_header_only_file_creates_the_table_and_fixes_no_type(local, infer_column_types):
    options = {"infer_column_types": infer_column_types, "partition_by": ["day"]}
    local.land("day=1/a.csv", "id,n\n")
    local.run(**options)
    assert (list(local.types()), local.rows()) == (["id", "n", "day"], [])

    local.land("day=2/b.csv", "id,n\n1,2\n")
    local.run(**options)

    convert = int if infer_column_types else str
    assert local.rows() == [{"id": convert(1), "n": convert(2), "day": convert(2)}]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"id": "1", "day": "x"}),
        ({"schema": "id INT, day STRING"}, {"id": 1, "day": "x"}),
        ({"transform": "SELECT id FROM batch", "infer_column_types": True}, {"id": 1}),
    ],
)
def test_first_rows_replace_the_columns_of_an_incomplete_header(local, options, expected):
    local.land("a.csv", "id,da")
    local.run()
    local.land("a.csv", "id,day\n1,x\n")
    local.run(**options)

    assert local.rows() == [expected]


def test_header_only_file_is_evidence_against_a_headerless_one(local):
    local.land("a.csv", "name,role\n")
    local.run()
    local.land("b.csv", "Raj,Pilot\nBo,Cook\n")

    with pytest.raises(FilesSetAsideError, match="header"):
        local.run()


def test_readme_and_checksum_files_are_skipped(local):
    sidecars = ["MD5SUMS", "README.md", "a.csv.sha256"]
    for name in sidecars:
        local.land(name, "d41d8cd98f00b204  a.csv\n")
    local.land("a.csv", "id,n\n1,2\n")
    local.land("checksums.csv", "id,n\n3,4\n")
    local.run()

    assert local.ids() == [1, 3]
    [state] = local.stream().explain("README.md")
    assert (state.state, "README" in state.reason) == ("skipped", True)


@pytest.mark.parametrize(
    "options", [{"format": "binaryFile"}, {"format": "text", "path_glob_filter": "*.md5"}]
)
def test_checksum_file_loads_where_it_is_the_data(local, options):
    local.land("a.md5", "d41d8cd98f00b204  a.csv\n")

    assert local.run(**options).rows == 1


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_error_page_is_set_aside(local, name):
    local.land(name, PAGE)

    with pytest.raises(FilesSetAsideError, match="error page"):
        local.run()
