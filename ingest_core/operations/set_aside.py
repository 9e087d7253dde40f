"""Try again, or give up on, the files that are set aside."""

import dataclasses

from msgspec.structs import replace

from ingest_core.engine.journal import Journal
from ingest_core.engine.run import Request, run
from ingest_core.engine.session import Session, open_session
from ingest_core.errors import CHANGED, ConfigError, StorageError
from ingest_core.ledger.records import FileRecord, Receipt
from ingest_core.operations.choice import Choice, DescribeWaiting
from ingest_core.options import Options
from ingest_core.results import Remark, RunResult

_NOT_READ = "This version was dismissed while it was waiting, and has not been loaded."


def retry(options: Options, choice: Choice, request: Request) -> RunResult:
    """Dismissed files are taken too, if they are chosen and not just all."""
    states = ["set_aside"] if choice.is_everything else ["set_aside", "dismissed"]
    with open_session(options) as session:
        keys = {record.file.key for record in _chosen(session, choice, states)}
        urls = sorted(map(session.source.url, keys))
        there = {file.key for file in session.selection().still_there(sorted(keys))}
        gone = sorted(map(session.source.url, keys - there))
    journal = Journal("retry", result=RunResult(discovery="given list"))
    if gone:
        what = "Still set aside, being gone from the source"
        journal.result.remarks.append(Remark(what, len(gone), gone[0], "dismiss it"))
    if not there:
        return journal.result
    return run(options, dataclasses.replace(request, given=urls, retried=keys), journal)


def dismiss(options: Options, choice: Choice) -> list[str]:
    with open_session(options, is_one_off=True) as session:
        while olds := _chosen(session, choice, ["set_aside"], _describe_waiting):
            records = [replace(record, state="dismissed") for record in olds]
            if session.sink.id is None:
                session.begin()
                session.note(records)
            elif not session.amend(Receipt(records=records), insist=True):
                continue
            return [session.source.url(record.file.key) for record in records]
        return []


def _describe_waiting(
    session: Session, records: dict[str, FileRecord | None]
) -> dict[str, FileRecord]:
    """Records that set aside the waiting versions of these files.

    Only named files are looked up, since a glob would also match files that can be loaded.
    """
    set_aside = {r.file.key: r.file for r in records.values() if r and r.state == "set_aside"}
    try:
        files = session.selection().still_there(list(records))
    except StorageError:
        if len(set_aside) < len(records):
            raise
        return {}  # files that are set aside can be dismissed without access to the source
    described = {}
    for candidate in session.candidates(files):
        file, known = candidate.file, candidate.known
        is_set_aside = file.key in set_aside and file.is_version(set_aside[file.key])
        if is_set_aside or candidate.held == "cleaning":
            continue
        record = known or FileRecord(file, "set_aside", found_at=session.opened_at)
        code = known and (known.code or CHANGED)
        described[file.key] = replace(
            record, file=file, state="set_aside", code=code, reason=_NOT_READ, cleaning=None
        )
    return described


def _chosen(
    session: Session,
    choice: Choice,
    states: list[str],
    describe_waiting: DescribeWaiting | None = None,
) -> list[FileRecord]:
    records = [r for r in choice.records(session, describe_waiting) if r.state in states]
    if not records and not choice.is_everything:
        raise ConfigError(
            "CF_NO_FILES_CHOSEN",
            "None of those files is set aside. `ingest files TABLE --state set_aside` lists them.",
        )
    return records
