import dagster as dg
import pytest

from dagster_cloudfiles import (
    CloudFilesResource,
    CloudFilesTranslator,
    build_cloudfiles_asset,
    build_landing_zone_spec,
    cloudfiles_assets,
)
from ingest_core import Stream
from tests.support import runner
from tests.support.dagster_runs import KEY, materialization, materialize, materialized, orders
from tests.support.feeds import SqsFeed
from tests.support.zones import ids


@dg.asset(deps=[KEY])
def silver():
    pass


def test_materialisation_shows_the_table_and_what_the_run_did(zone, instance):
    zone.land("a.json", ids(1))
    assert materialize(orders(zone.stream()), instance=instance).success
    zone.land("b.json", [{"id": 2, "coupon": "X"}])

    result = materialize(
        orders(zone.stream()), resource=CloudFilesResource(workers=2), instance=instance
    )

    found, shown = materialization(result)
    assert zone.ids() == [1, 2]
    assert found.tags["dagster/data_version"] == str(zone.delta().version())
    assert (
        shown.items()
        >= {
            "dagster/row_count": 2,
            "dagster/uri": zone.table,
            "table_version": zone.delta().version(),
            "files_added": 1,
            "rows_added": 1,
            "rescued_rows": 0,
            "restarts": 1,
            "new_columns": "coupon",
            "backlog_left": 0,
        }.items()
    )
    assert [c.name for c in shown["dagster/column_schema"].columns] == zone.read().column_names
    assert isinstance(found.metadata["seconds_load"], dg.FloatMetadataValue)
    log = [entry.user_message for entry in instance.all_logs(result.run_id)]
    assert [line.split()[0] for line in log if line.startswith(("Restarted", "Batch"))] == [
        "Restarted",
        "Batch",
    ]


@pytest.mark.slow
def test_nothing_new_runs_nothing_downstream(local, instance):
    def run():
        result = materialize(orders(local.stream()), silver, instance=instance)
        assert result.success
        return materialized(result)

    assert run() == []
    local.land("a.json", ids(1))
    assert [run(), run()] == [["orders", "silver"], []]


@pytest.mark.slow
def test_join_runs_when_either_of_its_streams_has_new_rows(local, instance):
    other = local.fresh()
    join = dg.asset(name="join", deps=["silver", "other"])(lambda: None)
    assets = [orders(local.stream()), silver, build_cloudfiles_asset(other.stream(), key="other")]
    for zone in (local, other):
        zone.land("a.json", ids(1))
    materialize(*assets, join, instance=instance)

    for zone in (local, other):
        zone.land("b.json", ids(2))
        assert "join" in materialized(materialize(*assets, join, instance=instance))


@pytest.mark.slow
def test_step_that_missed_the_last_rows_runs_the_next_time_it_is_in_the_run(local, instance):
    asset = orders(local.stream())
    local.land("a.json", ids(1))
    materialize(asset, instance=instance)

    runs = [materialized(materialize(asset, silver, instance=instance)) for _ in range(2)]

    assert runs == [["orders", "silver"], []]


@pytest.mark.slow
def test_cleaning_alone_is_nothing_new(local, instance):
    local.land("a.json", ids(1))
    materialize(orders(local.stream()), instance=instance)
    version = local.delta().version()

    cleaning = local.stream(clean_source="DELETE", retention_duration="0")
    assert materialized(materialize(orders(cleaning), instance=instance)) == []
    assert local.delta().version() > version


def test_asset_that_is_not_skippable_always_materialises(local):
    result = materialize(orders(local.stream(), skippable=False))

    assert materialization(result)[1]["files_added"] == 0


@pytest.mark.slow
def test_rows_of_a_worker_that_died_after_its_commit_are_told_of_by_the_next_run(local, instance):
    local.land("a.json", ids(1))
    materialize(orders(local.stream()), instance=instance)
    local.land("b.json", ids(2))
    for step in range(100):
        assert runner.finish(runner.release(runner.start(local.stream(), die_at=step))) is None
        if local.ids() == [1, 2]:
            break

    result = materialize(orders(local.stream()), silver, instance=instance)

    assert materialized(result) == ["orders", "silver"]
    assert (materialization(result)[1]["rows_added"], local.ids()) == (0, [1, 2])


@pytest.mark.slow
@pytest.mark.parametrize("retry_policy", [None, dg.RetryPolicy(max_retries=2)])
def test_file_set_aside_fails_one_run_which_reports_its_rows(local, instance, retry_policy):
    local.land("a.json", ids(1))
    local.land("b.json", "[{")
    asset = orders(local.stream(), retry_policy=retry_policy)

    result = materialize(asset, silver, instance=instance)

    assert "b.json" in result.failure_data_for_node("bronze__orders").user_failure_data.description
    assert materialization(result)[1]["rows_added"] == 1
    assert materialized(result) == ["orders"]
    assert materialized(materialize(asset, instance=instance)) == []
    assert materialized(materialize(asset, silver, instance=instance)) == ["orders", "silver"]


