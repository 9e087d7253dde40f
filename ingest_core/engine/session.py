"""A stream's source, table, checkpoint and ledger, opened together and kept in step."""

import dataclasses
import errno
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from ingest_core.discovery.listing import Listing
from ingest_core.discovery.location import locate_source
from ingest_core.discovery.positions import Skips
from ingest_core.discovery.progress import Progress, read_progress, write_progress
from ingest_core.discovery.selection import Selection
from ingest_core.engine.error_boundary import report_internal_errors
from ingest_core.engine.foreign import refuse_foreign
from ingest_core.engine.merge_keys import validate_merge_keys
from ingest_core.engine.pool import Crew
from ingest_core.engine.shards import pages_on
from ingest_core.engine.symlinks import SymlinkResolver
from ingest_core.errors import CheckpointError, ConfigError, no_scratch_space
from ingest_core.formats import common_format
from ingest_core.ledger.cache import index_folder
from ingest_core.ledger.checkpoint import Checkpoint, refuse_forgotten
from ingest_core.ledger.index import Index
from ingest_core.ledger.ledger import Ledger, Terms
from ingest_core.ledger.manifest import encode_manifest
from ingest_core.ledger.records import Candidate, FileRecord, Receipt
from ingest_core.options import Options
from ingest_core.schema.conventions import Conventions, apply_options, merge_convention
from ingest_core.schema.versions import SchemaVersions
from ingest_core.sinks.delta import DeltaSink
from ingest_core.sinks.layout import DataFile, Layout, Removal
from ingest_core.storage import FileInfo, Store, canonical
from ingest_core.storage.base import url_in

FILES_A_NOTE = 5_000


@contextmanager
def open_session(
    options: Options, is_one_off: bool = False, moved_from: str = "", crew: Crew | None = None
) -> Iterator[Session]:
    """Opening writes nothing to the source, the table or the checkpoint.

    The options of a one-off operation are not recorded as the stream's.
    """
    with (
        report_internal_errors(options),
        index_folder(canonical(options.checkpoint_location)) as folder,
        closing(Index(folder)) as index,
    ):
        try:
            session = Session(options, index, is_one_off, moved_from, crew)
            session.sync()
            if not session.stream_id:
                refuse_foreign(session)
            yield session
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise no_scratch_space(error) from None


