"""A stream as OpenLineage datasets. Only the OpenLineage provider leads here."""

import os
from typing import Any
from urllib.parse import unquote

from airflow.providers.openlineage.extractors.base import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    dataset_version_dataset,
    output_statistics_output_dataset,
    schema_dataset,
    storage_dataset,
)

from ingest_core import RunResult, Status, Stream

_SCHEMES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss"}


def lineage(
    stream: Stream, result: RunResult | None, status: Status | None
) -> OperatorLineage[Any, Any]:
    """It does no I/O: the provider calls it in a forked process, where deltalake is unsafe."""
    table = OutputDataset(*_names(str(stream.table)))
    table.facets = {"storage": storage_dataset.StorageDatasetFacet("delta", "parquet")}
    if status and status.table_version is not None:
        fields = [schema_dataset.SchemaDatasetFacetFields(c.name, c.type) for c in status.columns]
        version = dataset_version_dataset.DatasetVersionDatasetFacet(str(status.table_version))
        table.facets |= {"schema": schema_dataset.SchemaDatasetFacet(fields), "version": version}
    if result:
        rows = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(result.rows)
        table.outputFacets = {"outputStatistics": rows}
    return OperatorLineage(inputs=[InputDataset(*_names(str(stream.source)))], outputs=[table])


def _names(location: str) -> tuple[str, str]:
    """The namespace and the name, as OpenLineage's conventions have them."""
    scheme, is_url, rest = location.partition("://")
    host, _, path = rest.partition("/")
    if not is_url or scheme == "file":
        return "file", os.path.abspath(unquote(f"/{path}") if is_url else location)
    return f"{_SCHEMES.get(scheme.lower(), scheme.lower())}://{host}", path.rstrip("/") or "/"
