"""A landing folder and a table beside it, handled without the product's own storage code."""

import io
import json
import shutil
import uuid
from pathlib import Path

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from ingest_core import Stream

OWN_COLUMNS = ("_rescued_data", "_source_file", "_ingested_at")


def encode(content):
    """Records as JSON lines, an Arrow table as Parquet, and text as UTF-8."""
    if isinstance(content, pa.Table):
        out = io.BytesIO()
        pq.write_table(content, out)
        return out.getvalue()
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    return content.encode() if isinstance(content, str) else content


class Zone:
    def __init__(self, root, storage_options):
        self.root = root
        self.source = f"{root}/in"
        self.table = f"{root}/table"
        self.storage_options = storage_options

    def land(self, name, content):
        self.write(f"in/{name}", encode(content))
        return f"{self.source}/{name}"

    def stream(self, **options):
        places = {"source": self.source, "table": self.table}
        return Stream(**places | {"storage_options": self.storage_options} | options)

    def run(self, **options):
        return self.stream(**options).run()

    def delta(self):
        return DeltaTable(self.table, storage_options=self.storage_options)

    def expire_log(self):
        """Delete every log entry but the latest, as log retention would."""
        self.delta().create_checkpoint()
        for key in [key for key in self.keys("table/_delta_log") if key.endswith(".json")][:-1]:
            self.remove(key)

    def read(self):
        delta = self.delta()
        return delta.to_pyarrow_table(engine="datafusion").cast(
            pa.schema(delta.schema().to_arrow())
        )

    def types(self):
        fields = json.loads(self.delta().schema().to_json())["fields"]
        return {f["name"]: f["type"] for f in fields if f["name"] not in OWN_COLUMNS}

    def column(self, name="id"):
        """In the order of the files' names, and of the rows within each."""
        return self.read().sort_by("_source_file")[name].to_pylist()

    def ids(self):
        return sorted(int(value) for value in self.read()["id"].to_pylist())

    def rows(self):
        table = self.read().sort_by("_source_file")
        return table.select([n for n in table.column_names if n not in OWN_COLUMNS]).to_pylist()

    def rescued(self):
        """Each row's rescued values, having checked that they name the row's file."""
        found = []
        for text, file in zip(
            self.column("_rescued_data"), self.column("_source_file"), strict=True
        ):
            values = text and json.loads(text)
            assert not text or values.pop("_file_path") == file
            found.append(values)
        return found


class LocalZone(Zone):
    def __init__(self, root):
        (root / "in").mkdir(parents=True, exist_ok=True)
        super().__init__(str(root.resolve()), {})

    def write(self, key, content):
        path = Path(self.root, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def content(self, key):
        return Path(self.root, key).read_bytes()

    def keys(self, folder):
        paths = Path(self.root, folder).rglob("*")
        return sorted(str(path.relative_to(self.root)) for path in paths if path.is_file())

    def remove(self, key):
        path = Path(self.root, key)
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def fresh(self):
        return LocalZone(Path(self.root, uuid.uuid4().hex))


class S3Zone(Zone):
    def __init__(self, endpoint):
        bucket = uuid.uuid4().hex
        super().__init__(f"s3://{bucket}", {"aws_endpoint": endpoint, "aws_allow_http": "true"})
        self.endpoint = endpoint
        self.bucket = bucket
        self.client = boto3.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=bucket)

    def write(self, key, content):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=content)

    def content(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self, folder):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=folder
        )
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def remove(self, key):
        for found in self.keys(key):
            self.client.delete_object(Bucket=self.bucket, Key=found)

    def fresh(self):
        return S3Zone(self.endpoint)


def ids(*numbers):
    return [{"id": number} for number in numbers]
