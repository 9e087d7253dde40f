"""Convert unexpected exceptions into `InternalError` before they leave a task or an operation."""

from collections.abc import Iterator
from contextlib import contextmanager

from ingest_core.errors import InternalError
from ingest_core.options import ACCESS_OPTIONS, Options
from ingest_core.storage.credentials import StorageOptions
from ingest_core.storage.internal_errors import PROGRAMMING_ERRORS, to_internal_error

_CALLBACK_NOTE = "Raised by the on_event callback."


def convert_unexpected(error: BaseException | None, options: Options) -> InternalError | None:
    """None if `error` must propagate unchanged."""
    is_panic = type(error).__name__ == "PanicException"  # each Rust extension defines its own
    is_unexpected = is_panic or isinstance(error, (*PROGRAMMING_ERRORS, ValueError, RecursionError))
    if error is None or not is_unexpected or _CALLBACK_NOTE in getattr(error, "__notes__", ()):
        return None
    access = {
        # The option groups may use one key for different secrets.
        (key if key in group.public() else f"{name}.{key}"): value
        for name in ACCESS_OPTIONS
        for group in [StorageOptions(getattr(options, name))]
        for key, value in group.items()
    }
    return to_internal_error(error, access, hide_message=bool(options.transform))


@contextmanager
def report_internal_errors(options: Options) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if internal_error := convert_unexpected(error, options):
            raise internal_error from None
        raise


@contextmanager
def propagate_callback_errors() -> Iterator[None]:
    """An exception from the caller's own code reaches the caller unchanged."""
    try:
        yield
    except Exception as error:
        error.add_note(_CALLBACK_NOTE)
        raise
