"""Cells that calamine misreads, and formulas without a saved result."""

import random
from datetime import date
from xml.sax.saxutils import escape

import pytest
import xlwt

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

NUMBER_FORMATS = ["G/標準", '[DBNum2]G/通用格式"元"', "G/표준", "Standard", "0.0 kg", "EUR #,##0"]
DATE_FORMATS = ['ggge"年"m"月"d"日"', "TT.MM.JJJJ", "yyyy-mm-dd 00:00", "[$-409]d-mmm", "mmm"]

XLSX_CELLS = {
    "<c><v><![CDATA[75]]></v></c>": "75",
    "<c><v>4<![CDATA[2]]></v></c>": "42",
    '<c t="str"><v><![CDATA[a<b&c]]></v></c>': "a<b&c",
    '<c t="inlineStr"><is><r><t>a</t></r><r><t><![CDATA[&b]]></t></r></is></c>': "a&b",
    '<c t="inlineStr"><is><t>東京</t><rPh><t>トウキョウ</t></rPh></is></c>': "東京",
    '<c t="inlineStr"><is><t>a_x000D_b_x005F_x000D_</t></is></c>': "a\rb_x000D_",
    '<c t="n"><v>9007199254740993</v></c>': "9007199254740993",
    "<c><v>-1234567890123456789</v></c>": "-1234567890123456789",
    "<c><v>0.00001234</v></c>": "0.00001234",
    "<c><v>-3.5</v></c>": "-3.5",
    '<c s="1"><v>-18198</v></c>': "1850-03-04",
    '<c s="1"><v>-0.25</v></c>': "1899-12-29 18:00:00",
    '<c t="d"><v>2026-03-04T05:06:07</v></c>': "2026-03-04 05:06:07",
    '<c t="str"><f>""</f><v></v></c>': None,
    "<c><f>1+1</f><v>2</v></c>": "2",
}
ODS_CELLS = {
    build_ods_text("a", "<draw:rect><text:p>Draft</text:p></draw:rect>"): "a",
    build_ods_text("b", after="<draw:g><draw:line/><svg:title>Logo</svg:title></draw:g>"): "b",
    build_ods_text("c", "<draw:frame><draw:image><text:p/></draw:image></draw:frame>"): "c",
    build_ods_text("d", "<office:annotation><text:p>Note</text:p></office:annotation>"): "d",
    build_ods_text("e f", "\n    ", "\n  "): "e f",
    build_ods_text('g<text:s text:c="3"/>h', after="\n<text:p>i</text:p>"): "g   h\ni",
    build_ods_text("j<![CDATA[<&>]]>"): "j<&>",
    build_ods_text("<text:ruby>東<text:ruby-text>ひがし</text:ruby-text></text:ruby>"): "東",
    '<table:table-cell office:value="9007199254740993"/>': "9007199254740993",
    '<table:table-cell office:time-value="PT36H05M00S"/>': "36:05:00",
    '<table:table-cell table:formula="of:=1-1" office:value="0"/>': "0",
    '<table:table-cell table:formula="of:=T(1)"><text:p/></table:table-cell>': None,
}


def test_number_with_date_letters_in_its_format_stays_a_number(local):
    for index, code in enumerate(NUMBER_FORMATS):
        rows = [["value"], [1234.5]]
        local.land(f"{index}.xlsx", build_xlsx({"Data": rows}, number_format=code))
        local.land(f"{index}.xls", build_xls(rows, code))
        local.land(f"{index}.xlsb", build_xlsb(1234.5, code))
    local.run()

    assert local.column("value") == ["1234.5"] * 3 * len(NUMBER_FORMATS)


def test_localized_date_format_gives_a_date(local):
    for index, code in enumerate(DATE_FORMATS):
        rows = [["value"], [date(2026, 3, 4)]]
        local.land(f"{index}.xlsx", build_xlsx({"Data": rows}, number_format=code, date_1904=True))
        local.land(f"{index}.xls", build_xls(rows, code))
        local.land(f"{index}.xlsb", build_xlsb(46085, code))
    local.run()

    assert local.column("value") == ["2026-03-04"] * 3 * len(DATE_FORMATS)


def test_xlsx_cell_gives_its_stored_value(local):
    local.land("a.xlsx", build_raw_xlsx(XLSX_CELLS, number_format="dd/mm/yyyy"))
    local.land("b.xlsx", build_raw_xlsx(['<c s="1"><v>-0.25</v></c>'], number_format="h:mm"))
    local.land("c.xlsx", build_raw_xlsx(["<c><v>9007199254740993</v></c>"], prefix="x"))
    local.run()

    assert local.column("value") == [*XLSX_CELLS.values(), "-6:00:00", "9007199254740993"]


def test_ods_cell_gives_only_its_own_value(local):
    local.land("a.ods", build_ods(ODS_CELLS))
    local.run()

    assert local.column("value") == list(ODS_CELLS.values())


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("seed", range(3))
def test_cdata_is_read_at_any_offset_of_a_large_sheet(local, seed):
    rng = random.Random(seed)
    fragments = ["</row>", "<c><f>1</f></c>", "&amp;", '"', ",", "\n", "é", "x" * 300]
    texts = ["".join(rng.choices(fragments, k=20)) for _ in range(3_000)]
    encoded = [rng.choice([f"<![CDATA[{text}]]>", escape(text)]) for text in texts]
    local.land("a.xlsx", build_raw_xlsx(f'<c t="str"><v>{text}</v></c>' for text in encoded))
    local.run()

    assert {int(row["id"]): row["value"] for row in local.rows()} == dict(enumerate(texts))


def test_formula_without_saved_result_sets_its_file_aside(local):
    files = {
        "empty-value.xlsx": build_raw_xlsx(["<c><f>1+1</f><v /></c>"]),
        "no-value.xlsx": build_raw_xlsx(['<c t="str"><f>"a"</f></c>']),
        "shared.xlsx": build_raw_xlsx(['<c><f t="shared" si="0"/></c>']),
        "prefixed.xlsx": build_raw_xlsx(["<c><f>1+1</f><v></v></c>"], prefix="x"),
        "xlsxwriter.xlsx": build_xlsx({"Data": [["id", "value"], [1, "=A2*2"]]}),
        "xlwt.xls": build_xls([["id", "value"], [1, xlwt.Formula("A2*2")]]),
        "odfpy.ods": build_ods(['<table:table-cell table:formula="of:=1+1"/>']),
    }
    for name, content in files.items():
        local.land(name, content)

    problems = run_and_get_set_aside(local.stream())

    assert problems.keys() == files.keys()
    for problem in problems.values():
        assert "formula in cell B2 of sheet 'Data' has no saved result" in problem.reason


def test_formula_outside_data_address_is_ignored(local):
    sheets = {"Data": [["id"], [1], [2], ["=SUM(A2:A3)"]], "Summary": [["=Data!A4"]]}
    local.land("a.xlsx", build_xlsx(sheets))
    local.run(data_address="Data!A1:A3")

    assert local.ids() == [1, 2]


def test_calculated_zero_is_loaded(local):
    content = build_raw_xlsx(["<c><f>1-1</f><v>0</v></c>"])
    parts = read_parts(content)
    parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace(b' fullCalcOnLoad="1"', b"")
    local.land("a.xlsx", build_zip(parts))
    local.run()

    assert local.column("value") == ["0"]
