"""Detect a glob or filter that matches no file, which is usually a typo."""

import itertools

from ingest_core.discovery.selection import Selection
from ingest_core.engine.session import Session
from ingest_core.errors import printable

_MAX_SCANNED_RECORDS = 50_000


def explain_no_match(session: Session, selection: Selection) -> str | None:
    """After discovery with `selection`, name the option that excluded every file, if one did.

    Returns None if the selection matches a file in the ledger, since such a stream has merely
    cleaned its source, or has had no new file.
    """
    if selection.has_matches or not (reason := _describe_exclusion(session, selection)):
        return None
    ledger = session.ledger
    if ledger.totals.retired and not ledger.totals.size:  # max_file_age has removed every record
        return None
    records = itertools.islice(ledger.records(), _MAX_SCANNED_RECORDS)
    return None if any(selection.matches_recorded(r.file) for r in records) else printable(reason)


def _describe_exclusion(session: Session, selection: Selection) -> str | None:
    """The options are tested in reverse order of application: a file passed all earlier ones."""
    options, source, excluded_by = session.options, session.where, selection.excluded_by
    if "modification_time" in excluded_by:
        bounds = " and ".join(
            f"{name}={value}"
            for name in ("modified_after", "modified_before")
            if (value := getattr(options, name)) is not None
        )
        return f"No file in {source} matches {bounds}. Check the time range."
    if "empty_file" in excluded_by:  # it matches, and is loaded once it has content
        return None
    if "path_glob_filter" in excluded_by:
        return (
            f'No file in {source} matches path_glob_filter "{options.path_glob_filter}". '
            "Check the filter, which applies to file names without their directory."
        )
    if "recursive_file_lookup" in excluded_by:
        return (
            f"No file is directly in {source}, and recursive_file_lookup is false. "
            "Set it to true to load the subdirectories."
        )
    if source.pattern:
        return (
            f'The glob "{source.pattern}" matched no files in {source.store.root}. '
            "Check the source path."
        )
    return None
