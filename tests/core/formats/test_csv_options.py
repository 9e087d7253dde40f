import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import ConfigError, FilesSetAsideError, Stream


@pytest.mark.parametrize(
    ("options", "content", "cells"),
    [
        ({"sep": "||"}, "a||b\nx|1||2\n", ("x|1", "2")),
        ({"sep": "||"}, 'a||b\n"x||y"||\n', ("x||y", None)),
        ({"sep": "§"}, "a§b\nx§ç\n", ("x", "ç")),
        ({"sep": r"\u0001"}, "a\x01b\nx\x01y\n", ("x", "y")),
        ({"quote": "'"}, "a,b\n'x,''y',\"z\n", ("x,'y", '"z')),
        ({"quote": ""}, 'a,b\n"x,y"\n', ('"x', 'y"')),
        ({"escape": "\\"}, 'a,b\n"x\\"\\\\,\\n""",C:\\temp\n', ('x"\\,\\n"', "C:\\temp")),
        ({"escape": '"'}, 'a,b\n"x""",\\\n', ('x"', "\\")),
        ({"comment": "#"}, '# it\'s "a", b; c\na,b\n#"1,2\n"x\n#y",#\n# end', ("x\n#y", "#")),
        ({"nullValue": "NA"}, 'a,b\nNA,"NA"\n', (None, None)),
        ({"ignoreLeadingWhiteSpace": True}, "a,b\n\t x ,  \n", ("x ", None)),
        ({"ignoreLeadingWhiteSpace": True}, 'a,b\nx, " y,z"\n', ("x", " y,z")),
        ({"ignoreTrailingWhiteSpace": True}, 'a,b\n" x " , y \n', (" x ", " y")),
        ({}, 'a, b\nx, "y, z"\n', ("x", "y, z")),
        ({}, "a  | b\nxx | y\n", ("xx", "y")),
        ({}, "a,b\n x, y\n", (" x", " y")),
        ({"ignoreLeadingWhiteSpace": False}, "a, b\nx, y\n", ("x", " y")),
        ({}, "a,b\nx\0\0,y\n", ("x\0\0", "y")),
    ],
)
def test_syntax(local, options, content, cells):
    local.land("a.csv", content)
    local.land("b.csv", content)
    Stream.from_options(local.source, local.table, options).run()

    assert local.rows() == [dict(zip("ab", cells, strict=True))] * 2
    assert local.rescued() == [None, None]


CELLS = st.text("ab ,\\'\"\n#", min_size=1).filter(str.strip)


@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1), quote=st.sampled_from("'\""))
def test_whatever_was_written_with_backslashes_is_read_back(local, rows, quote):
    zone, out = local.fresh(), io.StringIO()
    how = {"quotechar": quote, "escapechar": "\\", "doublequote": False, "quoting": csv.QUOTE_ALL}
    csv.writer(out, **how).writerows([("x", "y"), *rows])
    zone.land("a.csv", out.getvalue())
    zone.run(quote=quote, escape="\\", comment="#")

    assert [tuple(row.values()) for row in zone.rows()] == rows


def test_rows_between_a_stray_quote_and_an_inch_mark_are_flagged(local):
    local.land("a.csv", 'id,v\n1,"a\n2,b\n3,5"\n4,"Main St\nOslo, Norway"\n')
    local.run()

    assert local.rescued() == [{"_corrupt_record": "a\n2,b\n3,5"}, None]


def test_blank_line_does_not_hide_swallowed_rows(local):
    local.land("a.csv", 'id,n,c,d\r1,"a,x,y\r2,b,c,d\r\r4,12",x,y\r5,e,f,g\r')

    assert local.run().rescued_rows == 1


@pytest.mark.parametrize(
    "content",
    [
        "Konto;DE123;;\nInhaber;Max;;\n;;;\nid;text;n;unit\n1;a;2;kg\n",
        "Report,,\nid,2024,2025\n1,2,3\n",
    ],
)
def test_lines_passed_over_are_reported(local, content):
    url = local.land("a.csv", content)

    [remark] = local.run().remarks

    assert (local.ids(), remark.files, remark.first) == ([1], 1, url)
    assert content[:5] in remark.detail


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,name\n" + "1,a\n" * 3 + "id,name,n\n" + "2,b,3\n" * 50, "skip_rows"),
        ("name,city\nAnn,Oslo,vip\nBob,Rome,1\nCy,Bern,2\n", "skip_rows"),
        ("7,8\n", "Set header"),
        ('{"error":"denied","code":403}', "holds JSON"),
        ("<!DOCTYPE html>\n<p>Sign in</p>", "holds HTML"),
    ],
)
def test_lines_that_may_be_data_are_not_taken_for_a_title_or_header(local, content, cause):
    local.land("a.csv", content)

    with pytest.raises(FilesSetAsideError, match=cause):
        local.run()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("plain", "cell"), [(0, "Été à Noël Çà œuf"), (0, "5 € “a”"), (140_000, "é")]
)
def test_windows_text_is_read_wherever_its_first_accent_is(local, plain, cell, workers):
    local.land("a.csv", ("id;v\n" + f"0;{'x' * 99}\n" * plain + f"1;{cell}\n").encode("cp1252"))

    result = local.stream().run(workers=workers)

    assert (result.rows, local.column("v").count(cell)) == (plain + 1, 1)
    assert "Windows-1252" in str(result)


def test_row_of_totals_is_loaded_and_reported(local):
    local.land("a.csv", "id,n\nnorth,2\nTotal,2\n")
    local.land("b.csv", "id,n\nTotal,2\nTotally,2\n")

    result = local.run()

    assert [(r.files, r.detail) for r in result.remarks] == [(1, "'Total,2'")]
    assert result.rows == 4


def test_row_of_group_names_is_a_title(local):
    local.land("a.csv", "Who,,What,\nid,name,n,unit\n1,a,2,kg\n2,b,3,kg\n")
    local.run()

    assert local.column("name") == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"singleVariantColumn": "v"}, "Remove 'singleVariantColumn'.* VARIANT is not"),
        ({"unescapedQuoteHandling": "SKIP_VALUE"}, "CF_UNSUPPORTED_OPTION"),
        ({"mergeSchema": "false"}, "CF_UNSUPPORTED_OPTION"),
        ({"inferSchema": "true"}, "inferColumnTypes"),
        ({"format": "json", "comment": "#"}, "comment is for csv"),
        ({"format": "csv", "lineSep": "|"}, "LF, CRLF or CR"),
        ({"sep": "'", "quote": "'"}, "share a character"),
        ({"dateFormat": "YYYY-MM-DD"}, "YYYY is not supported"),
        ({"dateFormat": "yyyy-mm-dd"}, "MM is the month"),
        ({"timeZone": "Mars/Base"}, "Europe/Oslo"),
        ({"locale": "klingon"}, "de-DE"),
        ({"mode": "FAILFAST", "badRecordsPath": "bad"}, "only one"),
    ],
)
def test_option_that_would_not_be_honoured_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        Stream.from_options("in", "table", options)
