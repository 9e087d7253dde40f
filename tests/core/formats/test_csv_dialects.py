"""Files as producers write them: each loads as its clean form, or names the option to set."""

import csv
import io
import random

import pytest

from ingest_core import FilesSetAsideError

PEOPLE = [("name", "role", "site"), ("Ida", "Nurse", "Graz"), ("Raj", "Pilot", "Kobe")]
PEOPLE_TEXT = "name,role,site\nIda,Nurse,Graz\nRaj,Pilot,Kobe\n"
STOCK = [("sku", "item", "qty"), ("7", "nut", "12"), ("8", "bolt", "30")]
STOCK_TEXT = "sku,item,qty\n7,nut,12\n8,bolt,30\n"
NOTES = "".join(f"Note {n}: provisional{', may change' * (n % 3)}\n" for n in range(45))

LOADED = {
    "padded title over text": ("Crew roster,,\n" + PEOPLE_TEXT, PEOPLE),
    "one-word title over text": ("Roster\n" + PEOPLE_TEXT, PEOPLE),
    "titles over text": ("Acme Ltd,,\nCrew roster,,\nMay 2026,,\n,,\n" + PEOPLE_TEXT, PEOPLE),
    "title with comma over text": ("Roster, May 2026\n" + PEOPLE_TEXT, PEOPLE),
    "title in second column": (",Crew roster,\n" + PEOPLE_TEXT, PEOPLE),
    "title over two columns": ("Crew roster\nname,role\nIda,Nurse\n", [p[:2] for p in PEOPLE[:2]]),
    "title over one column": ("Late orders\n\nid\n4\n5\n", [("id",), ("4",), ("5",)]),
    "long preamble": (NOTES + STOCK_TEXT, STOCK),
    "hash comments": ("# tool: x, version: 2, mode: y\n# a, b, c, d\n" + STOCK_TEXT, STOCK),
    "keys and values": ("Depot,North\nPrinted,2026-05-01\nPages,3\n\n" + STOCK_TEXT, STOCK),
    "keys and values over text": ("Depot:,North\nClerk:,Eva\n" + PEOPLE_TEXT, PEOPLE),
    "title with commas over semicolons": ("a, b, c\n" + STOCK_TEXT.replace(",", ";"), STOCK),
    "groups over repeated names": (
        "id,2025,,2026,\n,in,out,in,out\n1,2,3,4,5\n",
        [("id", "2025_in", "2025_out", "2026_in", "2026_out"), tuple("12345")],
    ),
    "groups written in every cell": (
        "am,am,pm,pm\nlo,hi,lo,hi\n1,2,3,4\n",
        [("am_lo", "am_hi", "pm_lo", "pm_hi"), tuple("1234")],
    ),
    "title and groups": (
        "Tides 2026,,,,\n,east,,west,\nday,lo,hi,lo,hi\n1,2,3,4,5\n",
        [("day", "east_lo", "east_hi", "west_lo", "west_hi"), tuple("12345")],
    ),
    "units": ("sku,item,qty\n,,[pcs]\n7,nut,12\n8,bolt,30\n", STOCK),
    "bare units": ("t,temp\ns,°C\n1,20.5\n", [("t", "temp"), ("1", "20.5")]),
    "R row names": ('"x","y"\n"p",1,2\n"q",3,4\n', [("_c0", "x", "y"), tuple("p12"), tuple("q34")]),
    "R with spaces": ('"x" "y"\n"1" 5 "a b"\n', [("_c0", "x", "y"), ("1", "5", "a b")]),
    "R unquoted": ("x\ty\n1\t5\ta\n2\t6\tb\n", [("_c0", "x", "y"), tuple("15a"), tuple("26b")]),
    "repeated header": ("sku,item,qty\n7,nut,12\n\ufeffsku,item,qty\n8,bolt,30\n", STOCK),
    "doubled header": ("name,role,site\n" + PEOPLE_TEXT, PEOPLE),
    "quoted repeat": ('sku,item,qty\n7,nut,12\n"sku","item","qty"\n8,bolt,30\n', STOCK),
    "repeated page": (
        "Stock list,,\nsku,item,qty\n7,nut,12\n\nStock list,,\nsku,item,qty\n8,bolt,30\n",
        STOCK,
    ),
    "value equal to only name": ("word\nwork\nword\n", [("word",), ("work",), ("word",)]),
    "header in quoted cell": ('a,b\n1,"x\n\na,b\ny"\n', [("a", "b"), ("1", "x\n\na,b\ny")]),
    "separators after header": ("sku,item,qty,,\n7,nut,12\n8,bolt,30\n", STOCK),
    "separator after rows": ("sku;item;qty\n7;nut;12;\n8;bolt;30;\n", STOCK),
    "double spaced": (PEOPLE_TEXT.replace("\n", "\n\n"), PEOPLE),
    "CR CR LF": (STOCK_TEXT.replace("\n", "\r\r\n"), STOCK),
    "blank line in data": ("sku,item,qty\n7,nut,12\n\n8,bolt,30\n", STOCK),
    "Ctrl-A": (STOCK_TEXT.replace(",", "\x01"), STOCK),
    "Ctrl-A with commas": ('a\x01b\n1,2,3\x01"x\n', [("a", "b"), ("1,2,3", '"x')]),
    "commas in every tab-separated row": (
        "who (a, b)\tsite\nIda, B\tGraz\nRaj, K\tKobe\n",
        [("who (a, b)", "site"), ("Ida, B", "Graz"), ("Raj, K", "Kobe")],
    ),
    "tilde": (STOCK_TEXT.replace(",", "~"), STOCK),
    "tab with literal quotes": ('a\tb\n1\t"Q" Tip\n', [("a", "b"), ("1", '"Q" Tip')]),
    "W3C with spaces": (
        "#Software: IIS\n#Fields: sku item qty\n7 nut 12\n#Fields: sku item qty\n8 bolt 30\n",
        STOCK,
    ),
    "W3C with commas in values": (
        "#Version: 1.0\n#Fields: a b\nx,y\t1\n",
        [("a", "b"), ("x,y", "1")],
    ),
    "escaped quotes": (
        'a,b\n1,"{\\"k\\":\\"v\\",\\"p\\":\\"c:\\\\x\\"}"\n2,\\\\host\n',
        [("a", "b"), ("1", '{"k":"v","p":"c:\\x"}'), ("2", "\\\\host")],
    ),
    "late escaped quote": (
        "a,b\n" + "1,x\n" * 400 + '2,"5\\" nail"\n',
        [("a", "b"), *[("1", "x")] * 400, ("2", '5" nail')],
    ),
    "escaped separators": (
        "a|b\n1|x\\|y\n2|p\\\nq\n3|r\\\\s\n",
        [("a", "b"), ("1", "x|y"), ("2", "p\nq"), ("3", "r\\s")],
    ),
    "separator escaped in every row": ("a,b\n1,x\\,y\n", [("a", "b"), ("1", "x,y")]),
    "Windows paths": (
        'a,b\nC:\\tmp\\,"D:\\x\\"\n\\\\srv\\y,E:\\\n',
        [("a", "b"), ("C:\\tmp\\", "D:\\x\\"), ("\\\\srv\\y", "E:\\")],
    ),
    "single quotes": ("'a','b'\n1,'O''Neil, J'\n", [("a", "b"), ("1", "O'Neil, J")]),
    "single quotes where needed": ("a,b\n1,'x, y'\n2,z\n", [("a", "b"), ("1", "x, y"), ("2", "z")]),
    "apostrophes": ("a,b\n1,'90s\n2,'Hi'\n", [("a", "b"), ("1", "'90s"), ("2", "'Hi'")]),
    "years": ("area,2024,2025\nN,5,6\n", [("area", "2024", "2025"), ("N", "5", "6")]),
    "dates": ("area,1/5/26,1/6/26\nN,5,6\n", [("area", "1/5/26", "1/6/26"), ("N", "5", "6")]),
    "numbered columns": ("id,1,2,3\n9,0,7,4\n", [("id", "1", "2", "3"), tuple("9074")]),
    "numbered names": ("col1,col2\nval1,val2\n", [("col1", "col2"), ("val1", "val2")]),
    "text in first row": (
        "who,age\nIda,forty\nRaj,31\nBo,28\n",
        [("who", "age"), ("Ida", "forty"), ("Raj", "31"), ("Bo", "28")],
    ),
    "negatives in brackets": ("a,b\n(1.5),(3)\n4,5\n", [("a", "b"), ("(1.5)", "(3)"), ("4", "5")]),
    "size above a number": ("size\nM\n42\n", [("size",), ("M",), ("42",)]),
    "line of dashes": ("sku,item,qty\n---,----,---\n7,nut,12\n8,bolt,30\n", STOCK),
    "values equal to names": (
        "id,tea,jam\n1,tea,\n2,tea,jam\n3,,jam\n",
        [("id", "tea", "jam"), ("1", "tea", None), ("2", "tea", "jam"), ("3", None, "jam")],
    ),
    "paths before a last separator": ("a,b\nC:\\temp\\,5,\n", [("a", "b"), ("C:\\temp\\", "5")]),
    "escapes inside quotes": (
        '"a"|"b"\n"x\\|y"|"q\\"r"\n',
        [("a", "b"), ("x|y", 'q"r')],
    ),
    "unnamed index and equal values": (
        ",a,b\n1,5,5\n2,6,7\n3,8,9\n",
        [("_c0", "a", "b"), tuple("155"), tuple("267"), tuple("389")],
    ),
    "pandas column numbers": (",0,1\n0,5,9\n", [("_c0", "0", "1"), ("0", "5", "9")]),
    "header only": ("sku,item,qty\n", STOCK[:1]),
    "title and header only": ("Stock list\nsku;item;qty", STOCK[:1]),
    "log with no entries": ("#Version: 1.0\n#Fields: sku item qty\n", STOCK[:1]),
}

