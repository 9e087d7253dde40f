"""The numbered history of a stream's schema, under `_schemas/`."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from ingest_core.errors import CheckpointError
from ingest_core.schema.types import Struct, struct_from_json, to_json
from ingest_core.storage import StateStore
from ingest_core.storage.seals import is_intact, sealed

_LOG = logging.getLogger(__name__)
_FOLDER = "_schemas"
_PROPOSAL = "_proposed_schema"
_PLACEHOLDER = "_placeholder_table"


@dataclass(frozen=True)
class SchemaVersion:
    number: int
    schema: Struct
    saved_at: str
    caused_by: str | None


class SchemaVersions:
    def __init__(self, store: StateStore, source: str, roots: Callable[[], Sequence[str]]) -> None:
        """`roots` gives all the places where the source has been."""
        self._store = store
        self._source = source
        self._roots = roots
        self.latest: SchemaVersion | None = None

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in self._store.names(_FOLDER) if name.isdecimal())

    @property
    def _next(self) -> int:
        return 0 if self.latest is None else self.latest.number + 1

    def refresh(self) -> None:
        if (numbers := self._numbers()) and numbers[-1] >= self._next:
            self.latest = self._get(numbers[-1])

    def all(self) -> list[SchemaVersion]:
        self.refresh()
        return list(map(self._get, self._numbers()))

    def save(self, schema: Struct, caused_by: str | None) -> None:
        """Add a version. If another run added that version first, `latest` becomes theirs."""
        key = f"{_FOLDER}/{self._next}"
        held = self._store.claim(key, self._encode(schema, caused_by))
        self.latest = self._decode(self._next, key, held)
        _LOG.debug("Stored schema version %d", self.latest.number)

    def save_placeholder(self, columns: str) -> None:
        """Record the `columns`, as DDL, of a table that is created from a header alone."""
        self._store.put(_PLACEHOLDER, columns.encode())

    def get_placeholder(self) -> str:
        return (self._store.get(_PLACEHOLDER) or b"").decode(errors="replace")

    def propose(self, schema: Struct, caused_by: str) -> None:
        """Keep what the next version would be, for a user to accept."""
        self._store.put(_PROPOSAL, self._encode(schema, caused_by))

    def withdraw(self) -> None:
        self._store.delete(_PROPOSAL)

    def proposal(self) -> SchemaVersion | None:
        content = self._store.get(_PROPOSAL)
        return None if content is None else self._decode(self._next, _PROPOSAL, content)

    def _get(self, number: int) -> SchemaVersion:
        key = f"{_FOLDER}/{number}"
        return self._decode(number, key, self._store.get(key) or b"")

    def _encode(self, schema: Struct, caused_by: str | None) -> bytes:
        document = {
            "source": self._source,
            "saved_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "caused_by": caused_by,
            "schema": to_json(schema, origins=True),
        }
        return sealed(json.dumps(document).encode())

    def _decode(self, number: int, key: str, content: bytes) -> SchemaVersion:
        url = self._store.url(key)
        try:
            document = json.loads(content if is_intact(content) else b"")
            schema, source = struct_from_json(document["schema"]), document["source"]
            version = SchemaVersion(number, schema, document["saved_at"], document["caused_by"])
        except ValueError, KeyError, TypeError:
            raise CheckpointError(
                "CF_CHECKPOINT_DAMAGED",
                f"{url} is not a schema that cloudfiles-ingest wrote. Restore it from a backup, "
                "or point schema_location at an empty folder: the table's own columns are kept.",
            ) from None
        if source not in self._roots():
            raise CheckpointError(
                "CF_SCHEMA_LOCATION_IN_USE",
                f"{url} describes {source}, not {self._source}. "
                "Give each stream its own schema_location.",
            )
        return version
