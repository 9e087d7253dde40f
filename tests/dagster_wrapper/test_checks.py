import dagster as dg
import pytest

from tests.support.dagster_runs import checks, materialize, materialized, orders
from tests.support.zones import ids


@pytest.mark.parametrize(
    ("limit", "passes"), [(0, False), (1, True), ("24.9%", False), ("25%", True)]
)
def test_rescued_rows_are_held_to_the_threshold(local, limit, passes):
    local.land("a.json", ids(1, 2, 3, "four"))

    result = materialize(orders(local.stream(schema="id INT"), max_rescued_rows=limit))

    assert result.success
    assert checks(result) == {"no_rescued_rows": passes, "no_files_set_aside": True}


@pytest.mark.slow
@pytest.mark.parametrize("skippable", [True, False])
def test_rescue_check_judges_the_latest_rows_until_there_are_newer(local, instance, skippable):
    def passes():
        asset = orders(local.stream(schema="id INT"), skippable=skippable)
        return checks(materialize(asset, instance=instance))["no_rescued_rows"]

    local.land("a.json", ids(1))
    assert passes()
    local.land("b.json", ids("two"))
    local.run(schema="id INT")  # by another hand
    assert [passes(), passes()] == [False, False]
    local.land("c.json", ids(3))
    assert [passes(), passes()] == [True, True]


def test_file_set_aside_keeps_its_check_red_until_it_is_mended(local, instance):
    asset = orders(local.stream())
    local.land("a.json", ids(1))
    path = local.land("b.json", "[{")
    assert not checks(materialize(asset, instance=instance))["no_files_set_aside"]

    local.land("c.json", ids(3))
    result = materialize(asset, instance=instance)
    [red] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert [record.data["path"] for record in red.metadata["files"].records] == [path]

    local.land("b.json", ids(2))
    assert all(checks(materialize(asset, instance=instance)).values())


def test_checks_run_without_loading_and_loading_without_checks(local, instance):
    asset = orders(local.stream())
    local.land("a.json", ids(1))

    only_checks = materialize(asset, selection=dg.AssetSelection.all_asset_checks())
    assert (len(checks(only_checks)), local.keys("table")) == (2, [])

    result = materialize(asset, selection=dg.AssetSelection.all().without_checks())
    assert (materialized(result), checks(result)) == (["orders"], {})


def test_wrong_threshold_is_refused(local):
    with pytest.raises(dg.DagsterInvalidDefinitionError, match="max_rescued_rows"):
        orders(local.stream(), max_rescued_rows=0.5)
