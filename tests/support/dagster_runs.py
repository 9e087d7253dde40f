import dagster as dg

from dagster_cloudfiles import CloudFilesResource, build_cloudfiles_asset

KEY = dg.AssetKey(["bronze", "orders"])


def orders(stream, **options):
    return build_cloudfiles_asset(stream, key="bronze/orders", **options)


def materialize(*assets, resource=None, **options):
    resources = {"cloudfiles": resource or CloudFilesResource()}
    return dg.materialize(assets, resources=resources, raise_on_error=False, **options)


def materialized(result):
    return [event.asset_key.path[-1] for event in result.get_asset_materialization_events()]


def materialization(result):
    [found] = result.asset_materializations_for_node("bronze__orders")
    return found, {key: entry.value for key, entry in found.metadata.items()}


def checks(result):
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
