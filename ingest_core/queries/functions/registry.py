"""The allowlist of functions: each name's overloads, and how a call chooses among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ingest_core.errors import ConfigError
from ingest_core.queries.casts import cast
from ingest_core.queries.coercion import DATETIME, NUMERIC
from ingest_core.queries.expressions import (
    LAMBDA,
    Expression,
    describe_type,
    get_category,
    get_duckdb_type,
    render,
)
from ingest_core.queries.parsing import QueryFailed, unsupported
from ingest_core.schema.types import VOID, Type

type Builder = Callable[..., Expression]

# The source categories that Spark's ANSI mode casts implicitly, by parameter type.
_IMPLICIT_CASTS = {
    "string": (*NUMERIC, *DATETIME, "boolean"),
    "binary": ("string",),
    "boolean": ("string",),
    **dict.fromkeys(("integer", "long", "double"), (*NUMERIC, "string")),
    **dict.fromkeys(DATETIME, (*DATETIME, "string")),
}

# Parameters that accept these types and categories as they are.
_GROUPS = {
    "number": (*NUMERIC, "string", VOID),
    "small_integral": ("byte", "short", "integer"),
    "exact_date": ("date",),
}


@dataclass(frozen=True)
class Overload:
    parameters: tuple[str, ...]
    """Each is a type, a category, a group, "any", or "'string'" or "'integer'" for a literal."""
    is_variadic: bool
    """Whether the last parameter occurs any number of times."""
    build: Builder

    def get_parameters(self, argument_count: int) -> tuple[str, ...] | None:
        extra_count = argument_count - len(self.parameters)
        if self.is_variadic and extra_count >= -1:
            return self.parameters[:-1] + self.parameters[-1:] * (extra_count + 1)
        return None if extra_count else self.parameters


FUNCTIONS: dict[str, list[Overload]] = {}
LITERAL_VALIDATORS: dict[tuple[str, int], Callable[[str], object]] = {}
"""By function name and argument index. Each raises `ConfigError` for an unsupported literal."""


def register(names: str, parameters: str) -> Callable[[Builder], Builder]:
    """`names` and `parameters` are separated by spaces. A final "..." makes it variadic."""

    def add_overload(build: Builder) -> Builder:
        overload = Overload(
            tuple(parameters.removesuffix("...").split()), "..." in parameters, build
        )
        for name in names.split():
            FUNCTIONS.setdefault(name, []).append(overload)
        return build

    return add_overload


def define(names: str, parameters: str, result: Type | None, template: str) -> None:
    """Register a template. If `result` is None, the result has the first argument's type."""

    @register(names, parameters)
    def build(*arguments: Expression) -> Expression:
        type_ = result or arguments[0].type
        return render(f"CAST({template} AS {get_duckdb_type(type_)})", type_, *arguments)


def validate_literal(names: str, index: int, validate: Callable[[str], object]) -> None:
    LITERAL_VALIDATORS.update({(name, index): validate for name in names.split()})


def build_literal_error(description: str, text: object) -> ConfigError:
    return unsupported(f"The {description} {text!r:.100}", "Use a transform in Python")


def call(name: str, *arguments: Expression) -> Expression:
    """Use the first overload that needs no implicit cast, or else the first that accepts them."""
    overload, parameters = find_overload(name, arguments)
    pairs = zip(arguments, parameters, strict=True)
    return overload.build(*(a if _matches(a, p) else cast(a, p) for a, p in pairs))


def find_overload(name: str, arguments: Sequence[Expression]) -> tuple[Overload, Sequence[str]]:
    is_operator = not name[0].isalpha()
    for accepts in (_matches,) if is_operator else (_matches, _is_castable):
        for overload in FUNCTIONS[name]:
            parameters = overload.get_parameters(len(arguments))
            if parameters is not None and all(map(accepts, arguments, parameters, strict=True)):
                return overload, parameters
    types = ", ".join(describe_type(argument.type) for argument in arguments)
    raise QueryFailed(f"{name} is not supported for ({types}). CAST its arguments")


def _matches(argument: Expression, parameter: str) -> bool:
    if parameter.startswith("'"):
        return argument.constant is not None and argument.type == parameter.strip("'")
    if parameter == "any":
        return argument.type != LAMBDA
    accepted = _GROUPS.get(parameter, (parameter,))
    return argument.type in accepted or get_category(argument.type) in accepted


def _is_castable(argument: Expression, parameter: str) -> bool:
    sources = _IMPLICIT_CASTS.get(parameter)
    is_convertible = sources and get_category(argument.type) in (*sources, VOID)
    return bool(is_convertible) or _matches(argument, parameter)
