"""A prefix in Amazon S3 or a store that speaks its protocol."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any, BinaryIO
from urllib.parse import quote

import obstore

from ingest_core.storage import aws
from ingest_core.storage.base import FileInfo, Page
from ingest_core.storage.credentials import StorageOptions, environment
from ingest_core.storage.objects import MOST_PARTS, ObjectStore

_KEYS = ("access_key_id", "secret_access_key", "session_token")
_FROZEN = {"GLACIER", "DEEP_ARCHIVE"}
_PART_BYTES = 64 << 20


class S3Store(ObjectStore):
    def _connect(self) -> Any:
        options = self.options
        self._config = {k: v for k, v in options.items() if k not in aws.IDENTITY_OPTIONS}
        self.endpoint = options.get("endpoint") or environment(
            "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"
        )
        self._resolve_region_and_endpoint()
        self._credentials = self._provider()
        if self.endpoint:
            self._config["endpoint"] = self.endpoint
            self._config.setdefault("allow_http", str(self.endpoint.startswith("http://")).lower())
        if self.bucket.endswith("--x-s3"):  # a directory bucket lists in no order
            self.can_be_sharded = False
            self._config.setdefault("s3_express", "true")
        config: dict[str, Any] = dict(self._config)
        if self._credentials:
            config = {k: v for k, v in config.items() if k not in _KEYS}
            config["credential_provider"] = self._credentials
        client = self._client_options(config.pop("allow_http", False))
        return obstore.store.S3Store(self.bucket, client_options=client, **config)

    def _resolve_region_and_endpoint(self) -> None:
        """Apply what boto3 would find in a profile, which obstore and deltalake do not read."""
        profile = aws.read_profile(self.options)
        region = (
            self.options.get("region")
            or environment("AWS_REGION")
            or self.options.get("default_region")
            or environment("AWS_DEFAULT_REGION")
            or profile.get("region", "")
        )
        if region:
            self._config["region"] = region
        # A client is slow to create, so it is asked only if the default host may be wrong.
        may_name_endpoint = profile.keys() & {"endpoint_url", "services"}
        if self.endpoint or not (may_name_endpoint or aws.has_other_domain(region)):
            return
        endpoint = self._boto.meta.endpoint_url
        if may_name_endpoint and not aws.is_amazon(endpoint):
            self.endpoint = endpoint
        elif aws.has_other_domain(region):
            if self.options.get("virtual_hosted_style_request") == "true":
                endpoint = endpoint.replace("://", f"://{self.bucket}.", 1)
            self._config["endpoint"] = endpoint

    def _provider(self) -> Callable[[], Mapping[str, Any]] | None:
        """None if requests are not signed."""
        options = self.options
        if options.get("skip_signature") == "true":
            return None
        if "profile" not in options and "role_arn" not in options:
            # Left to itself, obstore sends AWS_SESSION_TOKEN with any keys, even if it is empty.
            if "access_key_id" in options:
                keys = {name: options.get(name) for name in _KEYS[:2]}
                keys["token"] = options.get("session_token") or None
                return lambda: keys | {"expires_at": None}
            if environment("AWS_ACCESS_KEY_ID"):
                return lambda: aws.read_environment_keys() | {"expires_at": None}
        # Profiles, single sign-on and roles are known only to boto3.
        from obstore.auth.boto3 import Boto3CredentialProvider

        # boto3 renews credentials no later than ten minutes before they expire.
        return Boto3CredentialProvider(self._session, ttl=timedelta(minutes=9))

    @cached_property
    def _session(self) -> Any:
        return aws.open_session(self.options)

    @cached_property
    def _boto(self) -> Any:
        import botocore

        unsigned = self.options.get("skip_signature") == "true"
        signature = botocore.UNSIGNED if unsigned else None
        client = aws.open_client(self._session, "s3", self.endpoint, signature_version=signature)
        if self.options.get("request_payer", environment("AWS_REQUEST_PAYER")) in (
            "true",
            "requester",
        ):
            pays = {"x-amz-request-payer": "requester"}
            client.meta.events.register(
                "before-call.s3", lambda params, **_: params["headers"].update(pays)
            )
        return client

    def delta_url(self) -> str:
        return f"s3://{self.bucket}/{quote(self.prefix)}"

    def delta_options(self) -> dict[str, str]:
        options = {name: value for name, value in self._config.items() if name not in _KEYS}
        if self._credentials:  # left to itself, deltalake asks only the instance's metadata service
            with self._doing("get credentials for", ""):
                found = self._credentials()
            options |= StorageOptions({k: v for k, v in found.items() if k != "expires_at"})
            if "AWS_SESSION_TOKEN" in os.environ:  # see `omit_empty_session_token`
                options.setdefault("session_token", "")
        return {f"aws_{key}": value for key, value in options.items()}

    def _list(self, prefix: str, after: str, deep: bool) -> Iterator[Page]:
        request = {"Bucket": self.bucket, "Prefix": prefix} | ({} if deep else {"Delimiter": "/"})
        if not self.can_be_sharded:  # such a bucket takes only whole folders, from their start
            request["Prefix"] = "".join(prefix.rpartition("/")[:2])
        elif after:
            request["StartAfter"] = after
        for reply in self._boto.get_paginator("list_objects_v2").paginate(**request):
            yield Page(
                [
                    self._info(item["Key"], item["Size"], item["LastModified"], item.get("ETag"))
                    for item in reply.get("Contents", ())
                ],
                [self._key(item["Prefix"])[:-1] for item in reply.get("CommonPrefixes", ())],
            )

    def _fast_pages(self, path: str, after: str) -> Iterator[Page]:
        return super()._fast_pages(path, after if self.can_be_sharded else "")

    def _head(self, path: str) -> FileInfo:
        reply = self._boto.head_object(Bucket=self.bucket, Key=path)
        return self._info(path, reply["ContentLength"], reply["LastModified"], reply.get("ETag"))

    def _get(self, path: str, etag: str, start: int, end: int) -> bytes:
        reply = self._boto.get_object(
            Bucket=self.bucket, Key=path, Range=f"bytes={start}-{end - 1}", IfMatch=etag
        )
        return bytes(reply["Body"].read())

    def _remove(self, path: str, etag: str) -> None:
        self._boto.delete_object(Bucket=self.bucket, Key=path, IfMatch=etag)

    def _create(self, path: str, content: BinaryIO) -> None:
        where = {"Bucket": self.bucket, "Key": path}
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        if size <= _PART_BYTES:
            self._boto.put_object(**where, Body=content, IfNoneMatch="*")
            return
        where["UploadId"] = self._boto.create_multipart_upload(**where)["UploadId"]
        try:
            parts: list[dict[str, Any]] = []
            while part := content.read(max(_PART_BYTES, size // MOST_PARTS + 1)):
                number = len(parts) + 1
                reply = self._boto.upload_part(**where, PartNumber=number, Body=part)
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
            self._boto.complete_multipart_upload(
                **where, MultipartUpload={"Parts": parts}, IfNoneMatch="*"
            )
        except Exception:
            with suppress(Exception):
                self._boto.abort_multipart_upload(**where)
            raise

    def _status(self, error: Exception) -> int | None:
        reply = getattr(error, "response", None) or {}
        status: int | None = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status

    def expiry_rules(self) -> list[str]:
        with self._doing("read the lifecycle rules over", ""):
            try:
                rules = self._boto.get_bucket_lifecycle_configuration(Bucket=self.bucket)["Rules"]
            except Exception as error:
                if "NoSuchLifecycleConfiguration" not in str(error):
                    raise
                return []

        def takes(rule: Mapping[str, Any]) -> bool:
            scope = rule.get("Filter", rule)
            scope = scope.get("And", scope)
            classes = {step.get("StorageClass") for step in rule.get("Transitions", ())}
            is_harmful = rule.get("Expiration", {}).keys() & {"Days", "Date"} or classes & _FROZEN
            is_ours = not (scope.get("Tag") or scope.get("Tags"))  # we tag nothing
            return bool(is_harmful and is_ours and self._overlaps(scope.get("Prefix") or ""))

        return [r.get("ID", "with no id") for r in rules if r["Status"] == "Enabled" and takes(r)]
