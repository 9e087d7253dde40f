import dagster as dg
import pytest

from dagster_cloudfiles import (
    CloudFilesResource,
    build_cloudfiles_schedule,
    build_landing_zone_spec,
    build_queue_depth_sensor,
    history,
)
from tests.support.clock import later
from tests.support.dagster_runs import KEY, materialize, materialized, orders
from tests.support.feeds import SqsFeed
from tests.support.zones import ids


@dg.asset
def unrelated():
    pass


class Deployment:
    def __init__(self, stream, instance, asset_options=(), **rule):
        self.asset = orders(stream, **dict(asset_options))
        self.instance, self.rule, self.cursor = instance, rule, None
        self.defs = dg.Definitions(
            assets=[self.asset, unrelated],
            jobs=[dg.define_asset_job("all"), dg.define_asset_job("other", [unrelated])],
            resources={"cloudfiles": CloudFilesResource()},
        )

    def tick(self):
        """By a sensor that is built anew, as after a restart."""
        sensor = build_queue_depth_sensor(self.asset, **self.rule)
        with dg.build_sensor_context(
            instance=self.instance,
            cursor=self.cursor,
            definitions=self.defs,
            resources=self.defs.resources,
        ) as context:
            self.last = sensor.evaluate_tick(context)
        self.cursor = self.last.cursor
        return bool(self.last.run_requests)

    def run(self):
        return materialize(self.asset, instance=self.instance)

    def start_by_hand(self, job, **options):
        job = self.defs.resolve_job_def(job)
        return self.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, **options)


def test_file_that_stays_in_place_starts_one_run(local, instance):
    deployment = Deployment(local.stream(), instance)
    local.land("a.json", ids(1))

    assert [deployment.tick(), deployment.tick()] == [True, False]
    deployment.run()
    assert [deployment.tick() for _ in range(3)] == [False] * 3


@pytest.mark.slow
def test_failed_runs_are_followed_by_others_with_back_off(local, instance, monkeypatch):
    local.land("a.json", ids(1))
    local.run()
    local.land("b.json", [{"id": 2, "coupon": "X"}])
    deployment = Deployment(local.stream(schema_evolution_mode="failOnNewColumns"), instance)
    assert deployment.tick()
    assert not deployment.run().success

    assert not deployment.tick()
    later(monkeypatch, seconds=61)
    assert deployment.tick()
    assert not deployment.run().success

    assert not deployment.tick()
    assert deployment.last.skip_message.startswith("At least 1 file (25 bytes) is waiting. Backing")
    later(monkeypatch, seconds=61)
    assert deployment.tick()


@pytest.mark.slow
@pytest.mark.parametrize("selection", [None, {KEY}])
def test_run_started_by_hand_holds_off_the_sensor_and_the_schedule(local, instance, selection):
    deployment = Deployment(local.stream(), instance, cool_down=0)
    schedule = build_cloudfiles_schedule(deployment.asset, "@hourly")
    local.land("a.json", ids(1))
    run = deployment.start_by_hand("all", asset_selection=selection)
    deployment.start_by_hand("other")
    deployment.run()  # a later one, which has already ended
    local.land("b.json", ids(2))

    assert not deployment.tick()
    assert f"Run {run.run_id[:8]} is in flight" in deployment.last.skip_message
    assert isinstance(schedule(dg.build_schedule_context(instance)), dg.SkipReason)

    instance.report_run_canceled(run)
    assert deployment.tick()
    assert isinstance(schedule(dg.build_schedule_context(instance)), dg.RunRequest)


@pytest.mark.slow
def test_run_whose_host_died_after_the_commit_is_made_up_for(local, instance, monkeypatch):
    deployment = Deployment(local.stream(), instance, cool_down=0)
    local.land("a.json", ids(1))
    deployment.start_by_hand("all")
    local.run()
    assert not deployment.tick()

    monkeypatch.setattr(history, "SILENT_SECONDS", 0)
    assert deployment.tick()
    assert materialized(deployment.run()) == ["orders"]
    assert not deployment.tick()


@pytest.mark.slow
def test_failure_of_another_asset_in_the_run_starts_nothing(local, instance):
    deployment = Deployment(local.stream(), instance, cool_down=0)
    local.land("a.json", ids(1))
    broken = dg.asset(name="broken")(lambda: 1 / 0)

    assert not materialize(deployment.asset, broken, instance=instance).success
    assert not deployment.tick()


def test_few_files_start_a_run_after_max_wait(s3, instance, monkeypatch):
    feed = SqsFeed(s3)
    deployment = Deployment(feed.started(), instance, min_files=100, max_wait="10 minutes")
    for number in range(3):
        feed.land(f"{number}.json", ids(number))

    assert not deployment.tick()
    assert deployment.last.skip_message == (
        "About 3 messages are in the queue. A run starts at 100 files or in 10 minutes."
    )
    later(monkeypatch, minutes=10)
    assert deployment.tick()


@pytest.mark.slow
def test_first_run_starts_on_an_empty_queue(s3, instance):
    s3.land("old.json", ids(1))
    deployment = Deployment(SqsFeed(s3).stream(), instance, min_files=100, cool_down=0)

    assert deployment.tick()
    deployment.run()
    assert (s3.ids(), deployment.tick()) == ([1], False)


def test_firing_is_observed_on_the_landing_zone(local, instance):
    landing = build_landing_zone_spec(local.stream())
    deployment = Deployment(local.stream(), instance, {"landing_zone": landing})
    local.land("a.json", ids(1))

    assert deployment.tick()
    [seen] = deployment.last.asset_events
    assert (seen.asset_key, seen.metadata["files_waiting"].value) == (landing.key, 1)


@pytest.mark.parametrize("asset", [unrelated, dg.AssetSpec("a"), "bronze/orders"])
def test_sensor_on_any_other_asset_is_refused(asset):
    with pytest.raises(dg.DagsterInvalidDefinitionError, match="build_cloudfiles_asset"):
        build_queue_depth_sensor(asset)
