"""What is declared of each option. The command line and the options page derive from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    read: Callable[[Any], Any]
    auto_loader_name: str | None
    help: str
    reading: bool
    """Whether the option can change a file from unreadable to readable."""
    choosing: bool
    """Whether the option has a say in which files are loaded."""
    formats: tuple[str, ...]
    """If there are any, the option is refused with every other format."""


def option(
    read: Callable[[Any], Any],
    auto_loader_name: str | None,
    help: str,
    *,
    reading: bool = False,
    choosing: bool = False,
    formats: tuple[str, ...] = (),
) -> dict[str, Option]:
    return {"option": Option(read, auto_loader_name, help, reading, choosing, formats)}
