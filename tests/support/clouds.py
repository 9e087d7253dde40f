"""Landing zones on Azurite, on the GCS emulator and in fsspec's memory."""

import uuid

import fsspec

from tests.support.zones import Zone

# Azurite's published account.
ACCOUNT = "devstoreaccount1"
KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="


class AzureZone(Zone):
    def __init__(self, azurite):
        from azure.storage.blob import ContainerClient

        self.endpoint, queues = azurite
        self.bucket = uuid.uuid4().hex
        self.connection_string = (
            f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={self.endpoint}/{ACCOUNT};"
            f"QueueEndpoint={queues}/{ACCOUNT}"
        )
        options = {
            "azure_storage_account_name": ACCOUNT,
            "azure_storage_account_key": KEY,
            "azure_storage_endpoint": f"{self.endpoint}/{ACCOUNT}",
            "allow_http": "true",
        }
        super().__init__(f"az://{self.bucket}", options)
        self.client = ContainerClient.from_connection_string(self.connection_string, self.bucket)
        self.client.create_container()

    def write(self, key, content):
        self.client.upload_blob(key, content, overwrite=True)

    def content(self, key):
        return self.client.download_blob(key).readall()

    def keys(self, folder):
        return sorted(self.client.list_blob_names(name_starts_with=folder))

    def remove(self, key):
        for found in self.keys(key):
            self.client.delete_blob(found)


class SourceZone(Zone):
    """Its table is on local disk."""

    def __init__(self, root, source_options, folder):
        super().__init__(root, {})
        self.table = f"{folder.resolve()}/table"
        self.source_options = source_options

    def stream(self, **options):
        return super().stream(**{"source_storage_options": self.source_options} | options)


class GcsZone(SourceZone):
    def __init__(self, endpoint, folder):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import storage

        self.endpoint = endpoint
        self.bucket = uuid.uuid4().hex
        super().__init__(f"gs://{self.bucket}", {"endpoint": endpoint}, folder)
        where = {"api_endpoint": endpoint}
        client = storage.Client("test", AnonymousCredentials(), client_options=where)
        self.client = client.create_bucket(self.bucket)

    def write(self, key, content):
        self.client.blob(key).upload_from_string(content, checksum=None)

    def content(self, key):
        return self.client.blob(key).download_as_bytes()

    def keys(self, folder):
        return sorted(blob.name for blob in self.client.list_blobs(prefix=folder))

    def remove(self, key):
        for found in self.keys(key):
            self.client.delete_blob(found)


class FsspecZone(SourceZone):
    def __init__(self, folder):
        self.files = fsspec.filesystem("memory")
        self.path = f"/{uuid.uuid4().hex}"
        super().__init__(f"memory:/{self.path}", {}, folder)
        self.files.makedirs(f"{self.path}/in")

    def write(self, key, content):
        self.files.pipe_file(f"{self.path}/{key}", content)

    def content(self, key):
        return self.files.cat_file(f"{self.path}/{key}")

    def keys(self, folder):
        found = (name[len(self.path) + 1 :] for name in self.files.find(self.path))
        return sorted(key for key in found if key.startswith(folder))

    def remove(self, key):
        for found in self.keys(key):
            self.files.rm_file(f"{self.path}/{found}")
