"""An asset whose materialisation is one run of a stream."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from dagster_cloudfiles.checks import RescueLimit, check_specs
from dagster_cloudfiles.conditions import ignore_landing_zone
from dagster_cloudfiles.declaration import Declaration
from dagster_cloudfiles.replay import REPLAY_CONFIG
from dagster_cloudfiles.resource import resource_of
from dagster_cloudfiles.specs import CloudFilesTranslator, Key, overridden
from ingest_core import Stream

_SPEC_ATTRIBUTES = {*inspect.signature(dg.AssetSpec).parameters, "key_prefix"}


def cloudfiles_assets(
    stream: Stream,
    *,
    key: Key | None = None,
    resource_key: str | None = "cloudfiles",
    translator: CloudFilesTranslator | None = None,
    landing_zone: dg.AssetSpec | None = None,
    max_rescued_rows: int | str = 0,
    io_manager_key: str | None = None,
    **options: Any,
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Make the stream's table an asset, whose body must `yield from cloudfiles.run(context)`.

    Args:
        stream: What to load.
        key: The asset's key, in which `/` separates the parts. Unless set, the table's name.
        resource_key: The name of the `CloudFilesResource` in the definitions. None if it has none.
        translator: Gives the spec that the other arguments amend.
        landing_zone: From `build_landing_zone_spec`. It becomes upstream of the asset.
        max_rescued_rows: How many of a materialisation's rows may have rescued data before its
            check fails: a number, or a share such as `2%`.
        io_manager_key: By which downstream assets load the table.
        options: Those of `dg.AssetSpec`, such as `group_name`, `deps` and `skippable`, and those
            of `dg.multi_asset`, such as `retry_policy` and `pool`.
    """
    attributes = {name: options.pop(name) for name in options.keys() & _SPEC_ATTRIBUTES}
    spec = (translator or CloudFilesTranslator()).get_asset_spec(stream)
    spec = overridden(spec, key=key, **attributes)
    if landing_zone:
        spec = spec.merge_attributes(deps={landing_zone.key} - {d.asset_key for d in spec.deps})
    if io_manager_key:
        spec = spec.with_io_manager_key(io_manager_key)
    limit = RescueLimit(max_rescued_rows)
    upstream = landing_zone.key if landing_zone else None
    is_skippable = spec.skippable and not spec.partitions_def  # a partition would stay missing
    options.setdefault("name", spec.key.to_python_identifier())
    checks = [*check_specs(spec.key, limit), *options.pop("check_specs", ())]

    def define(body: Callable[..., Any]) -> dg.AssetsDefinition:
        has_config = "config_schema" in options or "config" in inspect.signature(body).parameters
        declaration = Declaration(
            stream, resource_key, limit, upstream, is_skippable, not has_config
        )
        given: dict[str, Any] = (
            options if has_config else options | {"config_schema": REPLAY_CONFIG}
        )
        asset = dg.multi_asset(specs=[spec], check_specs=checks, can_subset=True, **given)
        return ignore_landing_zone(asset(declaration.attached_to(body)))

    return define


def build_cloudfiles_asset(
    stream: Stream, *, resource_key: str | None = "cloudfiles", **options: Any
) -> dg.AssetsDefinition:
    """The stream's table as an asset. The arguments are those of `cloudfiles_assets`."""

    def load(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from resource_of(context, resource_key).run(context)

    needed = {resource_key, *options.pop("required_resource_keys", ())} - {None}
    define = cloudfiles_assets(
        stream, resource_key=resource_key, required_resource_keys=needed, **options
    )
    return define(load)
