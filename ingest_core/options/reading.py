"""The options that say how a file is written, and what to do where it is broken."""

import os
import re
from dataclasses import dataclass, field
from functools import partial

from ingest_core.errors import ConfigError
from ingest_core.options import spellings, values
from ingest_core.options.option import option
from ingest_core.schema.notation import Notation

_reading = partial(option, reading=True)
_csv = partial(_reading, formats=("csv",))
_tables = partial(_reading, formats=("csv", "excel"))
_xml = partial(_reading, formats=("xml",))
_spelled = partial(_reading, formats=("json", "csv", "xml", "excel"))
_rebase_mode = values.choice("EXCEPTION", "LEGACY", "CORRECTED")


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    encoding: str | None = field(
        default=None,
        metadata=_reading(
            spellings.encoding,
            "charset",
            "Of text files. Unless set, it is detected, and a file in doubt is set aside.",
        ),
    )
    multi_line: bool | None = field(
        default=None,
        metadata=_reading(
            values.flag,
            "multiLine",
            "JSON and CSV: whether a record may span lines. Unless set, it is recognised.",
        ),
    )
    header: bool | None = field(
        default=None,
        metadata=_reading(
            values.flag_or(**{"0": False, "1": True}),
            "header",
            "CSV and Excel, where headerRows also sets it: whether the first row names the "
            "columns. Unless set it does; with a schema, only if it holds that schema's names.",
        ),
    )
    skip_rows: int | None = field(
        default=None,
        metadata=_reading(
            values.count(0),
            "skipRows",
            "CSV and Excel: the number of lines above the header. Unless set, a title is "
            "recognised.",
        ),
    )
    sep: str | None = field(
        default=None,
        metadata=_reading(
            spellings.separator,
            "delimiter",
            "CSV: the separator, of any length. Unless set, it is detected.",
        ),
    )
    quote: str | None = field(
        default=None,
        metadata=_csv(
            spellings.mark,
            "quote",
            "CSV: the quote character, or empty for none. Unless set, it is detected.",
        ),
    )
    escape: str | None = field(
        default=None,
        metadata=_csv(
            spellings.mark,
            "escape",
            "CSV: the character that escapes a quote, a separator, a line break or itself, or "
            "empty for none. Unless set, a backslash is detected. A doubled quote is always "
            "understood.",
        ),
    )
    comment: str = field(
        default="",
        metadata=_csv(spellings.mark, "comment", "CSV: a line that starts with this is no row."),
    )
    null_value: str | None = field(
        default=None,
        metadata=_reading(
            spellings.any_text,
            "nullValue",
            "CSV, Excel and XML: text that stands for null, quoted or not.",
            formats=("csv", "excel", "xml"),
        ),
    )
    ignore_leading_white_space: bool | None = field(
        default=None,
        metadata=_tables(
            values.flag,
            "ignoreLeadingWhiteSpace",
            "CSV and Excel: drop spaces and tabs before a cell. Unless set, only in a CSV file "
            "that has a space after every separator.",
        ),
    )
    ignore_trailing_white_space: bool | None = field(
        default=None,
        metadata=_tables(values.flag, "ignoreTrailingWhiteSpace", "The same, after a cell."),
    )
    line_sep: str | None = field(
        default=None,
        metadata=_reading(
            spellings.line_separator,
            "lineSep",
            "Text: what ends a row. Unless set, and always in CSV and JSON, LF, CRLF or CR.",
            formats=("text", "csv", "json"),
        ),
    )
    whole_text: bool = field(
        default=False,
        metadata=_reading(values.flag, "wholeText", "Text: one row a file.", formats=("text",)),
    )
    row_tag: str | None = field(
        default=None,
        metadata=_xml(spellings.tag, "rowTag", "XML, which needs it: the element that is a row."),
    )
    attribute_prefix: str = field(
        default="_",
        metadata=_xml(
            spellings.any_text, "attributePrefix", "XML: put before an attribute's name."
        ),
    )
    value_tag: str = field(
        default="_VALUE",
        metadata=_xml(
            values.text, "valueTag", "XML: the field for the text of an element that has more."
        ),
    )
    exclude_attribute: bool = field(
        default=False, metadata=_xml(values.flag, "excludeAttribute", "XML: drop attributes.")
    )
    ignore_namespace: bool = field(
        default=False,
        metadata=_xml(values.flag, "ignoreNamespace", "XML: drop the prefixes of names."),
    )
    ignore_surrounding_spaces: bool = field(
        default=True,
        metadata=_xml(
            values.flag, "ignoreSurroundingSpaces", "XML: drop white space around a value."
        ),
    )
    data_address: str | None = field(
        default=None,
        metadata=_reading(
            values.text,
            "dataAddress",
            "Excel: a sheet, a range or both, as in Orders!B3:F90. Unless set, the one visible "
            "sheet that holds a table.",
            formats=("excel",),
        ),
    )
    date_format: str | None = field(
        default=None,
        metadata=_spelled(
            spellings.time_pattern, "dateFormat", "Spark's pattern for dates, such as dd/MM/yyyy."
        ),
    )
    timestamp_format: str | None = field(
        default=None,
        metadata=_spelled(spellings.time_pattern, "timestampFormat", "The same, for timestamps."),
    )
    timestamp_ntz_format: str | None = field(
        default=None,
        metadata=_spelled(
            spellings.time_pattern,
            "timestampNTZFormat",
            "The same for those with no zone, if it differs.",
        ),
    )
    time_zone: str | None = field(
        default=None,
        metadata=_spelled(
            spellings.time_zone,
            "timeZone",
            "Of times that name none, such as Europe/Oslo or +01:00. Unless set, UTC.",
        ),
    )
    datetime_rebase_mode: str | None = field(
        default=None,
        metadata=_reading(
            _rebase_mode,
            "datetimeRebaseMode",
            "The calendar of a Parquet, Avro or ORC file that does not state one: LEGACY (hybrid "
            "Julian), CORRECTED (proleptic Gregorian), or EXCEPTION to set aside a file with "
            "ancient dates. Unless set, it depends on the file's writer.",
            formats=("parquet", "avro", "orc"),
        ),
    )
    int96_rebase_mode: str | None = field(
        default=None,
        metadata=_reading(
            _rebase_mode,
            "int96RebaseMode",
            "The same for Parquet's INT96 timestamps.",
            formats=("parquet",),
        ),
    )
    locale: str | None = field(
        default=None,
        metadata=_spelled(
            spellings.locale,
            "locale",
            "Such as de-DE: settles the decimal mark, the order of day and month, and month names.",
        ),
    )
    mode: str = field(
        default="PERMISSIVE",
        metadata=_spelled(
            values.choice("PERMISSIVE", "DROPMALFORMED", "FAILFAST"),
            "mode",
            "A broken record is kept; is dropped, under DROPMALFORMED; or has its file set aside, "
            "under FAILFAST.",
        ),
    )
    column_name_of_corrupt_record: str | None = field(
        default=None,
        metadata=_spelled(
            values.text,
            "columnNameOfCorruptRecord",
            "A column for the text of broken records, which is otherwise rescued.",
        ),
    )
    bad_records_path: str | os.PathLike[str] | None = field(
        default=None,
        metadata=_reading(
            values.state_location,
            "badRecordsPath",
            "A folder for broken records, in place of the table, and for notes of unreadable "
            "files, which then fail no run.",
        ),
    )

    @property
    def keeps_broken_records(self) -> bool:
        return self.mode == "PERMISSIVE" and not self.bad_records_path

    @property
    def quote_and_escape(self) -> tuple[str, str]:
        """What applies unless a file shows otherwise. A quote that escapes itself is no escape."""
        quote = '"' if self.quote is None else self.quote
        return quote, (self.escape or "").strip(quote)

    @property
    def notation(self) -> Notation:
        return Notation(
            self.date_format,
            self.timestamp_format,
            self.timestamp_ntz_format,
            self.time_zone,
            self.locale,
        )

    def _check_reading(self, format: str | None) -> None:
        if format == "xml" and not self.row_tag:
            raise ConfigError(
                "XML_ROW_TAG_MISSING",
                "XML needs row_tag, the name of the element that is one row: for "
                "<orders><order>, set rowTag=order.",
            )
        quote, escape = self.quote_and_escape
        marks = [*quote, *self.comment, *escape, *set(self.sep or "")]
        fault = None
        if len(set(marks)) < len(marks):
            fault = "sep, quote, escape and comment share a character. Give each its own."
        elif format in ("csv", "json") and self.line_sep not in (None, "\n", "\r\n", "\r"):
            fault = f"In {format}, line_sep can only be LF, CRLF or CR."
        elif format == "text" and (self.header or self.skip_rows or self.sep):
            fault = "header, skip_rows and sep would do nothing for text. Remove them, or use csv."
        elif format == "excel" and re.match("y+-d+-M", self.date_format or ""):
            fault = "That date_format would swap day and month in Excel's own dates. Remove it."
        elif self.whole_text and self.line_sep:
            fault = "whole_text makes one row of a file, so line_sep has no use. Give only one."
        elif self.bad_records_path and self.mode != "PERMISSIVE":
            fault = "mode and bad_records_path both say where broken records go. Give only one."
        if fault:
            raise ConfigError("CF_INVALID_OPTION", fault)
