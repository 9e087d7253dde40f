"""Build workbooks, including markup that no writer library offers."""

import io
import struct
import zipfile
from datetime import datetime

import xlsxwriter
import xlwt


def build_xlsx(sheets, hidden=(), number_format=None, **options):
    """`sheets` maps names to rows. `number_format` applies to every cell, as style 1."""
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, **options}) as workbook:
        workbook.set_properties({"created": datetime(2026, 1, 1)})  # for reproducible bytes
        style = number_format and workbook.add_format({"num_format": number_format})
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            sheet.hidden = name in hidden
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row, style)
    return output.getvalue()


def build_raw_xlsx(rows, shared_string="x", prefix="", **options):
    """Build a sheet with the header `id,value`, and a row for each item of `rows`.

    An item is the XML of the cell in the column `value`. Shared string 2 is `shared_string`.
    """
    parts = read_parts(build_xlsx({"Data": [["id", "value", "REPLACED"]]}, **options))
    header = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'
    body = "".join(f"<row><c><v>{index}</v></c>{cell}</row>" for index, cell in enumerate(rows))
    sheet = f"<worksheet><sheetData>{header}{body}</sheetData></worksheet>"
    if prefix:
        sheet = sheet.replace("<", f"<{prefix}:").replace(f"<{prefix}:/", f"</{prefix}:")
    parts["xl/worksheets/sheet1.xml"] = sheet
    strings = parts["xl/sharedStrings.xml"]
    parts["xl/sharedStrings.xml"] = strings.replace(b"REPLACED", shared_string.encode())
    return build_zip(parts)


def build_ods(cells, trailing_rows=""):
    """As `build_raw_xlsx`. `trailing_rows` is XML to put after the last row."""
    rows = [build_ods_text("id") + build_ods_text("value")]
    rows += [build_ods_text(index) + cell for index, cell in enumerate(cells)]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows) + trailing_rows
    table = f'<table:table table:name="Data">{body}</table:table>'
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{table}</office:document-content>",
        }
    )


def build_ods_text(text, before="", after=""):
    paragraph = f"{before}<text:p>{text}</text:p>{after}"
    return f'<table:table-cell office:value-type="string">{paragraph}</table:table-cell>'


def build_xls(rows, number_format="General"):
    workbook, output = xlwt.Workbook(), io.BytesIO()
    sheet, style = workbook.add_sheet("Data"), xlwt.easyxf(num_format_str=number_format)
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            sheet.write(row_index, column_index, cell, style)
    workbook.save(output)
    return output.getvalue()


def build_xlsb(number, number_format):
    """Build a sheet with the header `value` and one number, from the records of [MS-XLSB]."""

    def encode_record(record_type, body=b""):
        high, low = divmod(record_type, 128)
        return bytes([low | 128, high] if high else [low]) + bytes([len(body)]) + body

    def encode_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    one = struct.pack("<I", 1)
    records = {
        "xl/workbook.bin": [
            (156, bytes(4) + one + encode_text("rId1") + encode_text("Data")),
            (144,),
            (132,),
        ],
        "xl/styles.bin": [
            (615, one),
            (44, struct.pack("<H", 164) + encode_text(number_format)),
            (617, one),
            (47, struct.pack("<HH12x", 0, 164)),
        ],
        "xl/worksheets/sheet1.bin": [
            (148, bytes(16)),
            (145,),
            (0, bytes(25)),
            (6, bytes(8) + encode_text("value")),
            (0, one + bytes(21)),
            (5, struct.pack("<8xd", number)),
            (146,),
        ],
    }
    parts = {name: b"".join(encode_record(*r) for r in part) for name, part in records.items()}
    relationship = '<Relationship Id="rId1" Type="/worksheet" Target="worksheets/sheet1.bin"/>'
    parts["xl/_rels/workbook.bin.rels"] = f"<Relationships>{relationship}</Relationships>"
    return build_zip(parts)


def read_parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def build_zip(parts):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # no timestamp
    return output.getvalue()
