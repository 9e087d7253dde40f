"""How a stream's table and source appear in the asset graph."""

import re
from collections.abc import Sequence
from typing import Any

import dagster as dg

from ingest_core import Stream

type Key = str | Sequence[str] | dg.AssetKey

_KINDS = {"s3": "s3", "azure": "azure", "gcs": "gcs"}


class CloudFilesTranslator:
    """Subclass it to give many streams' assets their keys, groups or owners by one rule."""

    def get_asset_spec(self, stream: Stream) -> dg.AssetSpec:
        return dg.AssetSpec(
            key=_name(stream),
            description=f"The files in `{stream.source}`, each loaded once into `{stream.table}`.",
            kinds={"deltalake"},
            metadata={
                "dagster/uri": str(stream.table),
                "source": str(stream.source),
                "options": dg.MetadataValue.json(stream.to_dict()),
            },
            skippable=True,
        )


def build_landing_zone_spec(
    stream: Stream, *, key: Key | None = None, **attributes: Any
) -> dg.AssetSpec:
    """The stream's source, as an external asset. `attributes` are those of `dg.AssetSpec`."""
    spec = dg.AssetSpec(
        key=["landing", _name(stream)],
        description=f"The files that land in `{stream.source}`.",
        kinds={_KINDS.get(stream.source_kind, "file")},
        metadata={"dagster/uri": str(stream.source)},
    )
    return overridden(spec, key=key, **attributes)


def parse_asset_key(key: Key) -> dg.AssetKey:
    """In a string, `/` separates the parts."""
    if isinstance(key, str):
        return dg.AssetKey.from_user_string(key)
    return dg.AssetKey.from_coercible(key)


def overridden(spec: dg.AssetSpec, **attributes: Any) -> dg.AssetSpec:
    """Metadata and tags are added to the spec's own. Other attributes replace theirs."""
    given = {name: value for name, value in attributes.items() if value is not None}
    if "key" in given:
        given["key"] = parse_asset_key(given["key"])
    if prefix := given.pop("key_prefix", None):
        given["key"] = dg.AssetKey.from_coercible(given.get("key", spec.key)).with_prefix(prefix)
    added = {name: given.pop(name) for name in ("metadata", "tags") if name in given}
    return spec.replace_attributes(**given).merge_attributes(**added)


def _name(stream: Stream) -> str:
    """The table's own name, and the stream's where several may feed the table."""
    name = str(stream.table).rstrip("/").rpartition("/")[2]
    name += "" if stream.name == "default" else f"_{stream.name}"
    return re.sub(r"\W", "_", name, flags=re.ASCII)
