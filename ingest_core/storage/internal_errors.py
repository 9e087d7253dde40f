"""Distinguish programming errors from failures of a store or a file, and report them safely."""

import traceback
from collections.abc import Mapping

from ingest_core.errors import REDACTED, InternalError
from ingest_core.storage.credentials import one_line

PROGRAMMING_ERRORS = (
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    NotImplementedError,
    TypeError,
    ZeroDivisionError,
)
_MAX_FRAMES = 15


def to_internal_error(
    error: BaseException, options: Mapping[str, str], hide_message: bool = False
) -> InternalError:
    """The traceback has no source lines or local variables, and no secret from `options`.

    `hide_message` omits the exception's message, which may quote the content of a file.
    """
    frames = traceback.extract_tb(error.__traceback__, -_MAX_FRAMES)
    lines = [f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}' for frame in frames]
    message = REDACTED if hide_message else one_line(error, options)
    summary = (
        "This is a bug in cloudfiles-ingest or in one of its libraries, not a fault of a file or a "
        "store. Nothing is lost. Report it with this traceback:"
    )
    return InternalError(
        "CF_INTERNAL_ERROR", "\n".join([summary, *lines, f"{type(error).__name__}: {message}"])
    )


def raise_if_internal(error: BaseException, options: Mapping[str, str]) -> None:
    """Call this first in a broad `except` clause that blames a store or a table."""
    if isinstance(error, PROGRAMMING_ERRORS):
        raise to_internal_error(error, options) from None
