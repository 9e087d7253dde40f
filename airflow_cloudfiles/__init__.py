"""Load a cloudfiles-ingest stream in Airflow."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if find_spec("airflow") is None:
    raise ModuleNotFoundError(
        "airflow_cloudfiles needs Airflow 3. Install the extra: cloudfiles-ingest[airflow]."
    )

__all__ = [
    "CloudFilesHook",
    "CloudFilesIngestOperator",
    "CloudFilesReplayOperator",
    "CloudFilesSensor",
    "QueueDepthTrigger",
    "table_asset",
]

if TYPE_CHECKING:
    from airflow_cloudfiles.assets import table_asset
    from airflow_cloudfiles.hook import CloudFilesHook
    from airflow_cloudfiles.operator import CloudFilesIngestOperator
    from airflow_cloudfiles.replay import CloudFilesReplayOperator
    from airflow_cloudfiles.sensor import CloudFilesSensor
    from airflow_cloudfiles.trigger import QueueDepthTrigger
else:
    _MODULES = dict(
        zip(__all__, ["hook", "operator", "replay", "sensor", "trigger", "assets"], strict=True)
    )

    # Airflow imports this package to find the provider, before its own SDK can be imported.
    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
