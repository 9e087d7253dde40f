"""Find and call the user's functions."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ingest_core.engine.startup import allow_pandas
from ingest_core.errors import BadFile, ConfigError, FunctionError, InternalError, needs_extra
from ingest_core.options import FUNCTION_OPTIONS, Function, Options
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS

if TYPE_CHECKING:
    from ingest_core.engine.redaction import Redactor

_CODE = "CF_FUNCTION_FAILED"
_ENVIRONMENT_ERRORS = (OSError, MemoryError, ImportError)


def check_functions(options: Options) -> None:
    """Before anything is read or written."""
    for option in FUNCTION_OPTIONS:
        if getattr(options, option):
            function_of(options, option)


def function_of(options: Options, option: str) -> Callable[..., Any]:
    function: Function = getattr(options, option)
    if function.target:
        return function.target
    if function.is_query:
        with needs_extra("sql"):
            from ingest_core.queries.batches import BatchQuery
        return BatchQuery(options)
    fault = "has no import path. Define it at the top of a module, or give it in Python"
    if function.has_import_path and function.is_recorded:
        fault = (
            "is not run on the word of a checkpoint. If it is yours, name it: "
            f"-o {option}={function.name}"
        )
    elif function.has_import_path:
        allow_pandas()
        try:
            found: Callable[..., Any] = pkgutil.resolve_name(function.name)
            if callable(found):
                return found
            fault = "is no function. Write it as module:function"
        except Exception as error:
            fault = f"cannot be imported ({error!r}). Write it as module:function, on Python's path"
    raise ConfigError("CF_INVALID_OPTION", f"The stream's {option}, {function.name}, {fault}.")


@contextmanager
def blaming(
    function: Function, what: str, consequence: str, redactor: Redactor | None = None
) -> Iterator[None]:
    """Raise `FunctionError` for the function's exceptions. `redactor` knows its input values."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if function.is_query and isinstance(
            error, (InternalError, MemoryError, *PROGRAMMING_ERRORS)
        ):
            raise  # the code that runs a query is this package's
        if function.is_query and getattr(error, "is_value_free", False):
            redactor = None  # it would mask the words that also occur in the rows
        message = (redactor.redact_text(str(error)) if redactor else str(error)[:1000]).rstrip(".")
        cause = message if function.is_query else f"{type(error).__name__}: {message}"
        failure = FunctionError(_CODE, f"{function} failed on {what}: {cause}. {consequence}")
        if not isinstance(error, _ENVIRONMENT_ERRORS):
            failure.file_fault = _create_file_fault(function, error, message)
        if function.is_query:
            raise failure from None
        raise failure from (redactor.redact_error(error) if redactor else error)


def _create_file_fault(function: Function, error: BaseException, message: str) -> BadFile:
    """The reason is stored, so it omits a Python exception's message, which may hold a secret."""
    if function.is_query:
        return BadFile(_CODE, f"The query failed on it: {message}. Correct the file or the query.")
    return BadFile(
        _CODE,
        f"{function} raises {type(error).__name__} on it, and succeeds on other files. Correct the "
        "file or the function. `ingest retry` of this file alone shows the traceback.",
    )
