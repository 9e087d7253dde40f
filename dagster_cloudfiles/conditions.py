"""Keep automation conditions from waiting for a landing zone, which no run updates."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from dagster_cloudfiles.declaration import find_declaration


def ignore_landing_zone(asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """Return a copy whose present and future automation conditions do not wait for it."""
    declaration = find_declaration(asset)
    if declaration is None or declaration.landing_zone is None:
        return asset
    specs = [_adjust_condition(spec, declaration.landing_zone) for spec in asset.specs]
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return _LandingZoneConsumer(**{**asset.get_attributes_dict(), "specs": specs})


class _LandingZoneConsumer(dg.AssetsDefinition):
    """`post_processing` in YAML and `dg.map_asset_specs` set conditions on a copy of an asset."""

    @staticmethod
    def dagster_internal_init(**attributes: Any) -> dg.AssetsDefinition:
        """Dagster makes each copy through this method."""
        return ignore_landing_zone(dg.AssetsDefinition.dagster_internal_init(**attributes))


def _adjust_condition(spec: dg.AssetSpec, landing_zone: dg.AssetKey) -> dg.AssetSpec:
    if (condition := spec.automation_condition) is None:
        return spec
    selection = dg.AssetSelection.assets(landing_zone)
    for blocking in list(_find_blocking_conditions(condition)):
        if str(selection) not in blocking.name:  # which lists what it ignores
            condition = condition.replace(blocking, blocking.ignore(selection))
    return spec.replace_attributes(automation_condition=condition)


def _find_blocking_conditions(condition: dg.AutomationCondition[Any]) -> Iterator[Any]:
    """Yield the parts that wait for every dependency, as in `on_cron` and `on_missing`.

    `any_deps_updated` is kept, so an event reported on the landing zone still triggers `eager`.
    """
    if condition.name.startswith("ALL_DEPS_MATCH") or condition.get_label() == "any_deps_missing":
        yield condition
    else:
        for child in condition.children:
            yield from _find_blocking_conditions(child)