SET_ASIDE = {
    "numbers": ("1,2,3\n4,5,6\n", "header"),
    "one row": ("2,bob,bob@x.org\n", "header"),
    "address": ("bob,bob@x.org\nal,al@y.org\n", "header"),
    "ids": ("AB-17,nut\nAB-9,bolt\n", "header"),
    "repeated values": ("Ida,Nurse\nRaj,Nurse\nBo,Nurse\n", "header"),
    "null over numbers": ("N/A,5\n1,6\n2,7\n", "header"),
    "title over data": ("Stock list\n7,nut,12\n8,bolt,30\n", "header"),
    "message": ("503 Service Unavailable", "not data"),
    "error document": ("<Error><Code>AccessDenied</Code></Error>", "error page"),
    "two separators": ("a|b;c\nd|e;f\n", "sep"),
    "short header": ("x,y\np,1,2\nq,3,4\n", "missing name|skip_rows"),
    "table above": ("unit,sum\nkg,5\nm,9\n\n" + STOCK_TEXT, "skip_rows"),
    "text table above": (PEOPLE_TEXT + "\na,b,c,d\n1,2,3,4\n5,6,7,8\n9,8,7,6\n", "skip_rows"),
    "two rows of names": ("when,what\nstart,size\n1,2\n3,4\n", "skip_rows"),
    "names above wider text": ("who,site\nIda,Graz,a,b\nRaj,Kobe,c,d\n", "skip_rows"),
    "lists in one column": ("tags\nred|blue\nold|new\nbig|far\nhot|dry\nwet\n", "skip_rows"),
    "fields change": ("#Fields: a b\n1 2\n#Fields: b a\n3 4\n", "second #Fields"),
}


