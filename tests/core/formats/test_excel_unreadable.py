"""Workbooks that are set aside with their cause: encrypted, text, damaged, or past a limit."""

import random
import struct
import sys

import pytest

from tests.support.set_aside import run_and_get_set_aside
from tests.support.workbooks import (
    build_ods,
    build_ods_text,
    build_raw_xlsx,
    build_xls,
    build_xlsb,
    build_xlsx,
    build_zip,
    read_parts,
)

TABLE = [["id", "value"], [1, "a"]]
LONG_TEXT = "lorem " * 5_000
LONG_TEXT_CELL = '<c t="s"><v>2</v></c>'

requires_memory_limit = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")


def build_encrypted_xlsx():
    """An OLE container with the stream that holds an encrypted package."""
    content = bytearray(build_xls(TABLE))
    entry = content.index("Workbook".encode("utf-16-le"))
    name = "EncryptedPackage\0".encode("utf-16-le")
    struct.pack_into("<64sH", content, entry, name, len(name))
    return bytes(content)


def build_encrypted_xls():
    """A FilePass record replaces the two records of equal size that follow BOF."""
    records = bytes.fromhex("e100 0200 b004 c100 0200 0000")
    return build_xls(TABLE).replace(records, bytes.fromhex("2f00 0800 0100 0100 0100 0000"))


def build_encrypted_ods():
    manifest = "<manifest:file-entry><manifest:encryption-data/></manifest:file-entry>"
    encrypted = {"META-INF/manifest.xml": manifest, "content.xml": random.Random(0).randbytes(99)}
    return build_zip(read_parts(build_ods([])) | encrypted)


def build_stray_xlsx(reference):
    return build_raw_xlsx(["<c><v>5</v></c>", f'<c r="{reference}"><v>1</v></c>'])


def build_stray_ods(column_count):
    gap = '<table:table-row table:number-rows-repeated="1048000"/>'
    padding = f'<table:table-cell table:number-columns-repeated="{column_count}"/>'
    return build_ods([], f"{gap}<table:table-row>{padding}{build_ods_text('x')}</table:table-row>")


def test_reason_names_the_cause(local):
    tsv = "id\tvalue\n1\ta\n"
    files = {
        "encrypted.xlsx": (build_encrypted_xlsx(), "password"),
        "encrypted.xls": (build_encrypted_xls(), "password"),
        "encrypted.ods": (build_encrypted_ods(), "password"),
        "tsv.xls": (tsv, "format=csv"),
        "utf-16.xls": (tsv.encode("utf-16"), "format=csv"),
        "html.xls": ("\ufeff<meta charset=utf-8>\n<TABLE><tr><td>1", "HTML"),
        "xml.xls": ('<?xml version="1.0"?><Workbook><Worksheet><Table>', "XML"),
        "wide.xlsx": (build_stray_xlsx("XFD3"), "16,384 columns"),
    }
    for name, (content, _) in files.items():
        local.land(name, content)
    local.land("~$open.xlsx", b"\x05alice".ljust(165))

    problems = run_and_get_set_aside(local.stream())

    assert problems.keys() == files.keys()
    for name, (_, cause) in files.items():
        assert cause in problems[name].reason


def test_zip_headers_with_different_times_are_loaded(local):
    content = bytearray(build_xlsx({"Data": TABLE}))
    time_offset = content.index(b"xl/workbook.xml") - 20  # in the local header
    content[time_offset] ^= 1
    local.land("a.xlsx", bytes(content))
    local.run()

    assert local.ids() == [1]


@requires_memory_limit
@pytest.mark.sampled(every=8)
@pytest.mark.parametrize(
    "build_workbook",
    [
        lambda: build_stray_xlsx("AZ1048576"),
        lambda: build_stray_xlsx("XFD1048576"),
        lambda: build_stray_ods(51),
        lambda: build_stray_ods(16_383),
        lambda: build_raw_xlsx([LONG_TEXT_CELL] * 16_000, LONG_TEXT),
        lambda: build_raw_xlsx([LONG_TEXT_CELL] * 300_000, LONG_TEXT),
        lambda: build_xls([[LONG_TEXT] * 100] * 200),
    ],
)
def test_workbook_past_the_memory_limit_is_set_aside_alone(local, build_workbook):
    local.land("a.xlsx", build_workbook())
    local.land("b.xlsx", build_xlsx({"Data": TABLE}))

    problems = run_and_get_set_aside(local.stream())

    assert "limit of 384 MiB" in problems["a.xlsx"].reason
    assert local.ids() == [1]


@pytest.mark.slow
def test_repeated_long_text_within_the_limit_is_loaded(local):
    local.land("a.xlsx", build_raw_xlsx([LONG_TEXT_CELL] * 1_000, LONG_TEXT + "end"))
    local.run()

    assert local.column("value") == [LONG_TEXT + "end"] * 1_000


@pytest.mark.slow
def test_randomly_damaged_workbooks_do_not_fail_the_run(local):
    rng = random.Random(0)
    intact = [build_xlsx({"Data": TABLE}), build_xls(TABLE), build_xlsb(1, "0"), build_ods([])]
    for index in range(400):
        content = bytearray(intact[index % 4])
        for _ in range(rng.choice([1, 4, 16])):
            content[rng.randrange(len(content))] = rng.randrange(256)
        local.land(f"{index}.xlsx", bytes(content))
    local.land("intact.xlsx", build_xlsx({"Data": [["id", "value"], [99, "intact"]]}))

    problems = run_and_get_set_aside(local.stream())

    assert {problem.code for problem in problems.values()} == {"CF_UNREADABLE_FILE"}
    assert "intact" in local.column("value")


def test_zip_with_a_negative_part_offset_is_set_aside(local):
    content = bytearray(build_ods([]))
    content[-4] ^= 1  # the directory's offset, from which zipfile derives those of the parts
    local.land("a.ods", bytes(content))
    local.land("b.xlsx", bytes(content).replace(b"content.xml", b"content.ods"))

    assert run_and_get_set_aside(local.stream()).keys() == {"a.ods", "b.xlsx"}
