"""Decide what becomes of a file that has rows in the table, and has changed or is replayed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache

from ingest_core.engine.archive import begins_with
from ingest_core.engine.holdings import Holdings, Load, rows_name_files
from ingest_core.engine.incomplete_files import find_incomplete_files
from ingest_core.engine.row_changes import verify_rows_unchanged
from ingest_core.engine.session import Session
from ingest_core.engine.work import FILE_ERRORS, Fault, Outcome, outcome_of
from ingest_core.errors import ROWS_MISSING, BadFile
from ingest_core.formats import FORMATS, open_reader
from ingest_core.formats.source_file import CannotResume, SourceFile
from ingest_core.ledger.records import UNTRACEABLE, Candidate, FileRecord
from ingest_core.storage import FileInfo

_CHANGED = "It has changed since it was loaded, and the table keeps the rows of the old version."
_CHOICES = "Set on_change to append, replace or ignore, or replay or dismiss this file."
_REPLAY_OR_DISMISS = "Replay this file to replace them anyway, or dismiss it to keep them."
_CANNOT_RESUME = (
    "It has grown, but its new records cannot be separated from those that are merged. "
    + _REPLAY_OR_DISMISS
)
DIGEST_LOST = (
    "It may have changed since its rows were loaded: the checkpoint that knew its bytes was lost. "
    "Replay it to have the rows of this version, dismiss it, or if it is a new file under an old "
    "name, retry it with on_change=append."
)
_NEVER_SEEN = (
    "It was loaded before the take-over, and has since been touched or rewritten at the same size. "
    "If it was only touched or copied, dismiss it. If it has new rows, retry it with "
    "on_change=append."
)


class Action(Enum):
    KEEP = auto()
    EXTEND = auto()
    """Add only the records that were appended to the file."""
    APPEND = auto()
    REPLACE = auto()
    IGNORE = auto()
    SET_ASIDE = auto()
    WAIT = auto()


@dataclass(frozen=True)
class Verdict:
    action: Action
    reason: str = ""
    loads: frozenset[Load] = frozenset()
    """The rows to be replaced."""
    outcome: Outcome = field(default_factory=Outcome)
    """Stands in for reading."""
    loaded_size: int = 0
    """For EXTEND, the size of the part of the file whose records are in the table."""
    verified_files: frozenset[str] = frozenset()
    """For REPLACE, the data files in which the rows were found unchanged. They must stay live."""

    @property
    def is_read(self) -> bool:
        return self.action in (Action.EXTEND, Action.APPEND, Action.REPLACE)


def judge(session: Session, holdings: Holdings, files: Sequence[Candidate]) -> dict[str, Verdict]:
    wait = Verdict(Action.WAIT, outcome=Outcome(fault=Fault.CHANGED))
    waiting = dict.fromkeys(find_incomplete_files(session, files), wait)
    known = {c.file.key: c for c in files if c.known and not (c.held or c.file.key in waiting)}
    if not known:
        return waiting
    rule, open_copy = session.options.change_rule, cache(session.options.open_source)
    replayed = {key for key, candidate in known.items() if _is_replayed(session, candidate)}

    def compare(candidate: Candidate) -> Verdict:
        file, copy = candidate.file, candidate.copy
        content = candidate.known.content if candidate.known else None
        assert content is not None
        try:
            if (
                copy
                and content.digest
                and not begins_with(open_copy(copy.root), copy.file, content)
            ):
                return Verdict(Action.SET_ASIDE, "Its copy in the archive has other bytes.")
            if file.key in replayed:
                return Verdict(Action.REPLACE)
            if begins_with(session.source, file, content):
                if file.size == content.size:
                    return Verdict(Action.KEEP)
                if _can_resume(session, file, content.size):
                    return Verdict(Action.EXTEND, loaded_size=content.size)
                if session.options.merge_keys:  # its old records would win ties a second time
                    return _by_rule(rule, _CANNOT_RESUME)
                return Verdict(Action.REPLACE)
        except FILE_ERRORS as error:
            return Verdict(Action.WAIT, outcome=outcome_of(error, session.source))
        # Without a digest, a file of the same size may only have been touched or copied.
        is_doubtful = not content.digest and file.size == content.size and rule in (None, "append")
        # One that is already in doubt may also be a new file under the name of a cleaned one.
        if candidate.known and not (content.digest or candidate.known.is_taken_over):
            is_doubtful |= candidate.known.state != "loaded" and rule != "ignore"
        if is_doubtful and file.key not in (session.terms.retried if rule else ()):
            is_theirs = candidate.known and candidate.known.is_taken_over
            return Verdict(Action.SET_ASIDE, _NEVER_SEEN if is_theirs else DIGEST_LOST)
        return _by_rule(rule, _CHOICES)

    with ThreadPoolExecutor(session.source.read_concurrency) as threads:
        verdicts = dict(zip(known, threads.map(compare, known.values()), strict=True))
    to_replace = (known[key].known for key, v in verdicts.items() if v.action is Action.REPLACE)
    records = {record.file.key: record for record in to_replace if record}
    # To append a file that has grown would double its first rows, unless that is asked.
    fallback_rule = None if rule == "replace" else rule
    to_verify = {}
    for key, found in _find(session, holdings, list(records.values())).items():
        is_replay = known[key].is_replayed or (key in replayed and not fallback_rule)
        if isinstance(found, str) and is_replay:
            verdicts[key] = Verdict(Action.SET_ASIDE, f"Its rows cannot be replaced: {found}.")
        elif isinstance(found, str):
            why = f"They cannot be replaced: {found}. Upload the new rows under a new name."
            verdicts[key] = _by_rule(fallback_rule, why)
        elif reason := holdings.refused_replacements.get(key):
            verdicts[key] = Verdict(Action.SET_ASIDE, reason)
        elif key in replayed:
            verdicts[key] = Verdict(Action.REPLACE, loads=found)
        else:
            to_verify[records[key]] = found
    for key, (data_file_keys, failure) in verify_rows_unchanged(
        session, holdings, to_verify
    ).items():
        if failure:
            why = f"They are not replaced, because {failure}. {_REPLAY_OR_DISMISS}"
            verdicts[key] = _by_rule(fallback_rule, why)
        else:
            loads = to_verify[records[key]]
            verdicts[key] = Verdict(Action.REPLACE, loads=loads, verified_files=data_file_keys)
    return verdicts | waiting


def _is_replayed(session: Session, candidate: Candidate) -> bool:
    """A retry of a file whose rows are missing is a replay."""
    has_missing_rows = candidate.known is not None and candidate.known.code == ROWS_MISSING
    return candidate.is_replayed or (
        has_missing_rows and candidate.file.key in session.terms.retried
    )


def _can_resume(session: Session, file: FileInfo, loaded_size: int) -> bool:
    """Whether the first `loaded_size` bytes of `file` end between two records."""
    if not FORMATS[str(session.options.format)].can_resume:
        return False
    source_file = SourceFile(session.source, file, 0, file.size, loaded_size=loaded_size)
    reader = open_reader(session.options)
    if version := session.schema_versions.latest:
        reader.use_schema(version.schema)
    try:
        next(reader.blocks(source_file), None)
    except CannotResume:
        return False
    except BadFile:
        pass  # the worker raises it again, and records it
    return True


def _by_rule(rule: str | None, advice: str) -> Verdict:
    if rule is None:
        return Verdict(Action.SET_ASIDE, f"{_CHANGED} {advice}")
    return Verdict(Action[rule.upper()], _CHANGED)


def why_irreplaceable(session: Session) -> str | None:
    """For any file of the stream."""
    options, sink = session.options, session.sink
    if options.foreach_batch:
        return "foreach_batch has taken them"
    if not rows_name_files(session):
        return "with lineage_columns off, rows do not name their files"
    return next((f"the table {obstacle}" for obstacle in sink.obstacles()), None)


def _find(
    session: Session, holdings: Holdings, records: Sequence[FileRecord]
) -> Mapping[str, frozenset[Load] | str]:
    """For each file, its rows, or why they cannot be told from others."""
    if not records:
        return {}
    if why := why_irreplaceable(session):
        return {record.file.key: why for record in records}
    keys = {url: r.file.key for r in records for url in session.urls_of(r.file.key)}

    def census(of: Sequence[FileRecord], stamps: set[int] | None) -> dict[str, Counter[Load]]:
        found: dict[str, Counter[Load]] = defaultdict(Counter)
        urls = [url for record in of for url in session.urls_of(record.file.key)]
        for _, counts in holdings.search(urls, stamps) if of else ():
            for load in filter(lambda load: load[0] in keys, counts):
                found[keys[load[0]]][load] += counts[load]
        return found

    likely = census(records, {stamp for record in records for stamp in record.stamps})
    own = {
        r.file.key: frozenset(load for load in likely[r.file.key] if load[1] in r.stamps)
        for r in records
    }
    rest = [record for record in records if not own[record.file.key]]
    named = census(rest, None)
    return own | {record.file.key: _unstamped(record, named[record.file.key]) for record in rest}


def _unstamped(record: FileRecord, named: Counter[Load]) -> frozenset[Load] | str:
    """`named` is all the rows that have the file's path. None has the record's stamp."""
    if record.stamp == UNTRACEABLE:
        return "it was loaded without _source_file, or that no longer tells its rows"
    if not record.stamp:  # format 2 kept none
        is_clear = named.total() == record.rows
        return frozenset(named) if is_clear else "the table has more or fewer than it gave"
    if any(stamp >= record.found_at * 10**6 for _, stamp in named):  # not an earlier file's
        return "those with its path are from another load, as after a RESTORE, until deleted"
    return frozenset()
