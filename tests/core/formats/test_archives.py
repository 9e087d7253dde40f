import gzip
import io
import lzma
import zipfile

import fastavro
import pyarrow as pa
import pyarrow.orc
import pytest
import xlsxwriter

from ingest_core.engine import rows, work
from ingest_core.schema.types import Struct
from tests.support.containers import create_tar, create_zip
from tests.support.set_aside import run_and_get_set_aside
from tests.support.zones import encode, ids

ARCHIVERS = {
    "a.csv.zip": create_zip,
    "zip64": lambda members: create_zip(members, zipfile.ZIP_LZMA, force_zip64=True),
    "a.zip.gz": lambda members: gzip.compress(create_zip(members)),
    "a.tar": create_tar,
    "a.tgz": lambda members: gzip.compress(create_tar(members)),
    "a.csv.tar.xz": lambda members: lzma.compress(create_tar(members)),
}
VALID = {"a.json": ids(1), "b.json": ids(2)}


def get_member_names(zone):
    return [metadata["archive_member"] for metadata in zone.column("_metadata")]


def replace_zip_field(content, offset, value):
    """Overwrite a byte of the first entry in the central directory."""
    index = content.index(b"PK\x01\x02") + offset
    return content[:index] + bytes([value]) + content[index + 1 :]


@pytest.mark.parametrize("name", ARCHIVERS)
@pytest.mark.sampled(every=4)
def test_each_member_is_read_as_a_file_of_its_own(local, name):
    members = {
        "export/": b"",
        "export/a.csv": "id,name\n1,Zoë",
        "export/b.csv.gz": gzip.compress("name;id\r\nJosé;2\r\n".encode("cp1252")),
        "export/empty.csv": b"",
        "export/inner.zip": create_zip({"c.csv": "id\tname\n3\tŁódź\n".encode("utf-16")}),
        "export/README.txt": "Three customers",
        "export/._a.csv": b"\0\5\26\7",
        "__MACOSX/export/a.csv": b"\0\5\26\7",
    }
    local.land(name, ARCHIVERS[name](members))

    result = local.run(format="csv", metadata_column=True)

    assert (result.files, local.ids()) == (1, [1, 2, 3])
    assert local.column("name") == ["Zoë", "José", "Łódź"]
    assert get_member_names(local) == ["export/a.csv", "export/b.csv.gz", "export/inner.zip/c.csv"]
    [state] = local.stream().file_states()
    assert state.skipped_lines == tuple(f"Member {name}" for name in list(members)[-3:])


def test_invalid_archive_is_set_aside_whole_with_the_cause(local):
    zip_file, tar_file = create_zip(VALID, zipfile.ZIP_STORED), create_tar(VALID)
    nested = encode(ids(1))
    for _ in range(4):
        nested = create_zip({"inner": nested})
    files = {
        "password": (replace_zip_field(zip_file, 8, 1), "'a.json': It has a password"),
        "deflate64": (replace_zip_field(zip_file, 10, 9), "Deflate64"),
        "bad-crc": (zip_file.replace(b'"id": 2', b'"id": 3'), "'b.json': It is not a whole zip"),
        "cut-zip": (zip_file[:-30], "not a whole zip"),
        "two-zips": (zip_file + zip_file, "not a whole zip"),
        "other-format": (create_zip(VALID | {"c.csv": "id\n3"}), "'c.csv': It is csv"),
        "binary": (create_tar(VALID | {"c.pdf": "%PDF-1.4"}), "'c.pdf': It is not text"),
        "broken": (create_tar(VALID | {"c.json": "{}\n{x\n"}), "'c.json': Under mode FAILFAST"),
        "cut-between-members": (tar_file[:1024], "not a whole tar"),
        "cut-in-header": (tar_file[:1100], "not a whole tar"),
        "cut-in-member": (tar_file[:1540], "'b.json': It is not a whole tar"),
        "damaged-header": (tar_file.replace(b"b.json", b"c.json"), "not a whole tar"),
        "cut-gzip": (gzip.compress(tar_file)[:-4], "not a whole gzip"),
        "nested": (nested, "nested more than 3"),
    }
    for name, (content, _) in files.items():
        local.land(name, content)
    local.land("valid", create_tar({"a.json": ids(7)}) + create_tar({"b.json": ids(8)}))

    problems = run_and_get_set_aside(local.stream(format="json", mode="FAILFAST"))

    assert [name for name, (_, cause) in files.items() if cause not in problems[name].reason] == []
    assert local.ids() == [7, 8]


