import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest_core import FilesSetAsideError
from ingest_core.formats import text

CLEAN = 'id,city,note\n1,Montréal,"a, ""b"""\n2,São Paulo,\n'
ROWS = [
    {"id": "1", "city": "Montréal", "note": 'a, "b"'},
    {"id": "2", "city": "São Paulo", "note": None},
]


def separated_by(sep):
    return CLEAN.replace(",", sep).replace(f"a{sep} ", "a, ")


SAVED = {
    "clean": CLEAN,
    "semicolons": separated_by(";"),
    "tabs": separated_by("\t"),
    "bars": separated_by("|"),
    "excel hint": "sep=;\r\n" + separated_by(";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Orders of May\n" + CLEAN,
    "title and gap": "Orders of May\n\n" + separated_by(";"),
    "padded title": "Orders of May,,\n,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaced header": CLEAN.replace("id,city,note", "id, city, note "),
}


@pytest.mark.parametrize("how", SAVED)
def test_file_as_people_save_it_gives_the_clean_rows(local, how):
    local.land("a.csv", SAVED[how])
    local.run()

    assert local.rows() == ROWS
    assert local.rescued() == [None, None]


def test_files_saved_in_different_ways_load_together(local):
    for n, content in enumerate([*SAVED.values(), CLEAN, CLEAN]):
        local.land(f"{n:02d}.csv", content)

    result = local.run()

    assert local.rows() == ROWS * result.files
    assert {file.rows for file in local.stream().file_states()} == {2}


def test_row_that_may_be_title_or_header_is_not_guessed_at(local):
    local.land("a.csv", "name\nSmith, John\nDoe, Jane\nRoe, Ann\n")

    with pytest.raises(FilesSetAsideError, match="skip_rows"):
        local.run()

    local.run(sep=";")
    assert local.column("name") == ["Smith, John", "Doe, Jane", "Roe, Ann"]


def test_rows_of_the_wrong_width_are_kept_and_flagged(local):
    local.land("a.csv", "x,y,z\n1,2,3\n4,5\n6,7,8,9\n")
    local.land("b.csv", "x,y,z\n0,0,0\n")
    local.run()

    assert [list(row.values()) for row in local.rows()] == [
        ["1", "2", "3"],
        ["4", "5", None],
        ["6", "7", "8"],
        ["0", "0", "0"],
    ]
    assert local.rescued() == [
        None,
        {"_corrupt_record": "4,5"},
        {"_corrupt_record": "6,7,8,9"},
        None,
    ]


@pytest.mark.parametrize("later", ["c", '"c"'])
def test_stray_quote_does_not_swallow_the_rows_after_it(local, later):
    local.land("a.csv", f'id,v\n1,"a\n2,b\n3,{later}\n' + '4,5" disk\n' * (later != "c"))
    local.run()

    assert local.rows()[:2] == [{"id": "2", "v": "b"}, {"id": "3", "v": "c"}]
    assert local.rescued()[-1] == {"_corrupt_record": '1,"a'}


def test_columns_are_matched_by_name_and_every_cell_is_kept(local):
    local.land("a.csv", "a,b\n1,2\n")
    local.land("b.csv", "B,,a,a\n3,4,5,6\n")
    local.run()

    assert local.rows() == [
        {"a": "1", "b": "2", "_c1": None, "a_2": None},
        {"a": "5", "b": "3", "_c1": "4", "a_2": "6"},
    ]


def test_only_an_unquoted_empty_cell_is_null(local):
    local.land("a.csv", 'a,b,c,d\n,"",None,NULL\n')
    local.run()

    assert local.rows() == [{"a": None, "b": "", "c": "None", "d": "NULL"}]


def test_with_a_schema_a_header_is_recognised_by_its_names(local):
    local.land("a.csv", "Name,ID\nx,1\n")
    local.land("b.csv", "2,y\n")
    local.run(schema="id INT, name STRING")

    assert local.rows() == [{"id": 1, "name": "x"}, {"id": 2, "name": "y"}]


def test_options_overrule_what_would_be_recognised(local):
    local.land("a.csv", "made by,a tool\n1:Łódź\n".encode("cp1250"))
    local.run(header=False, sep=":", skip_rows=1, encoding="windows-1250")

    assert local.rows() == [{"_c0": "1", "_c1": "Łódź"}]


CELLS = st.text('ab ,;"\n\r\té', min_size=1).filter(str.strip)


@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1),
    sep=st.sampled_from(",;\t"),
    block=st.integers(6, 40),
)
def test_whatever_a_csv_writer_wrote_is_read_back(local, monkeypatch, rows, sep, block):
    out = io.StringIO()
    csv.writer(out, delimiter=sep).writerows([("x", "y", "z"), *rows])
    # Detection reads the first block, so a tiny block needs the dialect as options.
    dialect = {"sep": sep, "quote": '"', "skip_rows": 0, "header": True}
    for block_bytes, options in [(1 << 20, {}), (block + 1, dialect)]:
        zone = local.fresh()
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
        zone.land("a.csv", out.getvalue())
        zone.run(encoding="utf-8", **options)

        assert [tuple(row.values()) for row in zone.rows()] == rows


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (",price\napple,\npear,n/a\nfig,3\n", [("apple", None), ("pear", "n/a"), ("fig", "3")]),
        (
            "note\nhello, you\nfine\n3, or 4\nok\nno\n",
            [("hello, you",), ("fine",), ("3, or 4",), ("ok",), ("no",)],
        ),
        ("Name;Preis, EUR\nA;1,5\nB;2,5\n", [("A", "1,5"), ("B", "2,5")]),
        ("Sales, March 2026\nid,name,n\n1,a,2\n2,b,3\n", [("1", "a", "2"), ("2", "b", "3")]),
        ("a,b\n1,2,\n3,4,\n", [("1", "2"), ("3", "4")]),
        ("id,name\n0,£10\n".encode("cp1252"), [("0", "£10")]),
        ('a,b\n1,"' + "x;y;z\n" * 300_000 + '"\n', [("1", "x;y;z\n" * 300_000)]),
    ],
    ids=["index", "one column", "comma in name", "comma in title", "padded", "tiny", "long cell"],
)
def test_file_that_resembles_another_dialect_keeps_its_rows(local, content, rows):
    local.land("a.csv", content)
    local.run()

    assert [tuple(row.values()) for row in local.rows()] == rows


@pytest.mark.parametrize("content", ["name,\nalice,x\nbob,2\n", "name\n\nDoe, John\nRoe, Jane\n"])
def test_doubtful_title_is_never_dropped_in_silence(local, content):
    local.land("a.csv", content)

    with pytest.raises(FilesSetAsideError, match="skip_rows"):
        local.run()


def test_first_row_of_data_that_holds_a_column_name_is_data(local):
    local.land("a.csv", "1,ID\n2,CA\n")
    local.land("b.csv", "3,a|b\n4,c|d|e\n")
    local.run(schema="id INT, state STRING")

    assert local.column("state") == ["ID", "CA", "a|b", "c|d|e"]


def test_quoted_empty_cell_does_not_make_numbers_text(local):
    local.land("a.csv", '"id","n","s"\n"1","",""\n"2","5","x"\n')

    assert local.run(infer_column_types=True).rescued_rows == 0
    assert local.rows() == [{"id": 1, "n": None, "s": ""}, {"id": 2, "n": 5, "s": "x"}]
