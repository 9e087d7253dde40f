"""A prefix in Google Cloud Storage.

obstore speaks its XML API, which tells versions apart by tag. Google's client speaks the JSON API,
whose tags differ, so there a version is known by its generation.
"""

import functools
import json
import threading
from collections.abc import Iterator, Mapping
from datetime import UTC
from functools import cached_property
from typing import Any, BinaryIO
from urllib.parse import quote

import obstore

from ingest_core.errors import needs_extra
from ingest_core.storage.base import FileChanged, FileInfo, Page
from ingest_core.storage.credentials import environment
from ingest_core.storage.objects import ObjectStore

_OPTIONS = """allow_http application_credentials base_url bearer_token client_email client_id
    endpoint private_key private_key_id project_id service_account service_account_key
    session_token skip_signature"""
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_FIELDS = "items(name,size,updated,generation),prefixes,nextPageToken"


_ONLY_OTHER_OBJECTS = {"numNewerVersions", "daysSinceNoncurrentTime", "noncurrentTimeBefore"}
_ONLY_OTHER_OBJECTS |= {"daysSinceCustomTime", "customTimeBefore"}


def _has_state_suffix(suffix: str) -> bool:
    return ".json".endswith(suffix) or ".tar".endswith(suffix)


def google_credentials(options: Mapping[str, str], anonymous: bool) -> tuple[Any, str | None]:
    """Those of the options, or else of Google's usual chain, and the project that they name."""
    with needs_extra("gcs"):
        import google.auth
        import google.auth.credentials
        import google.oauth2.credentials

    auth: Any = google.auth
    if token := options.get("bearer_token") or options.get("session_token"):
        given: Any = google.oauth2.credentials.Credentials
        return given(token), None
    if anonymous or options.get("skip_signature") == "true":
        return auth.credentials.AnonymousCredentials(), None
    if path := options.get("service_account") or options.get("application_credentials"):
        found = auth.load_credentials_from_file(path, _SCOPES)
    elif key := options.get("service_account_key"):
        found = auth.load_credentials_from_dict(json.loads(key), _SCOPES)
    elif "private_key" in options:
        fixed = {"type": "service_account", "token_uri": "https://oauth2.googleapis.com/token"}
        key = options["private_key"].replace("\\n", "\n")
        found = auth.load_credentials_from_dict({**options, **fixed, "private_key": key}, _SCOPES)
    else:
        found = auth.default(_SCOPES)
    return found[0], found[1]


class GcsStore(ObjectStore):
    def _connect(self) -> Any:
        options = self.options
        for name in options.keys() - set(_OPTIONS.split()):
            raise ValueError(f"GCS has no storage option {name!r}")
        base_url = options.get("base_url")
        # Emulators speak only the JSON API.
        self.endpoint = options.get("endpoint") or environment("STORAGE_EMULATOR_HOST")
        is_emulator = not base_url and self.endpoint.startswith("http://")
        self._credentials, _ = google_credentials(options, anonymous=is_emulator)
        if is_emulator:
            return None
        self._renewing = threading.Lock()
        base_url = base_url or self.endpoint
        self._config = {"base_url": base_url} if base_url else {}
        config: dict[str, Any] = {"credential_provider": self._token}
        if options.get("skip_signature") == "true":
            config = {}
            self._config["skip_signature"] = "true"
        config |= self._config
        client = self._client_options(base_url.startswith("http://"))
        self._open = functools.partial(obstore.store.GCSStore, self.bucket, **config)
        # Without this GCS unpacks a gzip-encoded object, and gives neither its size nor a range.
        self._as_stored = client | {"default_headers": {"accept-encoding": "gzip"}}
        return self._open(client_options=client)

    @cached_property
    def _reader(self) -> Any:
        return self._open(client_options=self._as_stored)

    def _token(self) -> dict[str, Any]:
        from google.auth.transport.requests import Request

        credentials = self._credentials
        with self._renewing:
            if not credentials.valid:  # which it stops being some minutes before it expires
                credentials.refresh(Request())
        expiry = credentials.expiry and credentials.expiry.replace(tzinfo=UTC)
        return {"token": credentials.token, "expires_at": expiry}

    @cached_property
    def _client_bucket(self) -> Any:
        return open_bucket(self.bucket, self._credentials, self.endpoint)

    def delta_url(self) -> str:
        return f"gs://{self.bucket}/{quote(self.prefix)}"

    def delta_options(self) -> dict[str, str]:
        self._require_state()
        options = dict(self._config)
        if "skip_signature" not in options:
            with self._doing("get credentials for", ""):
                options["bearer_token"] = self._token()["token"]
        return {f"google_{key}": value for key, value in options.items()}

    def _fast_get(self, path: str, etag: str, start: int, end: int) -> bytes:
        if not etag.isdecimal():
            return super()._fast_get(path, etag, start, end)
        reply = self._reader.get(path, options={"range": (start, end)})
        if reply.meta["version"] != etag:
            raise FileChanged
        return bytes(reply.bytes())

    def _of(self, blob: Any) -> FileInfo:
        return self._info(blob.name, blob.size, blob.updated, str(blob.generation))

    def _list(self, prefix: str, after: str, deep: bool) -> Iterator[Page]:
        blobs = self._client_bucket.list_blobs(
            prefix=prefix,
            delimiter=None if deep else "/",
            start_offset=after or None,
            fields=_FIELDS,
        )
        for reply in blobs.pages:
            yield Page(list(map(self._of, reply)), [self._key(p)[:-1] for p in reply.prefixes])

    def _head(self, path: str) -> FileInfo:
        blob = self._client_bucket.blob(path)
        blob.reload()
        return self._of(blob)

    def _generation(self, path: str, etag: str) -> int:
        """The generation that has that tag, if it is the current one."""
        if etag.isdecimal():
            return int(etag)
        meta = self._reader.head(path) if self._fast is not None else {}
        if meta.get("e_tag") != etag:
            raise FileChanged
        return int(meta["version"])

    def _get(self, path: str, etag: str, start: int, end: int) -> bytes:
        if self._fast is None and self._head(path).etag != etag:  # emulators ignore conditions
            raise FileChanged
        content = self._client_bucket.blob(path).download_as_bytes(
            start=start,
            end=end - 1,
            raw_download=True,
            checksum=None,
            if_generation_match=self._generation(path, etag),
        )
        return bytes(content)

    def _remove(self, path: str, etag: str) -> None:
        self._client_bucket.blob(path).delete(if_generation_match=self._generation(path, etag))

    def _create(self, path: str, content: BinaryIO) -> None:
        self._client_bucket.blob(path).upload_from_file(content, if_generation_match=0)

    def expiry_rules(self) -> list[str]:
        with self._doing("read the lifecycle rules over", ""):
            self._client_bucket.reload()
        return [
            f"number {place}"
            for place, rule in enumerate(self._client_bucket.lifecycle_rules, 1)
            if rule["action"]["type"] == "Delete"
            and (condition := rule["condition"]).get("isLive", True)
            and not condition.keys() & _ONLY_OTHER_OBJECTS
            and any(map(self._overlaps, condition.get("matchesPrefix") or [""]))
            and any(map(_has_state_suffix, condition.get("matchesSuffix") or [""]))
        ]

    def _status(self, error: Exception) -> int | None:
        code = getattr(error, "code", None)
        return int(code) if isinstance(code, int) else None


def open_bucket(name: str, credentials: Any, endpoint: str) -> Any:
    with needs_extra("gcs"):
        from google.cloud.storage import Client

    where = {"api_endpoint": endpoint} if endpoint else None
    return Client(project=None, credentials=credentials, client_options=where).bucket(name)
