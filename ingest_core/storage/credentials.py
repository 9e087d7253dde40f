"""Storage options: whose they are, and keeping the secret ones out of anything shown or stored."""

import json
import os
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ingest_core.errors import ConfigError

# Anything not known to be harmless counts as a secret.
_PUBLIC = re.compile(
    r"(azure_|google_)?(account_name|allow_http|endpoint|host|port|profile|project_id"
    r"|(queue|sts|management|monitoring)_endpoint|region|(queue_)?resource_group|role_arn"
    r"|role_session_name|skip_signature|subscription_id|use_emulator"
    r"|virtual_hosted_style_request)"
)
_ALIASES = {
    "anon": "skip_signature",
    "endpoint_url": "endpoint",
    "key": "access_key_id",
    "profile_name": "profile",
    "region_name": "region",
    "secret": "secret_access_key",
    "token": "session_token",
}
_PREFIXES = {"azure": "azure_", "gcs": "google_", "s3": "aws_"}
_OWNERS = dict.fromkeys(
    """account_key account_name authority_host client_id client_secret connection_string
    management_endpoint queue_endpoint queue_resource_group resource_group sas_key sas_token
    subscription_id tenant_id use_emulator""".split(),  # noqa: SIM905
    "azure",
) | dict.fromkeys(
    """application_credentials base_url client_email private_key private_key_id project_id
    service_account service_account_key""".split(),  # noqa: SIM905
    "gcs",
)
_SECRET_VARIABLES = re.compile(r"(AWS|AZURE|GOOGLE)_\w*(KEY|KEY_ID|SECRET|TOKEN|STRING)")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+:[^/\s]+@")
_IN_ENDPOINT = re.compile(r"(?<=://).+@|\?.*")
# S3 and SQS repeat the signed request in some of their errors. Its keys may be a role's or a
# profile's, and so in no option.
_ECHO = re.compile(r"<(Token-\d+|CanonicalRequest\w*|StringToSign\w*|AWSAccessKeyId)>.*", re.DOTALL)
_SIGNATURE = re.compile(r"(\bsig=|x-amz-security-token:|Credential=|Bearer )[^&\s\"')<]+")
_ENVIRONMENT_LOCK = threading.Lock()


class StorageOptions(Mapping[str, str]):
    """An immutable mapping with one spelling for each key, whose `repr` shows no secret."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        given = options.given if isinstance(options, StorageOptions) else options or {}
        self.given: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
        """As they were spelled and typed, which is how fsspec wants them."""
        self._options = {
            _own_name(key): json.dumps(value, default=str)
            if isinstance(value, bool | dict)
            else str(value).strip()  # obstore panics at the line break that ends a key's file
            for key, value in self.given.items()
        }

    def __or__(self, other: StorageOptions) -> StorageOptions:
        kept = {key: value for key, value in self.given.items() if _own_name(key) not in other}
        return StorageOptions(kept | other.given)

    def for_cloud(self, cloud: str, among: Collection[str]) -> StorageOptions:
        """Those meant for one of the clouds that share them, less that cloud's prefix."""
        prefix = _PREFIXES.get(cloud, "")
        own = (item for item in self.given.items() if cloud in _owners(item[0], {cloud, *among}))
        return StorageOptions({_own_name(key).removeprefix(prefix): value for key, value in own})

    def public(self) -> dict[str, Any]:
        return {
            key: _IN_ENDPOINT.sub("", value) if isinstance(value, str) else value
            for key, value in self.given.items()
            if _PUBLIC.fullmatch(_own_name(key)) and isinstance(value, str | int)
        }

    def __getitem__(self, key: str) -> str:
        return self._options[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._options)

    def __len__(self) -> int:
        return len(self._options)

    def __hash__(self) -> int:
        return hash(frozenset(self._options.items()))

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self.given, "***") | self.public())


def _own_name(key: str) -> str:
    name = re.sub("^azure_storage_", "azure_", key.lower().removeprefix("aws_"))
    return _ALIASES.get(name, name)


def _owners(key: str, among: set[str]) -> set[str]:
    """A name that any cloud might have, such as `endpoint`, is S3's if S3 is among them."""
    name = _own_name(key)
    named = (cloud for cloud, prefix in _PREFIXES.items() if key.lower().startswith(prefix))
    if owner := next(named, None) or _OWNERS.get(name):
        return {owner}
    others = among & {"azure", "gcs"}
    if "s3" in among and not (name == "bearer_token" and others):
        return {"s3"}
    if len(others) > 1 and name != "allow_http":
        raise ConfigError(
            "CF_INVALID_STORAGE_OPTIONS",
            f"The storage option {key!r} could be meant for Azure or for GCS. "
            f"Write azure_{key} or google_{key}.",
        )
    return others


def environment(*names: str) -> str:
    return next((os.environ[name] for name in names if os.environ.get(name)), "")


@contextmanager
def omit_empty_session_token(delta_options: dict[str, str]) -> Iterator[dict[str, str]]:
    """Yield the options with which to open a `DeltaTable` inside the block.

    deltalake adds AWS_SESSION_TOKEN to keys that have no token, and sends an empty token as an
    empty header. So the variable is unset meanwhile, for native code only: `os.environ` keeps it.
    """
    if delta_options.get("aws_session_token") != "":
        yield delta_options
        return
    with _ENVIRONMENT_LOCK:
        os.unsetenv("AWS_SESSION_TOKEN")
        try:
            yield {
                name: text for name, text in delta_options.items() if name != "aws_session_token"
            }
        finally:
            if (token := os.environ.get("AWS_SESSION_TOKEN")) is not None:
                os.putenv("AWS_SESSION_TOKEN", token)


def one_line(error: BaseException, options: Mapping[str, str]) -> str:
    """A client library's error, short and free of secrets."""
    text = str(error).partition("\n\nDebug source")[0]
    secrets = [value for key, value in options.items() if not _PUBLIC.fullmatch(key)]
    secrets += [value for name, value in os.environ.items() if _SECRET_VARIABLES.fullmatch(name)]
    secrets += [part for value in options.values() for part in _IN_ENDPOINT.findall(value)]
    secrets += re.findall(r"AccountKey=([^;]+)", ";".join(secrets))
    for secret in secrets:
        if len(secret) > len("false"):
            text = text.replace(secret, "***")
    text = _SIGNATURE.sub(r"\1***", _ECHO.sub("", _URL_LOGIN.sub("", text)))
    words = re.sub(r"\x1b\[\d*m", "", text).split()
    return " ".join(words)[:600].rstrip(".") or type(error).__name__
