"""Automation conditions on an asset that has a landing zone."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import yaml
from dagster.components.testing import create_defs_folder_sandbox

from dagster_cloudfiles import CloudFilesComponent, build_landing_zone_spec
from tests.support.dagster_runs import KEY, orders

ON_CRON = {"automation_condition": "{{ dg.AutomationCondition.on_cron('@hourly') }}"}
START = datetime(2027, 1, 1, 0, 30, tzinfo=UTC)


class Evaluator:
    def __init__(self, defs):
        self.defs, self.instance, self.cursor = defs, dg.DagsterInstance.ephemeral(), None

    def count_requests(self, minutes):
        result = dg.evaluate_automation_conditions(
            self.defs,
            self.instance,
            cursor=self.cursor,
            evaluation_time=START + timedelta(minutes=minutes),
        )
        self.cursor = result.cursor
        return result.get_num_requested(KEY)


@pytest.mark.parametrize("section", ["asset", "post_processing"])
def test_on_cron_in_yaml_fires_at_each_cron_tick(local, section):
    attributes = {"source": local.source, "table": local.table, "asset": {"key": "bronze/orders"}}
    document = {"type": "dagster_cloudfiles.CloudFilesComponent", "attributes": attributes}
    if section == "asset":
        attributes["asset"] |= ON_CRON
    else:
        document[section] = {"assets": [{"target": "*", "attributes": ON_CRON}]}

    with create_defs_folder_sandbox() as sandbox:
        path = sandbox.scaffold_component(CloudFilesComponent)
        (path / "defs.yaml").write_text(yaml.safe_dump(document))
        with sandbox.build_all_defs() as defs:
            evaluator = Evaluator(defs)
            counts = [evaluator.count_requests(minutes) for minutes in (0, 31, 32, 91)]

    assert counts == [0, 1, 0, 1]


def test_on_cron_still_waits_for_other_dependencies(local):
    landing = build_landing_zone_spec(local.stream())
    condition = dg.AutomationCondition.on_cron("@hourly")
    asset = orders(
        local.stream(),
        landing_zone=landing,
        deps=["rates"],
        automation_condition=condition,
        resource_key=None,
    )
    evaluator = Evaluator([asset, landing, dg.AssetSpec("rates")])
    assert [evaluator.count_requests(minutes) for minutes in (0, 31)] == [0, 0]

    evaluator.instance.report_runless_asset_event(dg.AssetMaterialization("rates"))

    assert evaluator.count_requests(32) == 1


def test_eager_fires_on_an_event_of_the_landing_zone(local):
    landing = build_landing_zone_spec(local.stream())
    condition = dg.AutomationCondition.eager()
    asset = orders(
        local.stream(), landing_zone=landing, automation_condition=condition, resource_key=None
    )
    evaluator = Evaluator([asset, landing])
    assert evaluator.count_requests(0) == 0

    evaluator.instance.report_runless_asset_event(dg.AssetMaterialization(landing.key))

    assert evaluator.count_requests(1) == 1
