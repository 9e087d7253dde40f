"""Through the real `dg`, in a project of its own."""

import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

from dagster_cloudfiles import CloudFilesComponent
from tests.support.zones import ids

TYPE = "dagster_cloudfiles.CloudFilesComponent"
PROJECT = {
    "dagster.yaml": "telemetry: {enabled: false}",
    "pyproject.toml": """
[project]
name = "lake"
version = "0"
[tool.dg]
directory_type = "project"
project.root_module = "lake"
""",
    "src/lake/__init__.py": "",
    "src/lake/defs/__init__.py": "",
    "src/lake/definitions.py": """
from pathlib import Path
import dagster as dg
defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
""",
}
EVERYTHING = """
source: "{{ env.SOURCE }}"
table: "{{ env.TABLE }}"
options:
  cloudFiles.format: json
  schema: id INT
  max_files_per_trigger: 1
  storage_options: {endpoint: "{{ env.ENDPOINT }}"}
asset: {key: bronze/orders, group_name: bronze, owners: ["team:data"]}
landing_zone: {key: partner/orders}
sensor: {min_files: 100, max_wait: null, default_status: RUNNING}
schedule: {cron_schedule: "@hourly"}
max_rescued_rows: 2%
"""


@pytest.fixture
def call_dg(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    variables = {"PYTHONPATH": "src", "DAGSTER_HOME": str(tmp_path), "COLUMNS": "300"}

    def call(*arguments, succeeds=True):
        done = subprocess.run(
            [Path(sys.executable).with_name("dg"), *arguments],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    return call


@pytest.mark.slow
def test_dg_lists_scaffolds_checks_and_launches_it(call_dg, local, tmp_path):
    local.land("a.json", ids(1))
    assert TYPE in call_dg("list", "components")

    call_dg("scaffold", "defs", TYPE, "orders", "--source", local.source, "--table", local.table)
    call_dg("check", "defs")
    call_dg("launch", "--assets", "table")
    assert local.ids() == [1]

    file = tmp_path / "src/lake/defs/orders/defs.yaml"
    file.write_text(file.read_text().replace("infer_column_types", "infer_types"))
    assert "infer_types" in call_dg("check", "yaml", succeeds=False)


def test_every_attribute_takes_effect(s3, monkeypatch):
    for name, value in {"SOURCE": s3.source, "TABLE": s3.table, "ENDPOINT": s3.endpoint}.items():
        monkeypatch.setenv(name, value)
    s3.land("a.json", ids(1))
    s3.land("b.json", ids(2))

    component = CloudFilesComponent.from_attributes_dict(attributes=yaml.safe_load(EVERYTHING))
    defs = component.build_defs(dg.ComponentTree.for_test().load_context)

    dg.Definitions.validate_loadable(defs)
    spec = defs.resolve_assets_def(["bronze", "orders"]).get_asset_spec()
    assert (spec.group_name, spec.owners, spec.skippable) == ("bronze", ["team:data"], True)
    assert [dep.asset_key.path for dep in spec.deps] == [["partner", "orders"]]
    [sensor], [schedule] = defs.sensors, defs.schedules
    assert (sensor.default_status.name, schedule.cron_schedule) == ("RUNNING", "@hourly")
    assert sensor.metadata.keys() == {"min_files", "cool_down"}
    [run] = dg.materialize(defs.assets).get_asset_materialization_events()
    assert (run.materialization.metadata["batches"].value, s3.types()) == (2, {"id": "integer"})


def test_asset_can_be_amended_in_part(local):
    text = f"""
        source: {local.source}
        table: {local.table}
        options: {{format: json, schema: id INT, cloudFiles.maxFilesPerTrigger: 5}}
        asset: {{key_prefix: bronze, skippable: false}}
    """
    component = CloudFilesComponent.resolve_from_yaml(text)
    assets = component.build_defs(dg.ComponentTree.for_test().load_context).assets

    with dg.DagsterInstance.ephemeral() as instance:
        runs = [dg.materialize(assets, instance=instance) for _ in range(2)]

    [event] = runs[1].get_asset_materialization_events()
    assert event.asset_key.path == ["bronze", "table"]
