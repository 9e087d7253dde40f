"""Where an Azure storage account is, and how to sign in to it."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from ingest_core.errors import needs_extra
from ingest_core.storage.credentials import environment

_ALIASES = {
    "access_key": "account_key",
    "access_key_id": "account_key",
    "bearer_token": "token",
    "master_key": "account_key",
    "sas_token": "sas_key",
    "session_token": "token",
}
_IN_CONNECTION_STRING = {
    "accountkey": "account_key",
    "accountname": "account_name",
    "blobendpoint": "endpoint",
    "endpointsuffix": "suffix",
    "queueendpoint": "queue_endpoint",
    "sharedaccesssignature": "sas_key",
}
_SIGN_INS = ("account_key", "sas_key", "token", "skip_signature")
_OTHERS = """account_name allow_http authority_host client_id client_secret connection_string
    endpoint management_endpoint queue_endpoint queue_resource_group resource_group
    subscription_id tenant_id"""
_ACCOUNT_IN_URL = re.compile(
    r"\w+://([a-z0-9]+)(-secondary)?(\.privatelink|\.z\d+)?\.(blob|dfs|queue)\.(core|storage)\."
)
_SCOPE = "https://storage.azure.com/.default"


class AzureAccount:
    def __init__(self, host: str, options: Mapping[str, str]) -> None:
        """`host` is what a URL has after its @, if anything."""
        settings = {_ALIASES.get(key, key): value for key, value in options.items()}
        for name in settings.keys() - {*_SIGN_INS, *_OTHERS.split()}:
            raise ValueError(f"Azure has no storage option {name!r}")
        name, _, domain = host.partition(".")
        name = name or settings.get("account_name", "")
        if not settings.keys() & {*_SIGN_INS, "connection_string", "client_id"}:
            ambient = _with_connection_string(_from_environment())
            if name in (
                "",
                ambient.get("string_account") or ambient.get("account_name", name),
            ):  # no key goes to another account
                settings = ambient | settings
        self.settings = settings = _with_connection_string(settings)
        if name and (other := settings.get("string_account", name)) != name:
            raise ValueError(f"the connection string is for the account {other!r}, not {name!r}")
        self.name = name or settings.get("account_name") or _from_environment().get("account_name")
        owner = _parse_account_name(settings.get("endpoint", "")) or settings.get("account_name")
        if host and owner not in (None, name):  # the endpoint would serve another account's data
            settings.pop("endpoint", None)
        if not (self.name or "endpoint" in settings):
            raise ValueError("no account is named; use abfss://CONTAINER@ACCOUNT or account_name")
        suffix = domain.partition(".")[2] or settings.get("suffix", "core.windows.net")
        self.blob_url = settings.get("endpoint", f"https://{self.name}.blob.{suffix}").rstrip("/")
        self.queue_url = settings.get("queue_endpoint", self.blob_url.replace(".blob.", ".queue."))
        self.sign_in = {
            key: settings[key] for key in _SIGN_INS if settings.get(key, "false") != "false"
        }
        """Empty if tokens come from `identity`."""
        self._token: Any = None

    @cached_property
    def identity(self) -> Any:
        """A service principal from the options, or else Azure's usual chain."""
        with needs_extra("azure"):
            from azure.identity import ClientSecretCredential, DefaultAzureCredential

        get = self.settings.get
        extra: dict[str, Any] = {"authority": get("authority_host")}
        if secret := get("client_secret"):
            return ClientSecretCredential(
                get("tenant_id", ""), get("client_id", ""), secret, **extra
            )
        if client := get("client_id"):
            extra["managed_identity_client_id"] = client
        if tenant := get("tenant_id"):
            extra["workload_identity_tenant_id"] = tenant
            extra["additionally_allowed_tenants"] = [tenant]
        return DefaultAzureCredential(**extra)

    def token(self) -> dict[str, Any]:
        # Some sources of tokens, such as the command line, keep none and take seconds.
        if self._token is None or self._token.expires_on < time.time() + 300:
            self._token = self.identity.get_token(_SCOPE)
        expiry = datetime.fromtimestamp(self._token.expires_on, UTC)
        return {"token": self._token.token, "expires_at": expiry}

    def token_credential(self) -> Any:
        token = self.sign_in.get("token")
        return _GivenToken(token) if token else self.identity

    def client_settings(self) -> dict[str, Any]:
        """For the blob and queue clients."""
        credential: Any = self.sign_in.get("sas_key")
        if key := self.sign_in.get("account_key"):
            credential = {"account_name": self.name, "account_key": key}
        elif not (credential or "skip_signature" in self.sign_in):
            credential = self.token_credential()
        # Their first wait would be 15 s.
        retries = {"retry_total": 6, "initial_backoff": 0, "increment_base": 2}
        return {"credential": credential, "random_jitter_range": 1, **retries}


class _GivenToken:
    def __init__(self, token: str) -> None:
        self._token = token

    def get_token(self, *scopes: str, **_: Any) -> Any:
        from azure.core.credentials import AccessToken

        return AccessToken(self._token, int(time.time()) + 3600)


def find_queue_account_name(options: Mapping[str, str]) -> str | None:
    """Return the account that `options` name for queues, if they name one."""
    settings = _with_connection_string(dict(options))
    return _parse_account_name(settings.get("queue_endpoint", "")) or settings.get("account_name")


def _parse_account_name(endpoint: str) -> str | None:
    """None for a custom domain or an emulator."""
    match = _ACCOUNT_IN_URL.match(endpoint)
    return match and match[1]


def _from_environment() -> dict[str, str]:
    spellings = {
        "account_name": ("ACCOUNT_NAME", "ACCOUNT"),
        "account_key": ("ACCOUNT_KEY", "ACCESS_KEY", "KEY"),
        "connection_string": ("CONNECTION_STRING",),
        "endpoint": ("ENDPOINT",),
        "sas_key": ("SAS_TOKEN", "SAS_KEY"),
    }
    found = {k: environment(*(f"AZURE_STORAGE_{n}" for n in v)) for k, v in spellings.items()}
    return {key: value for key, value in found.items() if value}


def _with_connection_string(settings: dict[str, str]) -> dict[str, str]:
    parts = (
        part.strip().partition("=") for part in settings.get("connection_string", "").split(";")
    )
    named = {_IN_CONNECTION_STRING.get(name.lower()): value for name, _, value in parts}
    found = {name: value for name, value in named.items() if name}
    # One with a signature names its account only in its endpoints.
    if endpoint := found.get("endpoint") or found.get("queue_endpoint"):
        url = urlsplit(endpoint)
        found.setdefault("account_name", url.path.strip("/") or url.netloc.partition(".")[0])
    if "account_name" in found:
        found["string_account"] = found["account_name"]
    return found | settings
