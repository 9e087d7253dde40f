"""Load some files again, and put their rows in the place of the old ones in one commit."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from ingest_core.engine.backlog import Batch
from ingest_core.engine.changes import why_irreplaceable
from ingest_core.engine.committing import Committer
from ingest_core.engine.displacement import Displacement
from ingest_core.engine.evolution import Evolution
from ingest_core.engine.file_order import get_sort_key
from ingest_core.engine.functions import check_functions
from ingest_core.engine.holdings import Holdings
from ingest_core.engine.journal import Journal
from ingest_core.engine.loader import Loader
from ingest_core.engine.missing_rows import verify_own_commits
from ingest_core.engine.outcomes import records_of
from ingest_core.engine.parts import Part
from ingest_core.engine.pool import open_pool
from ingest_core.engine.reading import Gathered, work_of
from ingest_core.engine.replayable import cut, is_replayable, locate
from ingest_core.engine.run import Request
from ingest_core.engine.session import open_session
from ingest_core.engine.tally import Tally
from ingest_core.engine.work import Fault
from ingest_core.errors import (
    ConfigError,
    FilesSetAsideError,
    StorageError,
    UnknownFieldException,
)
from ingest_core.ledger.records import Candidate, FileRecord
from ingest_core.operations.choice import Choice
from ingest_core.options import Options
from ingest_core.results import MOST_LISTED, Backlog, FileProblem, Replay
from ingest_core.results.run import MOST_PRINTED
from ingest_core.schema.changes import Changes

_MOST_ATTEMPTS = 10
_MOST_COMMITS = 50
_NOT_REPLAYED = "CF_NOT_REPLAYED"
_FAULTS = {Fault.MISSING: "It is no longer there.", Fault.CHANGED: "It is being written."}


def replay(
    options: Options, choice: Choice, request: Request, is_dry: bool, retype: bool
) -> Replay:
    if choice.is_everything:
        raise ConfigError(
            "CF_NO_FILES_CHOSEN", "Say which files to replay. For all of them, give the glob **."
        )
    if retype and options.transform:
        raise ConfigError(
            "CF_INVALID_OPTION", "retype follows hints, not a transform. Leave it out."
        )
    if not is_dry:
        check_functions(options)
    result = Replay(discovery="given list", is_dry=is_dry, retype=retype)
    journal = Journal("replay", result=result)
    with (
        open_session(options, is_one_off=True, crew=request.crew) as session,
        Tally(session, request.on_event, journal) as tally,
    ):
        session.validate_options()
        if session.sink.id and (why := why_irreplaceable(session)):
            raise ConfigError(
                "CF_REPLAY_REFUSED",
                f"The rows of {options.table} cannot be replaced: {why}. Nothing has changed. "
                "Delete the bad rows yourself, and upload their files under new names.",
            )
        for _ in range(_MOST_ATTEMPTS):
            if _Attempt(tally, result, choice, retype).execute():
                break
            session.sync()
        else:
            raise StorageError(
                "CF_TABLE_ERROR",
                f"Other writers of {options.table} never paused for the replay. Nothing has "
                "changed. Pause them, and replay again.",
            )
        verify_own_commits(session, tally)
    if result.left and not is_dry:
        listed = "".join(f"\n  {problem}" for problem in result.left_files[:MOST_PRINTED])
        error = FilesSetAsideError(
            _NOT_REPLAYED,
            f"Files replayed: {result.files:,}. Not replayed, with any rows left as they were: "
            f"{result.left:,}.{listed}",
        )
        error.result = result
        raise error
    return result


class _Attempt:
    """What is read is kept while other batches are committed, unless they touch these files."""

    def __init__(self, tally: Tally, result: Replay, choice: Choice, retype: bool) -> None:
        self._session = session = tally.session
        self._tally = tally
        self._result = result
        self._clock = tally.journal.clock
        self._evolution = Evolution(session, 0 if result.is_dry else None, retype)
        self._holdings = Holdings(session)
        with self._clock.timing("discover"):
            self._olds = {r.file.key: r for r in choice.records(session) if is_replayable(r)}
            found = dict(zip(self._olds, locate(session, list(self._olds.values())), strict=True))
        if not (self._olds and session.sink.id):
            raise ConfigError(
                "CF_NO_FILES_CHOSEN",
                "No loaded file matches. A glob is relative to the source, and a time with no zone "
                "is in UTC. `ingest files TABLE` lists the files.",
            )
        self._left = {key: why for key, why in found.items() if isinstance(why, str)}
        self._files = [file for file in found.values() if isinstance(file, Candidate)]
        if session.options.merge_keys:
            self._files.sort(key=get_sort_key)
        self._batches = list(cut(session.options, self._files))

    def execute(self) -> bool:
        """False if it must all be done again."""
        session, files = self._session, [candidate.file for candidate in self._files]
        self._tally.count_backlog(Backlog(len(files), sum(f.size for f in files), "given list"))
        if not files:
            self._count([], [], None)
            return True
        session.settle_format(self._files)
        session.schema_versions.refresh()
        waiting, work = list(self._batches), sum(work_of(f, session.source) for f in files)
        with self._clock.timing("load"), open_pool(session.crew, work) as pool:
            rooms = session, self._evolution, self._holdings

            def insert_after(batch: Batch, remainder: Batch) -> None:
                for batches in (waiting, self._batches):
                    batches.insert(batches.index(batch) + 1, remainder)

            loader = Loader(*rooms, waiting, pool, self._result, self._clock, on_split=insert_after)
            try:
                if self._result.is_dry:
                    return self._try_out(loader)
                return self._replace(loader, Committer(*rooms, pool, self._clock), waiting)
            finally:
                for batch in self._batches:
                    batch.discard()

    def _try_out(self, loader: Loader) -> bool:
        evolution, result, table = self._evolution, self._result, self._session.sink.schema
        before = evolution.schema
        schema, read = loader.try_out(self._batches)
        parts = [Part(batch, evolution.job(schema), gathered) for batch, gathered in read]
        self._count(parts, self._records(parts), None)
        loads = {load for part in parts for load in part.replaced}
        holders = self._holdings.of(loads)
        result.rows_removed = sum(n for _, rows in holders for k, n in rows.items() if k in loads)
        result.data_files_rewritten = len(holders)
        is_shaped = self._session.options.transform
        changes = Changes.between(before if is_shaped else table, schema)
        result.new_columns, result.widened_columns = changes.new_names, changes.retyped_names
        return True

    def _replace(self, loader: Loader, committer: Committer, waiting: list[Batch]) -> bool:
        session, read = self._session, dict[int, Part]()
        displacement: Displacement | None = None
        try:
            for _ in range(_MOST_COMMITS):
                while waiting:
                    if part := self._read(loader, committer, waiting[0]):
                        read[id(waiting.pop(0))] = part
                session.catch_up()
                if session.ledger.get(list(self._olds)) != list(self._olds.values()):
                    return False
                parts = [read[id(batch)] for batch in self._batches]
                waiting += [part.batch for part in parts if not committer.is_current(part)]
                removal = displacement and displacement.removal
                if displacement and (waiting or (removal and not session.sink.allows(removal))):
                    session.sink.discard(displacement.copies)
                    displacement = None
                for batch in waiting:
                    batch.discard()
                if waiting:
                    continue
                if not (records := self._records(parts)):
                    self._count(parts, [], None)
                    return True
                if not displacement and (refusal := committer.check_replacement(parts)):
                    keys = [record.file.key for record in records]
                    raise ConfigError("CF_REPLAY_REFUSED", refusal.format_error(keys))
                displacement = displacement or committer.displace(parts)
                offered, displacement = displacement, None  # it may now be in the table
                if (is_held := self._commit(committer, parts, records, offered)) is not False:
                    return bool(is_held)
                displacement = offered
            return False
        finally:
            session.sink.discard(displacement.copies if displacement else [])

    def _read(self, loader: Loader, committer: Committer, batch: Batch) -> Part | None:
        try:
            part = Part(batch, *loader.load(batch))
        except UnknownFieldException as change:
            self._tally.restart_after(change, may_restart=True)
            return None
        if not any(outcome.rows for outcome in part.gathered.outcomes.values()):
            return part
        if committer.prepare(part):
            self._session.pending_conventions = part.gathered.conventions
            return part
        batch.discard()
        self._session.catch_up()
        return None

    def _commit(
        self,
        committer: Committer,
        parts: list[Part],
        records: list[FileRecord],
        moved: Displacement,
    ) -> bool | None:
        session, number = self._session, self._session.ledger.head.batch + 1
        with self._clock.timing("commit"):
            session.begin()
            session.ledger.log.claim_plan(number, [])
            is_held = committer.commit(parts, records, moved)
        if is_held:
            self._result.data_files_rewritten = len(moved.removal.files) if moved.removal else 0
            self._count(parts, records, (number, moved))
        return is_held

    def _records(self, parts: Sequence[Part]) -> list[FileRecord]:
        """Of the files that could be read. The others' stay as they are."""
        number, now, records = self._session.ledger.head.batch + 1, int(time.time()), []
        for part in parts:
            for new in records_of(self._session, part.batch.files, part.gathered, number):
                if new.state == "loaded":
                    old = self._olds[new.file.key]
                    kept = ("cleaning", "moved_to", "cleaned_at") if old.moved_to else ()
                    records.append(replace(new, at=now, **{k: getattr(old, k) for k in kept}))
        return records

    def _count(
        self,
        parts: Sequence[Part],
        records: list[FileRecord],
        commit: tuple[int, Displacement] | None,
    ) -> None:
        whole, result = Gathered(self._evolution.schema), self._result
        for gathered in (part.gathered for part in parts):
            whole.add(gathered)
            whole.verdicts |= gathered.verdicts
            for key, outcome in gathered.outcomes.items():
                if outcome.fault:
                    self._left[key] = _FAULTS.get(outcome.fault, outcome.reason)
                elif (verdict := gathered.verdicts.get(key)) and not verdict.is_read:
                    self._left[key] = verdict.reason
        result.rescued_rows_before = sum(self._olds[r.file.key].rescued_rows for r in records)
        result.left = len(self._left)
        result.left_files = [
            FileProblem(self._session.source.url(key), _NOT_REPLAYED, why)
            for key, why in sorted(self._left.items())[:MOST_LISTED]
        ]
        self._tally.count(self._files, records, whole, commit)
