"""The example project under a real daemon, seen through the API that the UI uses."""

import pytest

from tests.support.deployments import deployed, eventually
from tests.support.zones import ids

MATERIALIZATIONS = """query($path: [String!]!) { assetOrError(assetKey: {path: $path}) {
  ... on Asset { assetMaterializations { metadataEntries {
    label ... on IntMetadataEntry { intValue } } } } } }"""


@pytest.mark.slow
def test_uploads_reach_delta_through_sqs_and_a_new_column_and_run_what_is_downstream(tmp_path):
    with deployed("dagster", tmp_path / "data") as dagster:

        def total(layer, label):
            request = {"query": MATERIALIZATIONS, "variables": {"path": [layer, "web_orders"]}}
            asset = dagster.call("/graphql", request)["data"]["assetOrError"]
            entries = (
                e for m in asset.get("assetMaterializations", ()) for e in m["metadataEntries"]
            )
            return [entry["intValue"] for entry in entries if entry["label"] == label]

        for number in range(3):
            dagster.upload(f"{number}.json", ids(number))
        eventually(lambda: sum(total("bronze", "rows_added")) == 3)

        dagster.upload("3.json", [{"id": 3, "coupon": "X"}])
        eventually(lambda: 4 in total("silver", "orders"))

        assert dagster.rows("id", "coupon") == [(0, None), (1, None), (2, None), (3, "X")]
        assert (sum(total("bronze", "rows_added")), sum(total("bronze", "restarts"))) == (4, 1)
        assert "example-secret" not in (dagster.data / "logs/dagster.log").read_text()
