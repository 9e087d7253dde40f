"""Find which asset of a definition a stream loads."""

import dagster as dg

from dagster_cloudfiles.specs import CloudFilesTranslator, Key, parse_asset_key
from ingest_core import Stream


def resolve_asset_key(
    context: dg.AssetExecutionContext, stream: Stream, asset_key: Key | None
) -> dg.AssetKey | None:
    """Return `asset_key`, the only asset, or the asset with the URI or name of the table.

    Returns None if that is ambiguous but Dagster materializes every asset regardless.

    Raises:
        dg.Failure: If it is ambiguous otherwise, or `asset_key` is not in the definition.
    """
    definition = context.assets_def
    specs = definition.specs_by_key
    keys: set[dg.AssetKey] = {*definition.node_keys_by_output_name.values()}
    if asset_key is not None:
        matches = keys & {parse_asset_key(asset_key)}
    elif len(keys) == 1:
        matches = keys
    else:
        table = str(stream.table).rstrip("/")
        name = CloudFilesTranslator().get_asset_spec(stream).key.path[-1]
        matches = {key for key in keys if key in specs and _get_uri(specs[key]) == table}
        matches = matches or {key for key in keys if key.path[-1] == name}
    if len(matches) == 1:
        return matches.pop()
    choices = ", ".join(sorted(key.to_user_string() for key in keys))
    cause = f"Cannot tell which asset the table {stream.table} is"
    if asset_key is not None:
        cause = f"Invalid asset_key {asset_key!r}"
    message = f"{cause}. Pass one of these to cloudfiles.run as asset_key: {choices}."
    outputs = [definition.op.output_def_named(name) for name in definition.node_keys_by_output_name]
    if asset_key is None and all(o.is_required and o.dagster_type.is_nothing for o in outputs):
        context.log.warning("%s Until then, the materializations have no metadata.", message)
        return None
    raise dg.Failure(
        f"CF_INVALID_OPTION: {message}", metadata={"code": "CF_INVALID_OPTION"}, allow_retries=False
    )


def _get_uri(spec: dg.AssetSpec) -> str:
    uri = spec.metadata.get("dagster/uri", "")
    return str(getattr(uri, "value", uri)).rstrip("/")
