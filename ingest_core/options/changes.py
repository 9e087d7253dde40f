"""Validate a call's options against those that the stream's checkpoint records."""

from collections.abc import Mapping
from typing import Any

from ingest_core.errors import ConfigError
from ingest_core.options.declarations import STICKY_OPTIONS, Options

_EXCLUSIVE_PAIRS = (
    ("schema", "schema_hints"),
    ("mode", "bad_records_path"),
    ("whole_text", "line_sep"),
)
"""Passing one option of a pair is an explicit change of the other."""
_ALTERNATIVES = dict(_EXCLUSIVE_PAIRS) | {second: first for first, second in _EXCLUSIVE_PAIRS}


def check_options_not_omitted(options: Options, recorded: Mapping[str, Any]) -> None:
    """An omitted option would load other files, read other values, or skip a transform or merge."""
    for name in ("transform", "merge_keys"):
        if (value := recorded.get(name)) and getattr(options, name) is None:
            raise ConfigError(
                "CF_INVALID_OPTION",
                f"The stream has {name}={_format_value(value)}, and this call has none. "
                f"Give it again, or give {name} as empty text to go on without it.",
            )
    passed = {*options.to_dict(), *options.reset_options}
    omitted = [
        name
        for name in recorded
        if name in STICKY_OPTIONS and passed.isdisjoint({name, _ALTERNATIVES.get(name)})
    ]
    if omitted:
        settings = ", ".join(f"{name}={_format_value(recorded[name])}" for name in omitted)
        raise ConfigError(
            "CF_INVALID_OPTION",
            f"The stream has {settings}, which this call omits, so it could load other files or "
            "read values differently. Pass the same or a new value, or restore the default with "
            f"reset_options={','.join(omitted)}.",
        )


def _format_value(value: object) -> str:
    return ",".join(value) if isinstance(value, list) else str(value)
