"""Begin a stream with the files that another loader has put in its table."""

import dataclasses
import itertools
import math
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from ingest_core.discovery.location import Source
from ingest_core.discovery.selection import Selection
from ingest_core.engine.backlog import Snapshot
from ingest_core.engine.session import FILES_A_NOTE, Session, open_session
from ingest_core.ledger.records import FileRecord, taken_over, unconfirmed
from ingest_core.operations.export import Exported, Fate, read_export, refusal
from ingest_core.options import Options, values
from ingest_core.results import MOST_LISTED, Takeover
from ingest_core.storage import FileInfo, canonical


def take_over(
    options: Options, export: Any, before: object, moved_from: str | None, is_dry: bool
) -> Takeover:
    cut_off_ns = _cut_off(before)
    if export is None and before is None:
        raise refusal("It is not said which files are loaded", "Give an export, or a cut-off time")
    with (
        open_session(options) as session,
        closing(Snapshot()) as listed,
        closing(Snapshot()) as told,
        tempfile.TemporaryFile() as spool,
    ):
        _refuse_unready(session)
        for selection in (session.selection(), _whole_folder(session)):
            for page in session.listing(selection).pages():
                listed.add(page)
        result = Takeover(session.checkpoint.store.root, is_dry)
        seeding = _Seeding(session, listed, told, moved_from, result)
        records = itertools.chain(seeding.exported(export, cut_off_ns), seeding.others(cut_off_ns))
        for some in itertools.batched(records, FILES_A_NOTE, strict=False):
            spool.write(msgspec.json.encode(some) + b"\n")  # a later row may yet be refused
        spool.seek(0)
        notes = (msgspec.json.decode(line, type=list[FileRecord]) for line in spool)
        # Even an empty note shows that the stream was told of the table's past.
        begun = session.recorded_options(), itertools.chain(notes, [[]]), seeding.taken_before_ns
        if not (is_dry or session.create(*begun)):
            raise refusal("Another run has just begun this stream", "Stop it, and check the table")
        return result


def _whole_folder(session: Session) -> Selection:
    """Another run may choose other files of it, as each COPY INTO does."""
    unset: dict[str, Any] = dict.fromkeys(("path_glob_filter", "modified_after", "modified_before"))
    options = dataclasses.replace(session.options, recursive_file_lookup=True, **unset)
    return Selection(Source(session.source), options, session.own_places)


@dataclasses.dataclass
class _Seeding:
    session: Session
    listed: Snapshot
    told: Snapshot
    """The files of the export so far."""
    moved_from: str | None
    result: Takeover
    newest_ns: int = 0
    taken_before_ns: int = dataclasses.field(default_factory=time.time_ns)

    def __post_init__(self) -> None:
        self._chosen = self.session.selection()

    def exported(self, export: Any, cut_off_ns: int) -> Iterator[FileRecord]:
        if export is None:
            return
        is_matched = False
        for row in read_export(self.session.options, export):
            key = self._key(row.path)
            if key not in self.told:
                self.told.add([FileInfo(key, 0, 0)])
                file = self.listed.get(key)
                is_matched |= file is not None
                if row.fate is Fate.PRESUMED and file and file.modified_ns >= cut_off_ns:
                    row = row._replace(fate=Fate.UNCONFIRMED)  # it may only have been discovered
                record = self._record(row, key, file)
                if file and record != taken_over(file):
                    self.taken_before_ns = min(self.taken_before_ns, file.modified_ns)
                yield from filter(None, [record])
        if not is_matched and self.listed.size()[0]:
            raise refusal(
                f"No file of the export is in {self.session.where}, so no path can be checked",
                "Correct the source or --moved-from, or give only a cut-off time",
            )

    def _key(self, path: str) -> str:
        """Databricks gives some paths percent-encoded."""
        roots = [*filter(None, [self.moved_from]), self.session.source.root]
        keys = [
            name[len(root) + 1 :]
            for name in map(_spelled, (path, unquote(path)))
            for root in map(_spelled, roots)
            if f"{name}/".startswith(f"{root}/")
        ]
        if not keys:
            raise refusal(
                f"The export has {path}, which is not in {self.session.source.root}",
                "Give Databricks' name for the source's folder as --moved-from, or leave other "
                "sources out of the export",
            )
        return next((key for key in keys if key in self.listed), keys[0])

    def _record(self, row: Exported, key: str, file: FileInfo | None) -> FileRecord | None:
        result = self.result
        if row.fate is Fate.NOT_LOADED or (row.fate is Fate.UNCONFIRMED and not file):
            result.waiting += len(self._chosen.choose(filter(None, [file])))
            return None
        if file is None:
            result.gone += 1
            return replace(taken_over(FileInfo(key, row.size or 0, 0)), cleaning="absent")
        if row.fate is Fate.UNCONFIRMED:
            result.set_aside += 1
            return unconfirmed(file, f"Databricks had it as {row.state or 'of unknown state'}")
        result.files += 1
        result.presumed += row.fate is Fate.PRESUMED
        self.newest_ns = max(self.newest_ns, file.modified_ns)
        is_overwritten = self.session.options.change_rule in (
            "append",
            "replace",
        ) and file.modified_ns / 10**9 > (row.committed_at or math.inf)
        if is_overwritten or row.size not in (None, file.size):  # so the next run sees a change
            return taken_over(FileInfo(key, row.size or file.size, 0))
        return taken_over(file)

    def others(self, cut_off_ns: int) -> Iterator[FileRecord]:
        result = self.result
        for file in itertools.chain.from_iterable(self.listed.pages()):
            if file.key in self.told:
                continue
            if cut_off_ns and not file.modified_ns:
                url = self.session.source.url(file.key)
                raise refusal(f"{url} has no modification time", "Give only an export")
            if file.modified_ns < cut_off_ns:
                result.files += 1
                yield taken_over(file)
                continue
            self.taken_before_ns = min(self.taken_before_ns, file.modified_ns)
            if not self._chosen.choose([file]):
                continue
            result.waiting += 1
            if file.modified_ns < self.newest_ns:
                result.passed_over += 1
                if result.passed_over <= MOST_LISTED:
                    result.passed_over_files.append(self.session.source.url(file.key))


def _spelled(place: str) -> str:
    """With the one name for its scheme. Nothing on this machine is looked at."""
    place = re.sub("^(dbfs|file):/+", "/", place)
    return canonical(place) if "://" in place else place.rstrip("/")


def _cut_off(before: object) -> int:
    try:
        seconds = 0 if before is None else datetime.fromisoformat(values.moment(before)).timestamp()
    except ValueError as error:
        raise refusal(f"{before!r} is no time", str(error).capitalize()) from None
    if seconds > time.time():
        raise refusal(f"{before} is in the future", "Give its zone, or it is taken as UTC")
    return round(seconds * 10**6) * 1000


def _refuse_unready(session: Session) -> None:
    if not session.is_fresh or session.pending_plan() is not None:
        raise refusal(
            f"The stream at {session.checkpoint.store.root} has begun",
            "Run it. If it has loaded nothing, you may delete that folder and take over again",
        )
    if not (session.sink.id or session.options.foreach_batch):
        raise refusal(f"There is no Delta table at {session.sink.store.root}", "Check the path")
