"""Storage options from the fields that Airflow's Amazon, Azure and Google providers define."""

import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import Connection

from ingest_core import ConfigError

Options = dict[str, Any]

_AZURE_CLOUDS = {
    "AzureUSGovernment": ("login.microsoftonline.us", "usgovcloudapi.net"),
    "AzureChinaCloud": ("login.chinacloudapi.cn", "chinacloudapi.cn"),
}
"""The authority and the service domain for each sovereign `cloud_environment`."""


def storage_options(connection: Connection) -> Options:
    kind = connection.conn_type or ""
    if kind not in _READERS:
        raise ConfigError(
            "CF_UNSUPPORTED_CONNECTION",
            f"The connection {connection.conn_id!r} is of type {kind!r}. "
            f"Use one of {', '.join(_READERS)}.",
        )
    # The connection form stores a field that was left blank, and once stored each with a prefix.
    extra = {
        name.removeprefix(f"extra__{kind}__"): value
        for name, value in connection.extra_dejson.items()
        if value not in ("", None)
    }
    prefix, read = _READERS[kind]
    return {prefix + name: value for name, value in read(connection, extra).items() if value}


def queue_options(connection: Connection) -> Options:
    """What the connection says of its cloud's queues alone."""
    if connection.conn_type != "aws":
        return {}
    extra = connection.extra_dejson
    endpoint = _aws_endpoint(extra, "sqs") or extra.get("endpoint_url")
    return {"aws_endpoint": endpoint} if endpoint else {}


def _aws(connection: Connection, extra: Options) -> Options:
    role = extra.get("assume_role_kwargs", {})
    if "role_arn" in extra:
        if extra.get("assume_role_method", "assume_role") != "assume_role":
            _refuse(connection, extra, "assume_role_method")
        _refuse(
            connection, role, *(role.keys() - {"ExternalId", "RoleSessionName", "DurationSeconds"})
        )
    keys = extra.get("session_kwargs", {}) | extra
    if connection.login and connection.password:
        keys |= {
            "aws_access_key_id": connection.login,
            "aws_secret_access_key": connection.password,
        }
    return {
        "access_key_id": keys.get("aws_access_key_id"),
        "secret_access_key": keys.get("aws_secret_access_key"),
        "session_token": keys.get("aws_session_token"),
        "region": extra.get("region_name"),
        "profile": extra.get("profile_name"),
        "endpoint": _aws_endpoint(extra, "s3") or extra.get("endpoint_url"),
        "role_arn": extra.get("role_arn"),
        "role_external_id": role.get("ExternalId"),
        "role_session_name": role.get("RoleSessionName"),
        "sts_endpoint": _aws_endpoint(extra, "sts"),
        "skip_signature": extra.get("config_kwargs", {}).get("signature_version") == "unsigned",
    }


def _aws_endpoint(extra: Options, service: str) -> Any:
    return (extra.get("service_config") or {}).get(service, {}).get("endpoint_url")


def _azure(connection: Connection, extra: Options) -> Options:
    """Where a connection has several ways to sign in, the order is that of Azure's provider."""
    if "connection_string" in extra:
        return {"connection_string": extra["connection_string"]}
    _refuse(connection, extra, "key_path", "key_json")
    tenant = extra.get("tenant_id") or extra.get("tenantId")
    host = extra.get("account_url") or extra.get("account_host") or connection.host or ""
    signature = extra.get("sas_token", "")
    if signature.startswith("https"):
        host, _, signature = signature.partition("?")
        host = urlsplit(host).netloc
    is_named_by_host = tenant or (connection.conn_type == "adls" and host)
    login = extra.get("account_name") or (None if is_named_by_host else connection.login)
    account = _azure_account(host, login)
    account = _read_azure_cloud(connection, extra, account["account_name"]) | account
    if tenant:
        principal = {"client_id": connection.login, "client_secret": connection.password}
        return account | principal | {"tenant_id": tenant}
    key = extra.get("shared_access_key")
    if signature and not key:
        return account | {"sas_token": signature}
    if key := key or connection.password or extra.get("account_key"):
        return account | {"sas_token" if "sig=" in key else "account_key": key}
    client = extra.get("workload_identity_client_id") or extra.get("managed_identity_client_id")
    return account | {"client_id": client, "tenant_id": extra.get("workload_identity_tenant_id")}


def _read_azure_cloud(connection: Connection, extra: Options, account_name: str) -> Options:
    """Return the authority and the endpoints of a sovereign cloud, if the connection names one."""
    options: Options = {}
    cloud = extra.get("cloud_environment", "AzurePublicCloud")
    if cloud in _AZURE_CLOUDS:
        options["authority_host"], domain = _AZURE_CLOUDS[cloud]
        options["management_endpoint"] = f"https://management.{domain}"
        options["endpoint"] = account_name and f"https://{account_name}.blob.core.{domain}"
    elif cloud != "AzurePublicCloud":
        _refuse(connection, extra, "cloud_environment")
    if authority := extra.get("client_secret_auth_config", {}).get("authority"):
        options["authority_host"] = authority
    return options


def _azure_account(host: str, login: str | None) -> Options:
    if "." not in host and "://" not in host:
        return {"account_name": login or host}
    url = urlsplit(host if "://" in host else f"https://{host}")
    label = url.netloc.partition(".")[0]
    # An emulator has it in the path, and a custom domain not at all.
    name = url.path.strip("/") or (label if ".core." in url.netloc else login or label)
    return {"account_name": name, "endpoint": url.geturl().replace(".dfs.", ".blob.", 1)}


def _google(connection: Connection, extra: Options) -> Options:
    _refuse(connection, extra, "impersonation_chain", "key_secret_name", "idp_issuer_url")
    key = extra.get("keyfile_dict")
    path = extra.get("key_path")
    if config := extra.get("credential_config_file"):  # it is a path, or the file's content
        is_content = isinstance(config, dict) or config.lstrip().startswith("{")
        key, path = (config, None) if is_content else (None, config)
    return {
        "service_account": path,
        "service_account_key": json.dumps(key) if isinstance(key, dict) else key,
        "project_id": extra.get("project"),
        "skip_signature": str(extra.get("is_anonymous")).lower() == "true",
    }


def _generic(connection: Connection, extra: Options) -> Options:
    return extra


def _refuse(connection: Connection, fields: Options, *names: str) -> None:
    """To pass over one of these would be to sign in as someone else."""
    for name in sorted(fields.keys() & names):
        raise ConfigError(
            "CF_UNSUPPORTED_CONNECTION",
            f"The connection {connection.conn_id!r} signs in with {name}, which cloudfiles-ingest "
            "does not support. Use a connection with a key, or the worker's own identity.",
        )


_READERS: dict[str, tuple[str, Callable[[Connection, Options], Options]]] = {
    "aws": ("aws_", _aws),
    "wasb": ("azure_", _azure),
    "adls": ("azure_", _azure),
    "azure": ("azure_", _azure),
    "google_cloud_platform": ("google_", _google),
    "generic": ("", _generic),
}