class Session:
    def __init__(
        self,
        options: Options,
        index: Index,
        is_one_off: bool,
        moved_from: str = "",
        crew: Crew | None = None,
    ) -> None:
        self.options = options
        self.terms = Terms(options.reading_digest(), options.change_rule)
        self.opened_at = int(time.time())
        self.has_saved_progress = False
        self.pending_conventions: Conventions = {}
        """Those of rows that a replay has read or retyped, and has yet to commit."""
        self._is_one_off = is_one_off
        self._are_merge_keys_valid = False
        self.given = options
        """`options` may also have the format that was found."""
        state = options.open_state(options.checkpoint_location)
        self.where = locate_source(options, state)
        self.source = self.where.store
        self.crew = Crew(1) if self.source.is_in_process else crew or Crew()
        self.token = uuid.uuid4().hex
        """By this, workers tell one run from another."""
        self.sink = DeltaSink(
            options.open_state(options.sink_location), options.name, options.partition_by
        )
        self.checkpoint = Checkpoint(
            state, options.name, moved_from or self.source.root, self.sink.store.root
        )
        self.ledger = Ledger(state, index)
        schemas = options.open_state(options.schema_location) if options.schema_location else state
        self.schema_versions = SchemaVersions(schemas, self.source.root, lambda: self.roots)
        written = [self.sink.store.address(), state.address()]
        for place in filter(
            None, (options.bad_records_path, options.foreach_batch and options.table)
        ):
            written.append(options.open_state(place).address())
        self.own_places = [*written, schemas.address(), str(index.folder.parent.resolve())]
        if self.source.address() in written:
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"{self.source.root} is both the source and the table, checkpoint or "
                "bad_records_path. Give each its own folder.",
            )
        inside_table = self.sink.store.root + "/"
        for root in (state.root + "/", schemas.root + "/_schemas"):
            if root.startswith(inside_table) and not root.startswith(inside_table + "_"):
                raise ConfigError(
                    "CF_INVALID_OPTION",
                    f"VACUUM would delete {root}, which is inside the table. Keep the stream's "
                    "state outside it, or under a folder whose name starts with _.",
                )

    def sync(self) -> None:
        """Read the table, see that the checkpoint is its own, and level the ledger with it."""
        # A run writes its checkpoint before it commits, so in this order a race shows no loss.
        self.sink.refresh()
        self.checkpoint.load()
        identity = self.checkpoint.identity
        if identity and identity.table_id and self.sink.id is None:
            self.sink.refresh()
        self.checkpoint.check_table(self.sink.id, self.sink.head)
        try:
            self.ledger.catch_up(identity, self.sink.head)
        except CheckpointError:
            self.sink.refresh()
            if self.sink.head == self.ledger.head:
                raise
            self.sync()  # another run has gone so far ahead as to compact the log
        if identity and identity.table_id and self.options.format is None:
            self.options = dataclasses.replace(self.options, format=identity.format)

    def catch_up(self) -> None:
        self.sync()
        self.schema_versions.refresh()

    @property
    def stream_id(self) -> str:
        return self.checkpoint.identity.stream_id if self.checkpoint.identity else ""

    @property
    def is_fresh(self) -> bool:
        """Whether the stream has neither a batch, nor notes of what was there before it."""
        identity = self.checkpoint.identity
        return not (self.ledger.head.batch or (identity and identity.exclusion_notes))

    @property
    def conventions(self) -> Conventions:
        """Each column's established decimal mark or date order."""
        pending, stored = self.pending_conventions, self.ledger.totals.conventions
        return {**pending, **{p: merge_convention(pending.get(p, 0), c) for p, c in stored.items()}}

    def find_changed_conventions(self, results: Iterable[Conventions]) -> dict[str, int]:
        """Return what a commit must store. Only an option can retract an established one."""
        stored = self.ledger.totals.conventions
        merged = dict(stored)
        for conventions in results:
            merged |= {p: merge_convention(merged.get(p, 0), new) for p, new in conventions.items()}
        final = merged if self._is_one_off else apply_options(merged, self.options.notation)
        return {path: new for path, new in final.items() if new != stored.get(path)}

    def progress(self) -> Progress:
        progress = read_progress(self.checkpoint.store, self.stream_id)
        if progress.batch > self.ledger.head.batch:
            self.sync()
        return progress if progress.batch <= self.ledger.head.batch else Progress()

    def save_progress(self, progress: Progress) -> None:
        whose = replace(progress, stream_id=self.stream_id, batch=self.ledger.head.batch)
        write_progress(self.checkpoint.store, whose)
        self.has_saved_progress = True

    @cached_property
    def archive(self) -> Store:
        return self.options.open_source(str(self.options.move_destination))

    def selection(self, with_archive: bool = True) -> Selection:
        own = self.own_places
        if self.options.move_destination and with_archive:  # a link in the source may lead there
            own = [*own, self.archive.address()]
        return Selection(self.where, self.options, own)

    def listing(self, selection: Selection, skips: Skips | None = None) -> Listing:
        if cluster := self.crew.cluster:
            pages = partial(pages_on, cluster, self.token, self.options, self.source)
            return Listing(selection, skips, pages)
        return Listing(selection, skips)

    @cached_property
    def symlinks(self) -> SymlinkResolver:
        return SymlinkResolver(self.source, self.ledger)

    def candidates(self, files: Sequence[FileInfo], redirect: bool = False) -> list[Candidate]:
        """For `redirect`, see `SymlinkResolver.deduplicate`."""
        found = self.ledger.candidates(files, self.terms)
        return self.symlinks.deduplicate(found, self.terms, redirect)

    @property
    def roots(self) -> list[str]:
        """Where the source is and has been, the longest first."""
        earlier = self.checkpoint.identity.earlier_sources if self.checkpoint.identity else []
        return sorted({self.source.root, *earlier}, key=len)[::-1]

    def urls_of(self, key: str) -> list[str]:
        """All that a file has been called in `_source_file`."""
        return [url_in(root, key) for root in self.roots]

    def get_key(self, url: str, roots: Sequence[str] = ()) -> str | None:
        """Return the key for a value of `_source_file`, or None if it is outside the source."""
        for root in roots or self.roots:
            if url == root or url.startswith(root.rstrip("/") + "/"):
                return url[len(root.rstrip("/")) + 1 :]
        return None

    def settle_format(self, files: Sequence[Candidate]) -> None:
        if self.options.format is None:
            names = (self.source.name(candidate.file.key) for candidate in files)
            self.options = dataclasses.replace(
                self.options, format=common_format(names, self.source.root)
            )

    def validate_options(self) -> None:
        """Refuse options that contradict the recorded ones or the table's rows."""
        identity = self.checkpoint.identity
        refuse_forgotten(self.given, identity)
        # With batches and no identity, the checkpoint is being recovered.
        if not self._are_merge_keys_valid and (identity or not self.sink.head.batch):
            validate_merge_keys(self.given, identity.options if identity else {}, self.sink)
            self._are_merge_keys_valid = True

    def recorded_options(self) -> dict[str, Any]:
        self.validate_options()
        locations = {"source": str(self.where), "table": canonical(str(self.options.table))}
        if self.options.checkpoint:
            locations["checkpoint"] = self.checkpoint.store.root
        for name in ("schema_location", "bad_records_path"):
            if place := getattr(self.options, name):
                locations[name] = canonical(str(place))
        options = self.given.to_dict() | locations
        options.pop("reset_options", None)
        return options

    def begin(self) -> None:
        """See that the checkpoint exists and is current."""
        identity = self.checkpoint.identity
        options = identity.options if identity and self._is_one_off else self.recorded_options()
        if identity is None:
            pages = () if self.options.include_existing_files else self._everything()
            self.create(options, ([FileRecord(f, "excluded") for f in page] for page in pages))
        self.checkpoint.record(options, self.sink.id, self.options.format)

    def create(
        self,
        options: dict[str, Any],
        notes: Iterable[list[FileRecord]],
        taken_before_ns: int | None = None,
    ) -> bool:
        """Begin the stream with notes of the files to leave out. False if another run began it."""
        notes_id, count = uuid.uuid4().hex, 0
        for records in notes:
            self.ledger.log.write_note(notes_id, records)
            count += 1
        self.checkpoint.create(notes_id, options, count, taken_before_ns)
        self.sync()
        return bool(self.checkpoint.identity and self.checkpoint.identity.ledger_id == notes_id)

    def _everything(self) -> Iterator[list[FileInfo]]:
        files: dict[str, FileInfo] = {}  # a listing may give a file twice, and a note must not
        for page in self.listing(self.selection()).pages():
            files |= {file.key: file for file in page}
            if len(files) >= FILES_A_NOTE:
                yield list(files.values())
                files = {}
        if files:
            yield list(files.values())

    def amend(self, receipt: Receipt, insist: bool = False) -> bool:
        """Commit a batch that has no rows. False if another batch has that place.

        To `insist` takes the place from a batch that is only planned, whose files then wait.
        """
        self.checkpoint.load()
        self.begin()
        ledger = self.ledger
        if self.sink.head == ledger.head and (
            ledger.log.claim_plan(ledger.head.batch + 1, []) or insist
        ):
            return bool(self.commit(receipt))
        self.sync()
        return False

    def commit(
        self,
        receipt: Receipt,
        files: Sequence[DataFile] = (),
        layout: Layout | None = None,
        removal: Removal | None = None,
    ) -> bool | None:
        """Whether the table took it as the next batch. None if that is past knowing."""
        commit, receipt = self.ledger.log.write_receipt(self.ledger.head, receipt)
        manifest = encode_manifest(commit.batch, receipt.records, self.source.root)
        origin = self.checkpoint.origin(self.ledger.totals.conventions | receipt.conventions)
        if self.sink.commit(commit, files, layout, removal, origin, manifest):
            self.ledger.advance(commit, receipt)
            return True
        self.sync()
        return self.ledger.holds(commit)

    def note(self, records: list[FileRecord]) -> None:
        assert self.checkpoint.identity is not None
        self.ledger.log.write_note(self.checkpoint.identity.ledger_id, records)
        self.ledger.catch_up(self.checkpoint.identity, self.ledger.head)

    def pending_plan(self) -> list[FileInfo] | None:
        """The files of the next batch, if some run has already fixed them."""
        batch = self.ledger.head.batch + 1
        plan = self.ledger.log.plan(batch) if self.checkpoint.identity else None
        if plan is None or self.ledger.log.plan(batch + 1) is None:
            return plan
        # A batch is planned only once the one before it is committed.
        self.sync()
        if self.ledger.head.batch >= batch:
            return self.pending_plan()
        raise CheckpointError(
            "CF_CHECKPOINT_MISMATCH",
            f"{self.checkpoint.store.root} shows that batch {batch} was committed, but "
            f"{self.sink.store.root} has no record of it: its log was rolled back, or the "
            "stream's transaction expired. Restore the table's log, or load into a new table.",
        )
