"""Where a table with a name, such as `main.shop.orders`, is kept."""

import os
import re
from collections.abc import Sequence

from ingest_core.errors import ConfigError

_DEFAULTS = ("main", "default")
_PART = r"\w[\w-]*"


def by_path(table: str, warehouse: object) -> str:
    """Where there is a warehouse, three dotted words are a name. Anything else is a path."""
    is_name = _root(warehouse) and re.fullmatch(rf"{_PART}(\.{_PART}){{2}}", table)
    return place_of(table.split("."), warehouse) if is_name else table


def place_of(parts: Sequence[str], warehouse: object) -> str:
    """Of a name in SQL or in `toTable`, which may leave out its catalog and schema."""
    if len(parts) == 2 and parts[0].lower() == "delta" and "/" in parts[1]:
        return parts[1]
    name = ".".join(parts)
    if len(parts) > 3 or not all(re.fullmatch(_PART, part) for part in parts):
        raise ConfigError(
            "CF_INVALID_TABLE_NAME",
            "Name a table as catalog.schema.table, in letters, digits, _ and -, or by its path, "
            "as delta.`s3://lake/orders`.",
        )
    if not (root := _root(warehouse)):
        raise ConfigError(
            "CF_INVALID_TABLE_NAME",
            f"There is no catalog to say where {name} is. Set INGEST_WAREHOUSE, or the option "
            "warehouse, to the folder of your tables, or give its path, as delta.`/lake/orders`.",
        )
    return "/".join([root.rstrip("/"), *_DEFAULTS[: 3 - len(parts)], *map(str.lower, parts)])


def _root(warehouse: object) -> str:
    return str(warehouse or os.environ.get("INGEST_WAREHOUSE", ""))
