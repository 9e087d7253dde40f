"""File notifications: each cloud's queue, and its set-up, behind one interface."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ingest_core.discovery.queues.base import Service
from ingest_core.errors import ConfigError
from ingest_core.options import Options

if TYPE_CHECKING:
    from ingest_core.storage import Store

_SERVICES = {
    "s3": ("aws", "AwsService"),
    "azure": ("event_grid", "AzureService"),
    "gcs": ("gcs", "GcsService"),
}


def open_service(options: Options, source: Store) -> Service:
    if options.source_kind not in _SERVICES:
        raise ConfigError(
            "CF_INVALID_OPTION",
            f"{source.root} sends no notifications. They need a source in S3, Azure or GCS.",
        )
    module, name = _SERVICES[options.source_kind]
    service: Service = getattr(importlib.import_module(f"{__name__}.{module}"), name)(
        options, source
    )
    return service
