"""Match the names that users type to options, and explain the ones that match none."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ingest_core.errors import ConfigError
from ingest_core.options.declarations import OPTIONS
from ingest_core.options.unsupported import UNSUPPORTED

# Auto Loader's options that are keys of notification_options here.
_FOR_NOTIFICATIONS = {
    "awsaccesskey": "access_key_id",
    "awssecretkey": "secret_access_key",
    "client": "google_client_id",
} | {
    name.replace("_", ""): name
    for name in """client_email client_id client_secret connection_string private_key
    private_key_id project_id region resource_group role_arn role_external_id role_session_name
    sts_endpoint subscription_id tenant_id""".split()  # noqa: SIM905
}


def _plain(name: str) -> str:
    return name.strip().lower().removeprefix("cloudfiles.").replace("_", "").replace("-", "")


_OWN_NAMES = {
    _plain(spelling): name
    for name, option in OPTIONS.items()
    for spelling in (name, option.auto_loader_name or name)
} | {"filenamepattern": "path_glob_filter", "headerrows": "header"}
_UNSUPPORTED = {_plain(name): row for row in UNSUPPORTED for name in row.names.split()}


def by_own_names(options: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Rekey options given under either of their names, in any letter case."""
    found: dict[str, Any] = {}
    parts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in options:
        name = _OWN_NAMES.get(_plain(key))
        if _plain(key) in _FOR_NOTIFICATIONS:
            parts["notification_options"][_FOR_NOTIFICATIONS[_plain(key)]] = value
        elif tag := re.fullmatch(r"(?i)(?:cloudFiles\.)?resourceTag\.(.+)", key):
            parts["resource_tags"][tag[1]] = value
        elif row := _UNSUPPORTED.get(_plain(key)):
            if row.accepted is None or str(value).lower() != row.accepted.lower():
                raise ConfigError(
                    "CF_UNSUPPORTED_OPTION",
                    f"Remove {key!r}, which cloudfiles-ingest does not support"
                    f"{f' but as {row.accepted}' if row.accepted else ''}. {row.reason}.",
                )
        elif name is None:
            raise _unknown(key)
        elif found.setdefault(name, value) != value:
            raise ConfigError(
                "CF_INVALID_OPTION", f"{name} is given twice, with different values. Keep one."
            )
    for name, keys in parts.items():
        try:
            found[name] = dict(OPTIONS[name].read(found.get(name, {}))) | keys
        except ValueError as error:
            raise ConfigError("CF_INVALID_OPTION", f"Invalid {name}: {error}.") from None
    return found


def _unknown(key: str) -> ConfigError:
    advice = "`ingest run --help` lists the options."
    for close in difflib.get_close_matches(_plain(key), _OWN_NAMES, n=1):
        name = _OWN_NAMES[close]
        theirs = OPTIONS[name].auto_loader_name if key != key.lower() else None
        advice = f"Did you mean {theirs or name!r}?"
    return ConfigError("CF_UNKNOWN_OPTION_KEYS_ERROR", f"There is no option {key!r}. {advice}")