def read_cells(zone):
    return [tuple(zone.types()), *(tuple(row.values()) for row in zone.rows())]


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("kind", LOADED)
def test_file_loads_as_its_clean_form(local, kind):
    content, expected = LOADED[kind]
    local.land("a.csv", content)

    assert local.run().rescued_rows == 0
    assert read_cells(local) == expected


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("kind", SET_ASIDE)
def test_ambiguous_file_is_set_aside_with_the_option_to_set(local, kind):
    content, option = SET_ASIDE[kind]
    local.land("a.csv", content)

    with pytest.raises(FilesSetAsideError, match=option):
        local.run()


def generate_table(rng):
    columns = {
        "id": lambda: str(rng.randrange(10_000)),
        "day": lambda: f"2026-03-{rng.randrange(10, 29)}",
        "net price": lambda: f"{rng.random() * 900:.2f}",
        "note": lambda: rng.choice(["a, b", 'say "x"', "two\nlines", "it's", "x;y|z", "c:\\d"]),
        "town": lambda: rng.choice(["Graz", "Kobe", "São Luís"]),
    }
    names = rng.sample(list(columns), rng.randint(3, 5))
    row_count = rng.randint(2, 40)
    return [tuple(names), *(tuple(columns[n]() for n in names) for _ in range(row_count))]


@pytest.mark.sampled(every=15)
@pytest.mark.parametrize("seed", range(60))
def test_generated_table_is_read_back_under_any_dialect_and_title(local, seed):
    rng, output = random.Random(seed), io.StringIO()
    table = generate_table(rng)
    writer = csv.writer(
        output,
        delimiter=rng.choice(",;\t|\x01"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    padding = [None] * rng.choice([0, len(table[0]) - 1])
    titles = rng.sample(["Sales report", "Printed 2026-04-01", "Page 1 of 1"], rng.randint(0, 3))
    writer.writerows([title, *padding] for title in titles)
    repeat_index = rng.randint(1, 2 * len(table))
    writer.writerows([*table[:repeat_index], table[0], *table[repeat_index:]])
    local.land("a.csv", output.getvalue())

    assert local.run().rescued_rows == 0
    assert read_cells(local) == table
