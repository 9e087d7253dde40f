"""Identify a workbook by content, and apply `excel_repairs` to the parts that need them."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator

from ingest_core.errors import unreadable
from ingest_core.formats.excel_repairs import (
    Repair,
    SheetRepair,
    repair_ods_content,
    repair_xls,
    repair_xlsb_styles,
    repair_xlsx_styles,
)

ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_MARKUP = re.compile(rb"<(?P<HTML>html|table|!doctype html)|(?P<XML><?Workbook\b)", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(rb"[\x01-\x08\x0e-\x19]")
_RECORD_END = re.compile(rb"(?s:.*)</(?:\w+:)?(?:row|table-row|si)>")
_STRING_START = re.compile(rb"<(?:\w+:)?si\b")
_STRING_REFERENCE = re.compile(rb"""t=["']s["'][^<>]*+>\s*+<[\w:]++>(\d{1,9})<""")
_TAG = re.compile(rb"<[^<>]*+>")
_LONG_STRING_BYTES = 500
_SHEET_PART = r"(worksheets[/\\].+|sheet\w*)\.xml"
_STYLES_PART = r"styles\.xml"
_CHUNK_BYTES = 1 << 20
_MAX_CHUNK_BYTES = 16 << 20


class ExpansionError(Exception):
    """The decoded workbook would exceed the memory limit."""


def prepare_workbook(content: bytes, memory_limit: int) -> tuple[bytes, str]:
    """Return the content for calamine, and the file name suffix of its format.

    Raises `PermissionError` for an encrypted archive, as the decoder does for other encryption.
    """
    if content.startswith(_OLE_SIGNATURE):
        return repair_xls(content), ".xlsx" if _ENCRYPTED_STREAM in content else ".xls"
    if not content.startswith(b"PK\x03\x04"):
        _reject_text(content[:4096])
        return content, ".xls"
    with _open_archive(content) as archive:
        if sum(part.file_size for part in archive.infolist()) > 2 * memory_limit:
            raise ExpansionError
        _check_shared_strings(archive, memory_limit)
        suffix, repairs = _plan_repairs(archive)
        required = {
            name: repair
            for name, repair in repairs.items()
            if any(repair(chunk) != chunk for chunk in _iter_chunks(archive, name))
        }
        if required or _has_inconsistent_times(archive, content):
            content = _repack_archive(archive, required)
    return content, suffix


def _reject_text(head: bytes) -> None:
    """Many systems export text under an .xls name, because Excel opens it."""
    text = head.replace(b"\0", b"")  # enough to recognise UTF-16
    if markup := _MARKUP.search(text):
        raise unreadable(
            f"It is not a whole Excel file, but {markup.lastgroup} text",
            "Save it as xlsx in a spreadsheet application.",
        )
    if text and not _CONTROL_CHARACTER.search(text):
        raise unreadable(
            "It is not a whole Excel file, but plain text such as CSV or TSV",
            "Load it with format=csv, or save it as xlsx in a spreadsheet application.",
        )


def _open_archive(content: bytes) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        for part in archive.infolist():
            if part.flag_bits & 1:
                raise PermissionError
    except NotImplementedError as error:  # a damaged version number
        raise zipfile.BadZipFile(error) from None
    return archive


def _check_shared_strings(archive: zipfile.ZipFile, memory_limit: int) -> None:
    """Fail early on a large sheet: calamine parses all of it before it copies any string."""
    string_parts = _find_parts(archive, r"sharedStrings\.xml")
    # Unless a sheet is much larger than the strings, it seldom repeats them enough to fail.
    min_size = _CHUNK_BYTES + 10 * sum(archive.getinfo(name).file_size for name in string_parts)
    sheets = _find_parts(archive, _SHEET_PART)
    if not (sheets := [name for name in sheets if archive.getinfo(name).file_size > min_size]):
        return
    strings = (
        string
        for name in string_parts
        for chunk in _iter_chunks(archive, name)
        for string in _STRING_START.split(chunk)[1:]
    )
    long_string_sizes = {
        b"%d" % index: size
        for index, string in enumerate(strings)
        if len(string) > _LONG_STRING_BYTES
        and (size := len(_TAG.sub(b"", string))) > _LONG_STRING_BYTES
    }
    for name in sheets if long_string_sizes else ():
        decoded_size = 0
        for chunk in _iter_chunks(archive, name):
            references = _STRING_REFERENCE.findall(chunk)
            decoded_size += sum(long_string_sizes.get(index, 0) for index in references)
            if decoded_size > memory_limit:
                raise ExpansionError


def _has_inconsistent_times(archive: zipfile.ZipFile, content: bytes) -> bool:
    """calamine rejects a part whose two headers differ in modification time. Excel does not."""
    for part in archive.infolist():
        hour, minute, second = part.date_time[3:]
        local_time = content[part.header_offset + 10 : part.header_offset + 12]
        if int.from_bytes(local_time, "little") != hour << 11 | minute << 5 | second // 2:
            return True
    return False


def _plan_repairs(archive: zipfile.ZipFile) -> tuple[str, dict[str, Repair]]:
    """Return the suffix of the format, and the repair for each part name."""
    if {"content.xml", "encrypted-package"}.intersection(archive.namelist()):
        if b":encryption-data" in _read_head(archive, r"manifest\.xml"):
            raise PermissionError
        return ".ods", {"content.xml": repair_ods_content}
    if _find_parts(archive, r"workbook\.bin"):
        return ".xlsb", dict.fromkeys(_find_parts(archive, r"styles\.bin"), repair_xlsb_styles)
    styles = repair_xlsx_styles(_read_head(archive, _STYLES_PART))
    sheet_repair = SheetRepair(_read_head(archive, r"workbook\w*\.xml"), styles)
    return ".xlsx", {
        **dict.fromkeys(_find_parts(archive, _SHEET_PART), sheet_repair.apply),
        **dict.fromkeys(_find_parts(archive, _STYLES_PART), repair_xlsx_styles),
    }


def _find_parts(archive: zipfile.ZipFile, pattern: str) -> list[str]:
    """Return the part names that match `pattern`, in any directory."""
    matches = re.compile(rf"(.*[/\\])?{pattern}", re.IGNORECASE).fullmatch
    return list(filter(matches, archive.namelist()))


def _read_head(archive: zipfile.ZipFile, pattern: str) -> bytes:
    """Return the first chunk of the first part that matches `pattern`."""
    names = _find_parts(archive, pattern)
    return next((chunk for name in names for chunk in _iter_chunks(archive, name) if chunk), b"")


def _iter_chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield a part in chunks that end after a row or shared string, so that none is split."""
    pending = b""
    try:
        part = archive.open(name)
    except NotImplementedError as error:  # an unknown compression method
        raise zipfile.BadZipFile(error) from None
    with part:
        while len(chunk := part.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
            pending += chunk
            end = len(pending) if len(pending) >= _MAX_CHUNK_BYTES else _find_record_end(pending)
            yield pending[:end]
            pending = pending[end:]
    yield pending + chunk


def _find_record_end(xml: bytes) -> int:
    """Return the offset after the last row or shared string, or 0 if that is inside CDATA."""
    end = match.end() if (match := _RECORD_END.match(xml, len(xml) - _CHUNK_BYTES)) else 0
    cdata_start = xml.rfind(b"<![CDATA[", 0, end)
    return 0 if cdata_start >= 0 and xml.find(b"]]>", cdata_start, end) < 0 else end


def _repack_archive(archive: zipfile.ZipFile, repairs: dict[str, Repair]) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as repacked:
        for name in dict.fromkeys(archive.namelist()):
            with repacked.open(name, "w", force_zip64=True) as part:
                part.writelines(map(repairs.get(name, bytes), _iter_chunks(archive, name)))
    return output.getvalue()
