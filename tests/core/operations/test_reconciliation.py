import pytest
from deltalake import write_deltalake

from tests.support.zones import ids

MERGE = {"merge_keys": ["id"], "sequence_by": "_source_file"}
CODES = ("rows_missing", "rows_duplicated", "identical_files")


def get_findings(stream):
    diagnosis = stream.doctor()
    assert not diagnosis.not_checked
    return {f.name: str(f) for f in diagnosis.findings if f.name in CODES}


@pytest.mark.parametrize("options", [{}, MERGE, {"transform": "SELECT *"}])
def test_doctor_names_the_file_that_a_restore_removed(local, options):
    stream = local.stream(**options)
    local.land("a.json", ids(1))
    version = stream.run().table_version
    path = local.land("b.json", ids(1, 2))
    stream.run()
    assert not get_findings(stream)
    local.delta().restore(version)

    [(code, message)] = get_findings(stream).items()

    assert (code, "b.json" in message, "a.json" in message) == ("rows_missing", True, False)
    stream.replay(files=[path])
    assert not get_findings(stream)


@pytest.mark.parametrize("writer", ["stream", "copy"])
def test_doctor_names_a_file_with_duplicated_rows(local, writer):
    local.land("a.json", ids(1, 2))
    local.run()
    if writer == "stream":
        local.run(name="other", allow_reload=True)
    else:
        write_deltalake(local.table, local.read(), mode="append")

    assert "a.json (4 for 2)" in get_findings(local.stream())["rows_duplicated"]


def test_doctor_names_identical_content_under_two_paths(local):
    first, second = (local.land(name, ids(1)) for name in ("a.json", "copy/a.json"))
    local.land("b.json", ids(2))
    local.run()

    assert f"1 case: {first} = {second}." in get_findings(local.stream())["identical_files"]


def test_grown_appended_and_cleaned_files_are_not_reported(local):
    stream = local.stream(on_change="append")
    for content in (ids(1), ids(1, 2), ids(3)):
        local.land("a.json", content)
        stream.run()
    local.run(clean_source="DELETE", retention_duration="0")
    local.land("a.json", ids(4))
    stream.run()

    assert (local.ids(), get_findings(stream)) == ([1, 2, 3, 4], {})
