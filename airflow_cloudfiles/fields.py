"""Templated fields, which Airflow stores and shows both as written and as rendered."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ingest_core import ConfigError, Stream

TEMPLATE = re.compile(r"\{\{.*\}\}|\{%.*%\}", re.DOTALL)


def refuse_secrets(*fields: object) -> None:
    """Each field is a location or a mapping of options."""
    for field in fields:
        if isinstance(field, str) and "://" in field:
            with _only("CF_INVALID_URL"):
                Stream(TEMPLATE.sub("0", field), "table")
        for name, value in field.items() if isinstance(field, Mapping) else ():
            is_secret = False
            with _only("CF_UNKNOWN_OPTION_KEYS_ERROR"):  # which may be a key out of its place
                is_secret = Stream.from_options("source", "table", {name: value}).has_secrets
            if is_secret:
                raise ConfigError(
                    "CF_INVALID_OPTION",
                    f"{name} may hold a secret, and options are stored with the DAG. "
                    "Put it in a connection, or on the stream.",
                )
            if isinstance(value, str):
                refuse_secrets(value)


@contextmanager
def _only(code: str) -> Iterator[None]:
    """The task reports any other fault, once it has all the rendered fields."""
    try:
        yield
    except ConfigError as error:
        if error.code == code:
            raise
