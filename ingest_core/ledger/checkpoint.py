"""Whose checkpoint this is, and the refusal of one that belongs elsewhere."""

import time
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from ingest_core.errors import CheckpointError
from ingest_core.ledger.records import FORMAT_VERSION, Commit, Identity, Origin, damaged, decode
from ingest_core.options import ACCESS_OPTIONS, OPTIONS, Options
from ingest_core.options.changes import check_options_not_omitted
from ingest_core.storage import StateStore

_IDENTITY = "stream.json"


def read_identity(store: StateStore) -> Identity | None:
    content = store.get(_IDENTITY)
    return None if content is None else _decode(content, store)


def write_identity(store: StateStore, identity: Identity) -> None:
    store.put(_IDENTITY, _encode(identity))


def _decode(content: bytes, store: StateStore) -> Identity:
    version = decode(content, dict[str, Any], store.url(_IDENTITY)).get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise CheckpointError(
            "CF_CHECKPOINT_TOO_NEW",
            f"{store.root} has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade cloudfiles-ingest.",
        )
    identity = decode(content, Identity, store.url(_IDENTITY))
    try:
        if identity.format is not None:
            OPTIONS["format"].read(identity.format)
    except ValueError:
        raise damaged(store.url(_IDENTITY), "names no known format") from None
    return identity


def refuse_forgotten(options: Options, identity: Identity | None) -> None:
    """Refuse options that omit a recorded filter, reading option, transform or merge."""
    if identity:
        check_options_not_omitted(options, identity.options)


class Checkpoint:
    """Nothing is written until there is something to record, so a mistyped source binds nothing."""

    def __init__(self, store: StateStore, name: str, source: str, table: str) -> None:
        self.store = store
        self.identity: Identity | None = None
        self._name = name
        self._source = source
        self._table = table

    def load(self) -> None:
        self._adopt(read_identity(self.store))

    def create(
        self, id: str, options: dict[str, Any], exclusion_notes: int, taken_before_ns: int | None
    ) -> None:
        """Begin the stream, or join the racing run that just did. `id` is that of the notes."""
        mine = Identity(
            FORMAT_VERSION,
            id,
            self._name,
            self._source,
            options,
            exclusion_notes=exclusion_notes,
            began_at=time.time(),
            taken_before_ns=taken_before_ns,
        )
        if old := self.identity:  # its queue has been set up, and is named after it
            write_identity(self.store, replace(mine, stream_id=old.stream_id, notes_id=id))
            return
        self._adopt(_decode(self.store.claim(_IDENTITY, _encode(mine)), self.store))

    def record(self, options: dict[str, Any], table_id: str | None, format: str | None) -> None:
        assert self.identity is not None
        table_id = self.identity.table_id or table_id
        current = replace(
            self.identity,
            format_version=FORMAT_VERSION,
            options=options,
            table_id=table_id,
            format=format,
        )
        if current != self.identity:
            write_identity(self.store, current)
            self.identity = current

    def origin(self, conventions: dict[str, int]) -> str:
        """For the table's log, from which a lost checkpoint can then be rebuilt."""
        assert self.identity is not None
        options = {k: v for k, v in self.identity.options.items() if k not in ACCESS_OPTIONS}
        fields = asdict(replace(self.identity, options=options))
        return msgspec.json.encode(Origin(**fields, conventions=conventions)).decode()

    def _adopt(self, identity: Identity | None) -> None:
        if self.identity and (identity and identity.stream_id) != self.identity.stream_id:
            raise CheckpointError(
                "CF_CHECKPOINT_MISMATCH",
                f"The checkpoint at {self.store.root} was deleted or replaced during this run, "
                "which has stopped. Run again.",
            )
        if identity and identity.name != self._name:
            raise CheckpointError(
                "CF_CHECKPOINT_MISMATCH",
                f'{self.store.root} belongs to the stream "{identity.name}", not "{self._name}". '
                "Use that name, or give this stream its own checkpoint.",
            )
        if identity and identity.source != self._source:
            raise CheckpointError(
                "CF_SOURCE_DIRECTORY_CHANGED",
                f'Stream "{self._name}" at {self.store.root} loads {identity.source}, not '
                f"{self._source}. If it has moved, run `ingest relocate TABLE SOURCE`. To feed the "
                "table from a second source, give that stream its own name and checkpoint.",
            )
        self.identity = identity

    def check_table(self, table_id: str | None, head: Commit) -> None:
        if self.identity is None and head.batch:
            raise CheckpointError(
                "CF_CHECKPOINT_MISSING",
                f'{self._table} already holds batch {head.batch} of stream "{self._name}", but '
                f"there is no checkpoint at {self.store.root}. Loading now would double every "
                "row. Restore the checkpoint or point to where it is, rebuild it with "
                f"`ingest recover {self._table}`, or give a new stream its own name.",
            )
        if self.identity and self.identity.table_id not in (None, table_id):
            fault = "is another table" if table_id else "holds no table"
            raise CheckpointError(
                "CF_CHECKPOINT_MISMATCH",
                f"The checkpoint at {self.store.root} belongs to the table with id "
                f"{self.identity.table_id}, but {self._table} {fault}. The files it records "
                "would be skipped. Point to the right table, keep foreach_batch as it was, or use "
                "a new checkpoint. With that, `ingest recover` adopts any rows that the table has "
                "of the source's files, and a run loads the others.",
            )


def _encode(identity: Identity) -> bytes:
    return msgspec.json.format(msgspec.json.encode(identity))
