"""Find the CSV and Excel files whose first row is not a header of the stream's columns.

Such a row would be lost, and its values would become column names. Those are stored and reported
before a transform runs, so the check is stricter where a transform may be masking values.
"""

import re
from collections import Counter
from collections.abc import Collection

from ingest_core.errors import BadFile, unreadable
from ingest_core.formats.header import Header
from ingest_core.options import Options
from ingest_core.schema.types import Struct

_YEAR = re.compile(r"(19|20)\d\d")
_VALUE = re.compile(r"[\W\d_TZ]*\d[\W\d_TZ]*|\S+@\S+\.\S+")


def find_headerless_files(
    headers: Collection[tuple[str, Header]], schema: Struct | None, options: Options
) -> dict[str, BadFile]:
    """`headers` pairs each file's key with its first row. `schema` is None until there is one."""
    file_counts = Counter(header for _, header in headers)
    known = {path[0].lower() for path, _ in options.hints}
    if schema is None or not schema.fields:
        for header in _choose_references(file_counts, known, options):
            known |= set(map(str.lower, header.names))
    else:
        known |= {f.name.lower() for f in schema.fields}
    data_rows = {header for header in file_counts if _is_data(header, known, options)}
    fault = unreadable(
        "Its first row is not like the header of this stream's other files",
        "If the file lacks its header row, add it, or give a schema to load it by position. If the "
        "row is a header, set header=true and name one of its columns in schema_hints. If no file "
        "has one, set header=false.",
    )
    return {key: fault.name_member(h.member_name) for key, h in headers if h in data_rows}


def _choose_references(
    file_counts: Counter[Header], hinted: set[str], options: Options
) -> list[Header]:
    """Return the rows that are taken to be headers, in a stream with no schema."""
    query = (
        options.transform.name.lower() if options.transform and options.transform.is_query else ""
    )

    def is_declared(name: str) -> bool:
        is_queried = re.search(rf"(?<![\w'\"]){re.escape(name.lower())}(?![\w'\"])", query)
        return name.lower() in hinted or bool(is_queried and not _is_value(name))

    name_counts = Counter[str]()
    for header, file_count in file_counts.items():
        name_counts.update(dict.fromkeys(_get_names(header), file_count))

    def get_rank(header: Header) -> tuple[bool, bool, bool, bool, int]:
        names = header.names
        file_count = max((name_counts[name] for name in _get_names(header)), default=0)
        is_text = not any(map(_is_value, names))
        is_certain = header.is_certain and not options.transform
        return any(map(is_declared, names)), is_certain, is_text, len(names) > 1, file_count

    ranks = {header: get_rank(header) for header in file_counts}
    best = max(ranks, key=ranks.__getitem__)
    has_declared_name, _, is_text, *_ = ranks[best]
    tied_headers = [
        header
        for header, rank in ranks.items()
        if header is not best and rank == ranks[best] and not _get_names(header) & _get_names(best)
    ]
    if options.transform:
        return (
            [best]
            if has_declared_name or ((is_text or options.header) and not tied_headers)
            else []
        )
    certain = [header for header in file_counts if header.is_certain]
    return [*certain, best, *tied_headers] if options.header or not tied_headers else certain


def _get_names(header: Header) -> set[str]:
    return set(map(str.lower, header.named_columns))


def _is_data(header: Header, known: set[str], options: Options) -> bool:
    names = _get_names(header)
    unknown = names - known
    known_count = len(names) - len(unknown)
    if not known_count:
        return bool(unknown)
    if not options.transform and (header.is_certain or known_count > 1):
        return False
    # A cell may equal one column's name by chance, or a header may have lost its line break.
    return (known_count == 1 or not options.header) and any(map(_is_value, unknown))


def _is_value(name: str) -> bool:
    return bool(_VALUE.fullmatch(name.upper())) and not _YEAR.fullmatch(name)