def create_typed_file(format_name):
    output, table = io.BytesIO(), pa.table({"id": [1]})
    if format_name == "parquet":
        return encode(table)
    if format_name == "orc":
        pyarrow.orc.write_table(table, output)
    elif format_name == "avro":
        schema = {"type": "record", "name": "row", "fields": [{"name": "id", "type": "long"}]}
        fastavro.writer(output, schema, ids(1))
    else:
        with xlsxwriter.Workbook(output) as workbook:
            workbook.add_worksheet().write_column(0, 0, ["id", 1])
    return output.getvalue()


@pytest.mark.parametrize("format_name", ["parquet", "avro", "orc", "excel"])
@pytest.mark.sampled(every=3)
def test_binary_formats_are_read_from_archives_and_compressed_files(local, format_name):
    content = create_typed_file(format_name)
    local.land("a.gz", content)
    local.land("b", lzma.compress(content))
    local.land("c.zip", create_zip({"first": content, "second": gzip.compress(content)}))
    local.land("d.tar", create_tar({"ORC": content}))
    local.run(format=format_name, metadata_column=True)

    assert local.ids() == [1] * 5
    assert get_member_names(local) == [None, None, "first", "second", "ORC"]


def test_binary_file_format_keeps_the_archive_as_it_is(local):
    local.land("a.zip", content := create_zip(VALID))
    local.run(format="binaryFile")

    assert local.column("content") == [content]


def test_query_can_select_the_member_name(local):
    local.land("a.json.zip", create_zip(VALID))
    local.run(transform="SELECT id, _metadata.archive_member AS member")

    assert local.column("member") == list(VALID)


@pytest.mark.parametrize("options", [{}, {"transform": "SELECT *, _metadata"}])
def test_table_whose_metadata_lacks_the_member_field_goes_on_loading(local, monkeypatch, options):
    options = {"format": "json", "metadata_column": True, **options}
    old_type = Struct(work.FILE_METADATA.fields[:-1])
    local.land("a.json", ids(0))
    with monkeypatch.context() as patch:
        patch.setattr(work, "FILE_METADATA", old_type)
        patch.setattr(rows.RowBuilder, "_build_metadata", build_old_metadata)
        local.stream(**options).run(workers=1)
    assert "archive_member" not in local.column("_metadata")[0]
    local.land("b.zip", create_zip(VALID))
    local.run(**options)

    assert get_member_names(local) == [None, *VALID]
    assert not any(local.rescued())


def build_old_metadata(builder, raw):
    return builder._metadata.take(raw.blocks)


def test_archive_that_has_grown_replaces_its_rows(local):
    local.land("a.json.tar", first := create_tar({"a.json": ids(1)}))
    local.run()
    local.land("a.json.tar", first + create_tar({"b.json": ids(2)}))

    result = local.run()

    assert (local.ids(), result.rows_removed) == ([1, 2], 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.csv.zip", "a.tar", "a.tgz"])
def test_large_member_is_read_whole(local, name):
    lines = "".join(f"{number},{'x' * 1_000}\n" for number in range(26_000))
    content = f"id,note\n{lines}26000,café\n".encode("cp1252")
    local.land("archive", ARCHIVERS[name]({"a.csv": content}))
    local.stream(format="csv").run(workers=2)

    assert local.ids() == list(range(26_001))
    assert "café" in local.column("note")


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("schema", ["id INT, day DATE, price DOUBLE", None])
def test_members_are_decided_as_separate_files_would_be(local, schema):
    members = {
        "a.csv": "id;day;price\n1;03/04/2026;1,500\n",
        "b.csv": "id;day;price\n2;03/04/2026;1,500\n3;14/04/2026;2,25\n",
        "c.csv": "id,day,price\n4,03/04/2026,1.500\n5,04/14/2026,2.25\n6,04/15/2026,2.75\n",
    }
    separate = local.fresh()
    for name, content in members.items():
        separate.land(name, content)
    local.land("a.csv.zip", create_zip(members))
    for zone in (local, separate):
        zone.run(schema=schema, rescued_data_column="_rescued_data", infer_column_types=True)

    assert (local.rows(), local.rescued()) == (separate.rows(), separate.rescued())
    assert local.column("price")[:3] != [1.5, 1.5, 2.25]


def test_member_without_the_header_is_named_in_the_reason(local):
    local.land("a.csv", "id,city\n1,Oslo\n")
    local.run()
    local.land("b.csv.zip", create_zip({"0.csv": "id,city\n2,Rome\n", "1.csv": "x,Lima\n4,Bern\n"}))

    assert "'1.csv'" in run_and_get_set_aside(local.stream())["b.csv.zip"].reason
    assert local.ids() == [1]
