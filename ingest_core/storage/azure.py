"""A prefix in an Azure Blob Storage or Data Lake Storage container."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, BinaryIO
from urllib.parse import quote

import obstore

from ingest_core.errors import StorageError, needs_extra
from ingest_core.storage.azure_account import AzureAccount
from ingest_core.storage.base import FileInfo, Page
from ingest_core.storage.objects import ObjectStore

_KINDS = {"account_key": "access_key", "sas_key": "sas_token", "token": "bearer_token"}


class AzureStore(ObjectStore):
    page_size = 5_000
    list_concurrency = 16

    def _connect(self) -> Any:
        self.bucket, _, self.host = self.bucket.partition("@")
        self.account = account = AzureAccount(self.host, self.options)
        self._config = {"account_name": account.name or "-", "endpoint": account.blob_url}
        # Unless told which, obstore and deltalake prefer whatever key is in the environment.
        kind = next(iter(account.sign_in), "token")
        self._kind = {"credential_type": _KINDS[kind]} if kind in _KINDS else {}
        self._is_plain = account.blob_url.startswith("http://")
        config: dict[str, Any] = self._config | account.sign_in
        if not account.sign_in:
            account.token()  # so that having no credentials is said plainly
            config["credential_provider"] = account.token
        else:
            config |= self._kind
        client = self._client_options(self._is_plain)
        return obstore.store.AzureStore(self.bucket, client_options=client, **config)

    @cached_property
    def _container(self) -> Any:
        with needs_extra("azure"):
            from azure.storage.blob import ContainerClient

        return ContainerClient(self.account.blob_url, self.bucket, **self.account.client_settings())

    def address(self, key: str = "") -> str:
        return f"az://{self.account.name}/{self.bucket}/{self._path(key)}".rstrip("/")

    def delta_url(self) -> str:
        return f"az://{self.bucket}/{quote(self.prefix)}"

    def delta_options(self) -> dict[str, str]:
        with self._doing("get credentials for", ""):
            options = self._config | (
                self.account.sign_in or {"token": self.account.token()["token"]}
            )
        names = {"skip_signature": "azure_skip_signature"}
        spelled = {names.get(key, f"azure_storage_{key}"): value for key, value in options.items()}
        spelled |= {f"azure_{key}": value for key, value in self._kind.items()}
        return spelled | {"allow_http": str(self._is_plain).lower()}

    def _tag(self, etag: str | None) -> str:
        """A listing leaves out the quotes that a HEAD gives."""
        return '"{}"'.format(etag.strip('"')) if etag else ""

    def _list(self, prefix: str, after: str, deep: bool) -> Iterator[Page]:
        walk = self._container.list_blobs if deep else self._container.walk_blobs
        start = {"start_from": after} if after else {}
        for reply in walk(name_starts_with=prefix or None, **start).by_page():
            page = Page()
            for blob in reply:
                if hasattr(blob, "prefix"):
                    page.folders.append(self._key(blob.name)[:-1])
                else:
                    page.files.append(
                        self._info(blob.name, blob.size, blob.last_modified, blob.etag)
                    )
            yield page

    def _head(self, path: str) -> FileInfo:
        blob = self._container.get_blob_client(path).get_blob_properties()
        return self._info(path, blob.size, blob.last_modified, blob.etag)

    def _get(self, path: str, etag: str, start: int, end: int) -> bytes:
        reply = self._container.download_blob(path, start, end - start, **_only_if(etag))
        return bytes(reply.readall())

    def _remove(self, path: str, etag: str) -> None:
        self._container.delete_blob(path, **_only_if(etag))

    def delete(self, key: str) -> None:
        # obstore sends even one deletion as a Blob Batch request, which OneLake rejects.
        with self._doing("delete", key):
            try:
                self._container.delete_blob(self._path(key))
            except Exception as error:
                if self._status(error) != 404:
                    raise

    def _create(self, path: str, content: BinaryIO) -> None:
        self._container.upload_blob(path, content, overwrite=False)

    def expiry_rules(self) -> list[str]:
        raise StorageError(
            "CF_STORAGE_ERROR",
            f"Azure shows them only to its management API. See that none covers {self.root}.",
        )

    def _status(self, error: Exception) -> int | None:
        return getattr(error, "status_code", None)


def _only_if(etag: str) -> dict[str, Any]:
    from azure.core import MatchConditions

    return {"etag": etag, "match_condition": MatchConditions.IfNotModified}
