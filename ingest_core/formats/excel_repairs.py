"""Rewrite the constructs that calamine 0.40 misreads as equivalent ones that it reads correctly.

A formula without a saved result, which calamine reads as an empty cell, becomes the error value
`#GETTING_DATA`: Excel's own value for a result that is not available yet.
"""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from ingest_core.formats.excel_decoder import format_duration

type Repair = Callable[[bytes], bytes]

# Number formats

_GENERAL_NAMES = (
    "G/標準|G/通用格式|G/표준|Standard|Standaard|Est[aá]ndar|G[eé]n[eé]ral|Geral|Genel|Allmänt"
    "|Yleinen|Általános|V.eobecn[ýé]|Og[oó]lny"
)
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[(?![hms]+\])[^][]*\]|[\\_*].', re.IGNORECASE)
_NUMBER_FORMAT = re.compile(rf"[\W]*(?:{_GENERAL_NAMES})|[^\W\d_]*[^\w#?]*[#0?](?!0*:)", re.I)
_DATE_TOKEN = re.compile(r"yy|dd|[hs]\W*[.,:\]]|\bs+\W*0|[dmy]+[-/.][dmy]+", re.IGNORECASE)
_DATE_LETTER = re.compile(r"[bdghmsy]|e(?![+-])|a/|aaa", re.IGNORECASE)


def _is_mistaken_for_date(format_code: str) -> bool:
    """calamine takes any unquoted date letter for a date, also in `G/標準` and `0.0 kg`."""
    tokens = _FORMAT_LITERAL.sub("", format_code).partition(";")[0]
    return bool(
        _DATE_LETTER.search(tokens)
        and _NUMBER_FORMAT.match(tokens)
        and not _DATE_TOKEN.search(tokens)
        and tokens.lower() != "general"
    )


# xlsx

