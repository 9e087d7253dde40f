"""What the server that forks the tests' runs loads beforehand, as it takes longer than a run.

Nothing here may use deltalake or obstore, whose threads would not survive a fork.
"""

import gc
from importlib import import_module

from ingest_core.engine.startup import tune_process
from tests.support.servers import share_service_models

tune_process()
for name in ("boto3", "arro3.core", "pyarrow.acero", "pyarrow.dataset", "sqlglot.optimizer"):
    import_module(name)
for name in ("stream", "discovery.queues.aws", "discovery.queues.sqs", "formats.json"):
    import_module(f"ingest_core.{name}")
for name in ("run", "worker", "rewrite_files", "table_files"):
    import_module(f"ingest_core.engine.{name}")
for name in ("formats.csv", "queries.batches", "queries.running", "operations.replay"):
    import_module(f"ingest_core.{name}")
for name in ("duckdb", "databricks"):
    import_module(f"sqlglot.dialects.{name}")

models = share_service_models()
for name in ("s3", "sqs"):
    models.load_service_model(name, "service-2", api_version=None)
models.load_data_with_path("endpoints")
gc.freeze()
