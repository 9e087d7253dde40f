"""boto3 sessions and clients for a set of options."""

import os
import re
import threading
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ingest_core.storage.credentials import environment

IDENTITY_OPTIONS = ("profile", "role_arn", "role_external_id", "role_session_name", "sts_endpoint")
"""Those that only boto3 understands."""

_ONE_AT_A_TIME = threading.Lock()  # clients may be shared between threads, but sessions may not


def open_session(options: Mapping[str, str]) -> Any:
    """Whatever credentials it finds are renewed before they expire."""
    import boto3
    import botocore.session
    from botocore import credentials

    core = botocore.session.Session(profile=options.get("profile"))
    # botocore's own parser takes most of the time of a listing.
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    session = boto3.Session(
        options.get("access_key_id"),
        options.get("secret_access_key"),
        options.get("session_token"),
        region_name=options.get("region") or environment("AWS_REGION") or None,
        botocore_session=core,
    )
    if "role_arn" not in options:
        return session
    sts = session.client("sts", endpoint_url=options.get("sts_endpoint"))
    extra = {"ExternalId": options.get("role_external_id")}
    extra["RoleSessionName"] = options.get("role_session_name", "cloudfiles-ingest")
    fetcher = credentials.AssumeRoleCredentialFetcher(
        lambda *_, **__: sts,
        session.get_credentials(),
        options["role_arn"],
        {name: value for name, value in extra.items() if value},
    )
    core._credentials = credentials.DeferredRefreshableCredentials(
        fetcher.fetch_credentials, "assume-role"
    )
    return session


def _time(value: Any) -> Any:
    from botocore.utils import parse_timestamp

    is_iso = isinstance(value, str) and value.endswith("Z")
    return datetime.fromisoformat(value) if is_iso else parse_timestamp(value)


def open_client(session: Any, service: str, endpoint: str | None, **settings: Any) -> Any:
    from botocore.config import Config

    retries = {"mode": "standard", "total_max_attempts": 10}
    with _ONE_AT_A_TIME:
        return session.client(
            service,
            endpoint_url=endpoint or None,
            config=Config(retries=retries, max_pool_connections=64, **settings),
        )


def read_profile(options: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings of the profile that boto3 would use, without importing boto3."""
    name = options.get("profile") or environment("AWS_DEFAULT_PROFILE", "AWS_PROFILE") or "default"
    config_path = os.path.expanduser(environment("AWS_CONFIG_FILE") or "~/.aws/config")
    keys_path = os.path.expanduser(
        environment("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
    )
    settings: dict[str, Any] = {}
    if os.path.isfile(config_path):
        from botocore.configloader import load_config

        settings |= load_config(config_path)["profiles"].get(name, {})
    if os.path.isfile(keys_path):
        from botocore.configloader import raw_config_parse

        settings |= raw_config_parse(keys_path).get(name, {})
    return settings


def read_environment_keys() -> dict[str, str | None]:
    """As in boto3, an empty variable counts as unset."""
    return {
        "access_key_id": environment("AWS_ACCESS_KEY_ID"),
        "secret_access_key": environment("AWS_SECRET_ACCESS_KEY"),
        "token": environment("AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN") or None,
    }


def has_other_domain(region: str) -> bool:
    """Whether `region` is in a partition whose hosts are not under amazonaws.com."""
    return region.startswith(("cn-", "eusc-")) or "-iso" in region


def is_amazon(address: str) -> bool:
    return re.search(r"\.(amazonaws\.com(\.cn)?|api\.aws)(:\d+)?/?$", address) is not None


def error_code(error: Exception) -> str:
    return str((getattr(error, "response", None) or {}).get("Error", {}).get("Code", ""))
