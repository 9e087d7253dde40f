"""Several streams in one `multi_asset`."""

from pathlib import Path

import dagster as dg
import pytest

from dagster_cloudfiles import CloudFilesResource
from tests.support.dagster_runs import materialize
from tests.support.zones import ids


@pytest.fixture
def zones(local):
    zones = {"a": local.fresh(), "b": local.fresh()}
    for row_count, zone in enumerate(zones.values(), 1):
        zone.land("1.json", ids(*range(row_count)))
    return zones


def build_asset(zones, match_by=None, can_subset=False):
    specs = [
        dg.AssetSpec(
            ["bronze", name],
            metadata={"dagster/uri": zone.table} if match_by == "uri" else None,
            skippable=can_subset,
        )
        for name, zone in zones.items()
    ]

    @dg.multi_asset(specs=specs, can_subset=can_subset)
    def bronze(context: dg.AssetExecutionContext, cloudfiles: CloudFilesResource):
        for name, zone in reversed(zones.items()):
            asset_key = f"bronze/{name}" if match_by == "argument" else None
            yield from cloudfiles.run(context, zone.stream(), asset_key=asset_key)

    return bronze


def get_rows_added(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        e.asset_key.path[-1]: getattr(e.metadata.get("rows_added"), "value", None) for e in events
    }


@pytest.mark.parametrize("match_by", ["argument", "uri", "name"])
def test_each_stream_materializes_its_own_asset(zones, match_by):
    if match_by == "name":
        for name, zone in zones.items():
            zone.table = f"{zone.root}/{name}"

    result = materialize(build_asset(zones, match_by))

    assert (result.success, get_rows_added(result)) == (True, {"a": 1, "b": 2})


@pytest.mark.parametrize("match_by", ["argument", "uri"])
def test_stream_of_an_unselected_asset_is_not_run(zones, match_by):
    result = materialize(build_asset(zones, match_by, can_subset=True), selection=["bronze/a"])

    assert (result.success, get_rows_added(result)) == (True, {"a": 1})
    assert not Path(zones["b"].table).exists()


def test_streams_that_match_no_asset_load_and_materialize_without_metadata(zones):
    result = materialize(build_asset(zones))

    assert (result.success, get_rows_added(result)) == (True, {"a": None, "b": None})
    assert [zone.ids() for zone in zones.values()] == [[0], [0, 1]]


def test_stream_that_matches_no_skippable_asset_is_refused_before_it_loads(zones):
    result = materialize(build_asset(zones, can_subset=True))

    assert "asset_key" in result.failure_data_for_node("bronze").user_failure_data.description
    assert not any(Path(zone.table).exists() for zone in zones.values())
