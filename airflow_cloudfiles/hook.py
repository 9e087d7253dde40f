"""The hook that gives a stream its credentials."""

from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_cloudfiles.connections import queue_options, storage_options
from ingest_core import ConfigError, Stream


class CloudFilesHook(BaseHook):
    """Read connections at run time, so that a DAG holds only their ids.

    Without a connection, the stream's own storage options and its cloud's usual chain apply.

    :param storage_conn_id: For every store.
    :param source_conn_id: For a source that has its own credentials.
    :param queue_conn_id: For a queue that has its own credentials.
    """

    hook_name = "cloudfiles-ingest"

    def __init__(
        self,
        storage_conn_id: str | None = None,
        source_conn_id: str | None = None,
        queue_conn_id: str | None = None,
    ) -> None:
        super().__init__()
        self.storage_conn_id = storage_conn_id
        self.source_conn_id = source_conn_id
        self.queue_conn_id = queue_conn_id

    def with_access(self, stream: Stream) -> Stream:
        """The stream with the connections' credentials laid over its own options."""
        ids = self.storage_conn_id, self.source_conn_id, self.queue_conn_id
        shared, source, queue = found = [self._connection(id) if id else None for id in ids]
        for_all, for_source, for_queue = (storage_options(c) if c else {} for c in found)
        if source and stream.source_storage_options is None:  # even one that names no key
            stream = stream.with_options({"source_storage_options": {}})
        nearest = queue or (shared if stream.source_storage_options is None else source)
        if stream.is_notified and nearest:
            for_queue |= queue_options(nearest)
        return stream.with_storage_options(for_all, source=for_source, notifications=for_queue)

    def _connection(self, conn_id: str) -> Connection:
        try:
            return self.get_connection(conn_id)
        except AirflowNotFoundException:
            raise ConfigError(
                "CF_CONNECTION_NOT_FOUND",
                f"Airflow has no connection {conn_id!r}, or cannot reach its backend. "
                "Add it, or correct the id.",
            ) from None
