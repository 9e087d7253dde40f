"""Load a cloudfiles-ingest stream as a Dagster asset."""

from importlib.util import find_spec

if find_spec("dagster") is None:
    raise ModuleNotFoundError(
        "dagster_cloudfiles needs Dagster. Install the extra: cloudfiles-ingest[dagster]."
    )

from dagster_cloudfiles.asset import build_cloudfiles_asset, cloudfiles_assets
from dagster_cloudfiles.automation import build_cloudfiles_schedule, build_queue_depth_sensor
from dagster_cloudfiles.component import CloudFilesComponent
from dagster_cloudfiles.resource import CloudFilesResource
from dagster_cloudfiles.specs import CloudFilesTranslator, build_landing_zone_spec

__all__ = [
    "CloudFilesComponent",
    "CloudFilesResource",
    "CloudFilesTranslator",
    "build_cloudfiles_asset",
    "build_cloudfiles_schedule",
    "build_landing_zone_spec",
    "build_queue_depth_sensor",
    "cloudfiles_assets",
]
