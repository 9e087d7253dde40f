"""The sensor after runs outside Dagster, and after its own successful runs."""

import logging

import dagster as dg
import pytest

from tests.dagster_wrapper.test_automation import Deployment
from tests.support.dagster_runs import KEY, materialize, materialized
from tests.support.zones import ids


@dg.asset(deps=[KEY])
def silver():
    pass


@pytest.mark.parametrize("change", ["run", "replay"])
@pytest.mark.sampled
def test_change_from_the_shell_starts_one_run_that_updates_downstream(local, instance, change):
    deployment = Deployment(local.stream(), instance, min_files=100)
    local.land("a.json", ids(1))
    materialize(deployment.asset, silver, instance=instance)
    assert not deployment.tick()

    if change == "run":
        local.land("b.json", ids(2))
        local.run()
    else:
        local.stream().replay(glob="*")

    assert deployment.tick()
    result = materialize(deployment.asset, silver, instance=instance)
    assert materialized(result) == ["orders", "silver"]
    assert not deployment.tick()


def test_table_loaded_before_the_first_tick_starts_a_run(local, instance):
    local.land("a.json", ids(1))
    local.run()

    assert Deployment(local.stream(), instance).tick()


def test_min_files_reached_just_after_a_successful_run_fires(local, instance):
    deployment = Deployment(local.stream(), instance, min_files=2)
    for name in "ab":
        local.land(f"{name}.json", ids(1))
    assert deployment.tick()
    deployment.run()

    for name in "cd":
        local.land(f"{name}.json", ids(1))

    assert deployment.tick()


def test_glob_without_matches_is_in_the_tick_and_the_run_log(local, instance):
    local.land("orders/a.json", ids(1))
    deployment = Deployment(local.stream(source=f"{local.source}/ordrs*/"), instance)

    assert not deployment.tick()
    log = instance.all_logs(deployment.run().run_id)

    assert '"ordrs*" matched no files' in deployment.last.skip_message
    assert [e.level for e in log if "matched no files" in e.user_message] == [logging.WARNING]