_PREFIX = rb"(?:\w+:)?"
_FORMAT_CODE = re.compile(rb"""(?<=formatCode=)(?:"[^"<]*"|'[^'<]*')""")
_FORMAT_ELEMENT = re.compile(rb"<%bnumFmt\s[^<]*" % _PREFIX)
_FORMAT_ID = re.compile(rb"""numFmtId=["'](\d{1,9})""")
_CELL_STYLE = re.compile(rb"<%bxf\b[^<>]*" % _PREFIX)
_BUILT_IN_SHOWS_DATE = {
    **dict.fromkeys([14, 15, 16, 17, 22, 27, 28, 29, 30, 31, 36, 50, 51, 54, 57, 58], True),
    **dict.fromkeys([18, 19, 20, 21, 32, 33, 45, 47], False),
}
_CDATA = re.compile(rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_TYPE_ATTRIBUTE = re.compile(rb"""\st=["'](\w*)["']""")
_STYLE_ATTRIBUTE = re.compile(rb"""\ss=["'](\d{1,9})["']""")
_CELL_START = rb"<(?P<prefix>%b)c(?P<attributes>(?:\s[^<>]*+)?)(?<!/)>\s*+" % _PREFIX
_CELL_END = rb"\s*+</(?P=prefix)c>"
_FORMULA = rb"<(?P=prefix)f\b[^<>]*+>(?:[^<]*+</(?P=prefix)f>)?\s*+"
_VALUE = rb"<(?P=prefix)v>(?P<value>%b)</(?P=prefix)v>"
_FORMULA_CELL = re.compile(
    rb"%b%b(?P<result><(?P=prefix)v\s*/>|%b)?%b"
    % (_CELL_START, _FORMULA, _VALUE % rb"(?:0|0\.0)?", _CELL_END)
)
_DIGIT_CLASSES = bytes.maketrans(b"123456789-", b"000000000>")
_LONG_INTEGER_START = b">" + b"0" * 16
_LONG_INTEGER_CELL = re.compile(_CELL_START + _VALUE % rb"-?\d{16,}+" + _CELL_END)
_NEGATIVE_CELL = re.compile(
    rb"%b(?:%b)?%b%b" % (_CELL_START, _FORMULA, _VALUE % rb"-[\d.]++", _CELL_END)
)


def repair_xlsx_styles(xml: bytes) -> bytes:
    def replace_code(code: re.Match[bytes]) -> bytes:
        return b'"General"' if _is_mistaken_for_date(_decode_attribute(code[0])) else code[0]

    return _FORMAT_CODE.sub(replace_code, xml)


class SheetRepair:
    def __init__(self, workbook_xml: bytes, styles_xml: bytes) -> None:
        # XlsxWriter and others save 0 for each formula, and ask for a recalculation.
        self._zero_is_placeholder = _has_flag(workbook_xml, b"fullCalcOnLoad")
        is_1904 = _has_flag(workbook_xml, b"date1904")
        self._epoch = datetime(1904, 1, 1) if is_1904 else datetime(1899, 12, 30)
        self._shows_date = _find_temporal_styles(styles_xml)

    def apply(self, xml: bytes) -> bytes:
        """Each condition is a fast search that spares a clean sheet the slower substitution."""
        xml = _escape_cdata(xml)
        if b"f" in xml and (b"<f" in xml or b":f" in xml):
            xml = _FORMULA_CELL.sub(self._mark_missing_result, xml)
        if _LONG_INTEGER_START in xml.translate(_DIGIT_CLASSES):
            xml = _LONG_INTEGER_CELL.sub(_preserve_digits, xml)
        if self._shows_date and b"v>-" in xml:
            xml = _NEGATIVE_CELL.sub(self._convert_negative_serial, xml)
        return xml

    def _mark_missing_result(self, cell: re.Match[bytes]) -> bytes:
        if cell["value"]:
            is_missing = self._zero_is_placeholder
        else:  # an empty value is the result "" only in a cell of type string
            is_missing = not cell["result"] or _get_cell_type(cell) != b"str"
        return _build_cell(cell, b"e", b"#GETTING_DATA") if is_missing else cell[0]

    def _convert_negative_serial(self, cell: re.Match[bytes]) -> bytes:
        """python-calamine reads a date before the epoch, or a negative time, as a time of day."""
        style = _STYLE_ATTRIBUTE.search(cell["attributes"])
        shows_date = self._shows_date.get(int(style[1]) if style else 0)
        if shows_date is None or _get_cell_type(cell) != b"n":
            return cell[0]
        text = cell["value"]
        with suppress(OverflowError):
            offset = timedelta(milliseconds=round(float(text) * 86_400_000))
            value = self._epoch + offset if shows_date else format_duration(offset)
            text = str(value).removesuffix(" 00:00:00").encode()
        return _build_cell(cell, b"str", text)


def _preserve_digits(cell: re.Match[bytes]) -> bytes:
    """A float would round an integer of 16 or more digits."""
    return _build_cell(cell, b"str", cell["value"]) if _get_cell_type(cell) == b"n" else cell[0]


def _get_cell_type(cell: re.Match[bytes]) -> bytes:
    attribute = _TYPE_ATTRIBUTE.search(cell["attributes"])
    return attribute[1] if attribute else b"n"


def _build_cell(cell: re.Match[bytes], cell_type: bytes, value: bytes) -> bytes:
    """calamine ignores namespaces, so the new elements need no prefix."""
    attributes = _TYPE_ATTRIBUTE.sub(b"", cell["attributes"])
    return b'<c%b t="%b"><v>%b</v></c>' % (attributes, cell_type, value)


def _find_temporal_styles(styles_xml: bytes) -> dict[int, bool]:
    """Map the index of each cell style to True for a date format, or to False for a time format."""
    shows_date = dict(_BUILT_IN_SHOWS_DATE)
    preamble, _, rest = styles_xml.partition(b"cellXfs")
    for element in _FORMAT_ELEMENT.findall(preamble):
        shows_date.pop(format_id := _get_format_id(element), None)
        if code := _FORMAT_CODE.search(element):
            tokens = _FORMAT_LITERAL.sub("", _decode_attribute(code[0])).lower()
            if letters := set("ydhs").intersection(tokens):
                shows_date[format_id] = not letters.isdisjoint("yd")
    format_ids = enumerate(map(_get_format_id, _CELL_STYLE.findall(rest.partition(b"cellXfs")[0])))
    return {index: shows_date[id_] for index, id_ in format_ids if id_ in shows_date}


def _get_format_id(element: bytes) -> int:
    attribute = _FORMAT_ID.search(element)
    return int(attribute[1]) if attribute else 0


def _has_flag(xml: bytes, attribute: bytes) -> bool:
    return bool(re.search(rb"""%b=["'](?:1|true)["']""" % attribute, xml))


def _decode_attribute(quoted: bytes) -> str:
    return html.unescape(quoted[1:-1].decode(errors="replace"))


def _escape_cdata(xml: bytes) -> bytes:
    """calamine drops CDATA sections from values."""
    if b"!" not in xml:
        return xml
    return _CDATA.sub(lambda text: text[1].replace(b"&", b"&amp;").replace(b"<", b"&lt;"), xml)


# ods

_ODS_DECORATION = re.compile(
    rb"<(draw:(?![ga][\s>])[\w-]++|svg:title|svg:desc|text:ruby-text)[^<>]*+(?<!/)>"
    rb".*?(?:(</\1>)|\Z)",
    re.DOTALL,
)
_ODS_INDENTATION = re.compile(
    rb">\s++(?=<(?:text:p[\s/>]|office:annotation[\s>]|/table:(?:covered-)?table-cell>))"
)
_ODS_CHILDLESS_FORMULA = re.compile(
    rb"(<table:table-cell\s)((?>[^<>]*?table:formula=)[^<]*?)(?:/>|></table:table-cell>)"
)
_ODS_VALUE = re.compile(rb"\boffice:(?:\w+-)?value=")
_ODS_LONG_INTEGER = re.compile(rb'office:value=(?="-?\d{16,}+")')
_ODS_DURATION = re.compile(rb'office:time-value="(-?)PT(\d{1,9})H(\d\d?)M(\d\d?(?:\.\d+)?)S"')


def repair_ods_content(xml: bytes) -> bytes:
    """calamine joins all text below a string cell, including shapes and indentation."""
    xml = _escape_cdata(xml)
    if b"<draw:" in xml or b"<text:ruby" in xml:
        xml = _ODS_DECORATION.sub(lambda element: b"" if element[2] else element[0], xml)
    xml = _ODS_INDENTATION.sub(b">", xml)
    if b"table:formula=" in xml:
        xml = _ODS_CHILDLESS_FORMULA.sub(_mark_missing_ods_result, xml)
    xml = _ODS_DURATION.sub(_format_ods_duration, xml)
    return _ODS_LONG_INTEGER.sub(b"office:string-value=", xml)


def _mark_missing_ods_result(cell: re.Match[bytes]) -> bytes:
    if _ODS_VALUE.search(cell[2]):
        return cell[0]
    return b'%b%b office:string-value="#GETTING_DATA" calcext:value-type="error"/>' % cell.groups()


def _format_ods_duration(duration: re.Match[bytes]) -> bytes:
    """python-calamine leaves a duration that is no time of day in ISO 8601."""
    sign, hours, minutes, seconds = duration.groups()
    if not sign and int(hours) < 24:
        return duration[0]
    value = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return b'office:string-value="%b"' % format_duration(-value if sign else value).encode()


# xls and xlsb. A replacement has the length of the original, since records refer to offsets.

_XLS_FORMAT_RECORD = re.compile(rb"\x1e\x04(.)\x00..(?=(.)\x00([\x00\x01]))", re.DOTALL)
_XLSB_FORMAT_RECORD = re.compile(rb"\x2c([\x08-\x7f])..(?=(.)\x00\x00\x00)", re.DOTALL)
# Only xlwt omits the length before the user name in the WriteAccess record.
_XLWT_SIGNATURE = re.compile(rb"\xe2\x00\x00\x00\x5c\x00\x70\x00[ -~]{2}")
_XLWT_FORMULA_RECORD = re.compile(rb"(\x06\x00.{8})\x03\x00{5}(?=\xff\xff.\x00{5})", re.DOTALL)


def repair_xls(content: bytes) -> bytes:
    if _XLWT_SIGNATURE.search(content):  # xlwt saves the empty string as every formula's result
        content = _XLWT_FORMULA_RECORD.sub(lambda record: record[1] + b"\2\0\x2b\0\0\0", content)
    repaired = bytearray(content)
    for record in _XLS_FORMAT_RECORD.finditer(content):
        encoding = "utf-16-le" if ord(record[3]) else "latin-1"
        code_size = ord(record[2]) * (1 + ord(record[3]))
        if ord(record[1]) == 5 + code_size:
            _overwrite_format(repaired, record.end() + 3, code_size, encoding)
    return bytes(repaired)


def repair_xlsb_styles(content: bytes) -> bytes:
    repaired = bytearray(content)
    for record in _XLSB_FORMAT_RECORD.finditer(content):
        if ord(record[1]) == 6 + (code_size := 2 * ord(record[2])):
            _overwrite_format(repaired, record.end() + 4, code_size, "utf-16-le")
    return bytes(repaired)


def _overwrite_format(content: bytearray, start: int, size: int, encoding: str) -> None:
    if _is_mistaken_for_date(content[start : start + size].decode(encoding, "replace")):
        content[start : start + size] = ("#" * size).encode(encoding)[:size]