def test_storage_failure_is_retried(local):
    local.remove("in")

    result = materialize(orders(local.stream(), retry_policy=dg.RetryPolicy(max_retries=2)))

    assert (result.success, result.retry_attempts_for_node("bronze__orders")) == (False, 2)


@pytest.mark.parametrize(
    "field", ["storage_options", "source_storage_options", "notification_options"]
)
@pytest.mark.sampled
def test_resource_supplies_access_from_the_environment(s3, monkeypatch, field):
    feed = SqsFeed(s3)
    feed.land("a.json", ids(1))
    monkeypatch.setenv("LAKE_ENDPOINT", s3.endpoint)
    resource = CloudFilesResource(**{field: {"endpoint": dg.EnvVar("LAKE_ENDPOINT")}})
    queue_url = feed.url.replace(s3.endpoint, "https://sqs.us-east-1.amazonaws.com")
    access = dict.fromkeys(["source_storage_options", "notification_options"], s3.storage_options)
    stream = feed.stream(
        queue_url=queue_url, **access | {field: {"endpoint": "http://127.0.0.1:9"}}
    )

    assert materialize(orders(stream), resource=resource).success
    assert (s3.ids(), feed.depth()) == ([1], 0)


def test_custom_body_gets_the_result_and_can_serve_several_streams(local):
    other, seen = local.fresh(), {}
    local.land("a.json", ids(1))
    other.land("a.json", ids(2, 3))

    def body(context: dg.AssetExecutionContext, cloudfiles: CloudFilesResource):
        result = yield from cloudfiles.run(context)
        seen[context.asset_key.to_user_string()] = result.rows

    assets = [
        cloudfiles_assets(z.stream(), key=k)(body) for k, z in {"a": local, "b": other}.items()
    ]

    assert materialize(*assets).success
    assert seen == {"a": 1, "b": 2}


def test_plain_asset_can_run_a_stream(local):
    local.land("a.json", ids(1))

    @dg.asset(key=KEY)
    def own(context: dg.AssetExecutionContext, cloudfiles: CloudFilesResource):
        yield from cloudfiles.run(context, local.stream())

    assert materialization(materialize(own))[1]["rows_added"] == 1


def test_spec_comes_from_the_translator_and_then_the_arguments():
    class House(CloudFilesTranslator):
        def get_asset_spec(self, stream):
            spec = super().get_asset_spec(stream)
            return spec.replace_attributes(key=spec.key.with_prefix("raw"), group_name="raw")

    stream = Stream("s3://in/web", "s3://lake/web-orders/")
    landing = build_landing_zone_spec(stream)

    [spec] = build_cloudfiles_asset(
        stream, translator=House(), landing_zone=landing, deps=["fx"], tags={"tier": "1"}
    ).specs

    assert (spec.key.path, spec.group_name) == (["raw", "web_orders"], "raw")
    assert (spec.kinds, spec.tags["tier"], landing.kinds) == ({"deltalake"}, "1", {"s3"})
    assert {d.asset_key.to_user_string() for d in spec.deps} == {"fx", "landing/web_orders"}


def test_asset_still_loads_under_a_key_given_to_it_later(local):
    local.land("a.json", ids(1))
    asset = orders(local.stream()).with_attributes(asset_key_replacements={KEY: dg.AssetKey("new")})

    assert materialized(materialize(asset)) == ["new"]


def test_run_config_replays_files_and_runs_what_is_downstream(local, instance):
    def run(**replay):
        config = {"ops": {"bronze__orders": {"config": {"replay": replay}}}} if replay else None
        result = materialize(orders(local.stream()), silver, instance=instance, run_config=config)
        assert result.success
        return materialized(result)

    local.land("a.json", ids(1))
    run()
    local.land("a.json", ids(2))
    local.land("b.json", ids(3))

    assert (run(glob="*", dry_run=True), local.ids()) == ([], [1])
    assert (run(files=["a.json"]), local.ids()) == (["orders", "silver"], [2])


def test_asset_with_config_of_its_own_can_still_replay(local):
    class Day(dg.Config):
        replay: str

    @cloudfiles_assets(local.stream(), key="bronze/orders")
    def asset(context, config: Day, cloudfiles: CloudFilesResource):
        yield from cloudfiles.run(context, replay={"glob": config.replay})

    local.land("a.json", ids(1))
    local.run()
    local.land("a.json", ids(2))

    assert materialize(asset, run_config=dg.RunConfig({"bronze__orders": Day(replay="*")})).success
    assert local.ids() == [2]
