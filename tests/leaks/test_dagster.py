import dagster as dg
import pytest
import yaml
from dagster._core.remote_representation.external_data import RepositorySnap
from dagster._core.snap.snap_to_yaml import default_values_yaml_from_type_snap

from dagster_cloudfiles import (
    CloudFilesComponent,
    CloudFilesResource,
    build_cloudfiles_asset,
    build_queue_depth_sensor,
)
from tests.leaks.search import HEARD, KEYS
from tests.support.tiers import mark_slow
from tests.support.zones import ids

COMPONENT = """
source: {0.source}
table: {0.table}
options:
  notification_options: {{secret_access_key: hush-typed}}
  storage_options:
    endpoint: {1}
    access_key_id: hush-id
    secret_access_key: "{{{{ env.KEY }}}}"
sensor: {{min_files: 1}}
"""


def launchpad_config(defs):
    job = defs.resolve_implicit_global_asset_job_def().get_job_snapshot()
    types = job.config_schema_snapshot
    root = types.get_config_snap(job.mode_def_snaps[0].root_config_key)
    return yaml.safe_load(default_values_yaml_from_type_snap(types, root))


@pytest.mark.parametrize("way", ["resource", *mark_slow("stream", "variable", "component")])
def test_dagster(s3, search, refuser, tmp_path, monkeypatch, way):
    monkeypatch.setenv("KEY", "hush-variable")

    def definitions(endpoint):
        if way == "component":
            component = CloudFilesComponent.resolve_from_yaml(COMPONENT.format(s3, endpoint))
            search.show(component)
            return component.build_defs(None)
        access = {"endpoint": endpoint} | KEYS
        if way == "variable":
            access = {"endpoint": endpoint} | dict.fromkeys(KEYS, dg.EnvVar("KEY"))
        stream = s3.stream(storage_options=access if way == "stream" else {})
        resource = CloudFilesResource(storage_options={} if way == "stream" else access)
        search.show(resource)
        asset = build_cloudfiles_asset(stream)
        sensors = [build_queue_depth_sensor(asset)]
        return dg.Definitions([asset], sensors=sensors, resources={"cloudfiles": resource})

    s3.land("a.json", ids(1))
    good, bad = definitions(s3.endpoint), definitions(refuser)
    (home := tmp_path / "dagster").mkdir()
    with dg.instance_for_test(temp_dir=str(home)) as instance:
        tick = dg.build_sensor_context(instance, definitions=good, resources=good.resources)
        search.show(good.sensors[0].evaluate_tick(tick))
        for defs, config in [(good, None), (bad, None), (bad, launchpad_config(bad))]:
            HEARD.clear()
            job = defs.resolve_implicit_global_asset_job_def()
            run = job.execute_in_process(config, instance, raise_on_error=False)
            assert (run.success, "=hush" in str(HEARD)) == (defs is good, defs is bad)
            search.show(instance.all_logs(run.run_id), instance.get_run_by_id(run.run_id))
            search.show(instance.get_job_snapshot(run.dagster_run.job_snapshot_id))
    search.show(RepositorySnap.from_def(good.get_repository_def()))  # what the UI is sent

    assert (s3.ids(), search.leaks(s3)) == ([1], [])
