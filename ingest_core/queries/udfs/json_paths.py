"""Extract a value from JSON text as Spark's Jackson parser does."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from ingest_core.queries.udfs.numbers import format_float
from ingest_core.queries.udfs.registry import udf

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'((?:[^'\\]|\\.)*)'""", re.DOTALL)


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(name)


# An object is a tuple of pairs, since it may repeat a name.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=_reject_constant, strict=False)


def _use_double_quotes(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    escapes = {"\\'": "'", '"': '\\"'}
    return '"' + re.sub(r'\\.|"', lambda m: escapes.get(m[0], m[0]), match[1]) + '"'


def _find_values(value: Any, steps: list[str | int], ignores_case: bool) -> Iterator[Any]:
    if not steps:
        yield value
    elif isinstance(step := steps[0], int):
        if isinstance(value, list) and step < len(value):
            yield from _find_values(value[step], steps[1:], ignores_case)
    elif isinstance(value, tuple):
        for name, member in sorted(value, key=lambda pair: pair[0] != step):
            if member is not None and (
                name == step or (ignores_case and name.lower() == step.lower())
            ):
                yield from _find_values(member, steps[1:], ignores_case)


def _encode(value: Any) -> str:
    match value:
        case tuple():
            return "{" + ",".join(f"{_encode(name)}:{_encode(item)}" for name, item in value) + "}"
        case list():
            return "[" + ",".join(map(_encode, value)) + "]"
        case float():
            return format_float(value, is_single=False)
    text = json.dumps(value, ensure_ascii=False)
    return (
        re.sub(r"\\\\|(?<=\\u00)..", lambda match: match[0].upper(), text) if "\\" in text else text
    )


@udf
def extract_json(text: str, steps: str, ignores_case: bool) -> str | None:
    """`steps` is a JSON array of names and indices."""
    try:
        strict = _QUOTED.sub(_use_double_quotes, text) if "'" in text else text
        document, _ = _DECODER.raw_decode(strict.lstrip(" \t\r\n"))
        for value in _find_values(document, json.loads(steps), ignores_case):
            result = value if isinstance(value, str) else _encode(value)
            return result.encode(errors="replace").decode()  # a lone surrogate becomes ?
    except ValueError, RecursionError:
        pass
    return None
