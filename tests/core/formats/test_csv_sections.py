"""Lines that are not rows of a CSV file's table are recorded or rescued, wherever they are."""

import pytest

from ingest_core.cli.main import execute
from ingest_core.formats import text

ORDERS = "id,item,qty\n" + "".join(f"{n},nut,{n}\n" for n in range(1, 31))


def get_skipped_lines(zone):
    return [line for state in zone.stream().file_states() for line in state.skipped_lines]


def get_rescued_records(zone):
    return [values["_corrupt_record"] for values in zone.rescued() if values]


def test_title_units_and_repeated_header_are_in_the_record(local, capsys):
    local.land("a.csv", "Stock \x1b[2J list\n\nid,mass\n,kg\n1,5\nid,mass\n2,6\n")
    local.run()

    assert get_skipped_lines(local) == ["Stock \x1b[2J list", ",kg", "id,mass"]
    assert execute(["files", local.table]) == 0
    output = capsys.readouterr().out
    assert "Skipped: Stock" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "# one\nid,n\n1,2\n# two\n", {"comment": "#"}),
        ("a.csv", "# one\n# two\nid,n\n1,2\n", {"skip_rows": 2}),
        ("a.json", '# one\n# two\n{"id":1}\n', {}),
    ],
)
def test_comments_and_skipped_rows_are_in_the_record(local, name, content, options):
    local.land(name, content)
    local.run(**options)

    assert get_skipped_lines(local) == ["# one", "# two"]


def test_row_equal_to_a_skipped_line_is_loaded(local):
    local.land("a.csv", "0,0\n1,5\n0,0\n")

    assert local.run(skip_rows=1, header=False).rows == 2


def test_record_of_skipped_lines_is_bounded(local):
    comments = "".join(f"#{n}{'x' * 2000}\n" for n in range(300))
    local.land("a.csv", "id,n\n1,2\n3,4\n" + comments)
    local.run(comment="#")

    lines = get_skipped_lines(local)
    assert (len(lines), lines[-1], max(map(len, lines))) == (201, "…", 1001)


def test_skipped_lines_are_redacted_under_a_transform(local):
    local.land("a.csv", "Report for 078-05-1120\nid,n\n1,2\n")
    local.run(transform="SELECT id FROM batch")

    assert get_skipped_lines(local) == ["<redacted>"]


@pytest.mark.parametrize("block_bytes", [text.BLOCK_BYTES, 700])
@pytest.mark.parametrize(
    "second_table",
    [
        "\nregion,manager,sales\nnorth,Eva,5\n",
        ",,\nBy region,,\nregion,sales,\nnorth,5,\n",
        "qty,item,id\n5,bolt,99\n",
        "code,colour,stock\n77,red,9\n",
    ],
    ids=["same width", "padded with title", "other order", "no blank line"],
)
def test_rows_of_a_second_table_are_rescued(local, monkeypatch, second_table, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    local.land("a.csv", ORDERS + ORDERS[12:] * 3 + second_table + "id,item,qty\n31,nut,31\n")
    local.run()

    assert get_rescued_records(local) == second_table.lstrip(",\n").splitlines()
    assert {row["id"] for row in local.rows()} == {None, *map(str, range(1, 32))}


@pytest.mark.parametrize("row_count", [2, 3_000])
@pytest.mark.parametrize("footer", ["Total,,60", '"Grand total",,60', "End of report", "Page 1,,"])
def test_footer_below_numbers_is_rescued_and_changes_no_type(local, footer, row_count):
    local.land("a.csv", "id,item,qty\n" + "1,nut,30\n" * row_count + footer)
    local.run(infer_column_types=True)

    assert get_rescued_records(local) == [footer]
    assert local.column("id") == [1] * row_count + [None]


def test_typed_table_below_a_known_table_of_text_is_rescued(local):
    local.land("a.csv", "name,town\nIda,Graz\n")
    local.run()
    local.land("b.csv", "name,town\nRaj,Kobe\n\nunit,sum\nkg,5\n")
    local.run()

    assert get_rescued_records(local) == ["unit,sum", "kg,5"]


def test_rows_appended_to_a_second_table_are_rescued(local):
    content = ORDERS + "\nregion,manager,sales\nnorth,Eva,5\n"
    local.land("a.csv", content)
    local.run()
    local.land("a.csv", content + "south,Tom,6\n")

    assert local.run().rescued_rows == 1
    assert len(local.rows()) == 33


@pytest.mark.slow
def test_second_table_that_spans_ranges_is_rescued(local):
    rows = f"1,{'x' * 96},2\n" * 100_000
    local.land("a.csv", f"id,item,qty\n{rows}\nregion,manager,sales\n{rows}{rows}")

    assert local.stream().run(workers=2).rescued_rows == 200_001
