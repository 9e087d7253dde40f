"""Refuse a `${name}` that Databricks would have substituted."""

import re

from ingest_core.errors import ConfigError


def check_no_variable(subject: str, text: str) -> None:
    """The error quotes only the variable, as `text` may hold a secret."""
    if match := re.search(r"\$\{\s*[\w.:/-]{1,100}\s*\}", text):
        raise ConfigError(
            "CF_UNSUBSTITUTED_VARIABLE",
            f"{subject} contains the variable {match[0]}, and variables are not substituted. "
            "Replace it with its value.",
        )
