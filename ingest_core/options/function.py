"""A user's function as an option: given as itself, by import path or as a query."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Function:
    name: str
    """Its import path, or the text of a query. Only this is stored."""
    target: Callable[..., Any] | None = field(default=None, compare=False)
    is_recorded: bool = field(default=False, compare=False)
    """Whether only a checkpoint has named it. Stored state never chooses code to run."""

    @classmethod
    def of(cls, value: Any) -> Function | str:
        if isinstance(value, Function):
            return value
        if value == "":
            return ""
        if callable(value):
            name = getattr(value, "__qualname__", f"<{type(value).__name__}>")
            is_bound = not isinstance(getattr(value, "__self__", type), type)
            return cls(f"{value.__module__}:{f'<{name}>' if is_bound else name}", value)
        function = cls(str(value).strip())
        is_path = re.fullmatch(r"[\w.]+[:.][\w.<>]+", function.name) and ".py:" not in function.name
        if not (is_path or function.is_query):
            raise ValueError("give a function, or its import path, such as shop.cleaning:tidy")
        return function

    @property
    def is_query(self) -> bool:
        return re.match(r"(?i)select[\s*]", self.name) is not None

    @property
    def reads_metadata(self) -> bool:
        """As in Spark, a query gets `_metadata` by naming it."""
        return self.is_query and re.search(r"(?i)\b_metadata\b", self.name) is not None

    def __str__(self) -> str:
        return "The query" if self.is_query else self.name

    @property
    def has_import_path(self) -> bool:
        return "<" not in self.name

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers never call it, and it may hold what cannot be sent to them."""
        return Function, (self.name, None, self.is_recorded)

    def __deepcopy__(self, memo: object) -> Self:
        return self
