"""Generated Python. A replay is one flat function, since each call or loop would cost more than a
small kernel does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, range, type(...))
"""Immutable, with nothing inside."""


def same(a: Any, b: Any) -> bool:
    """Equal, and alike in every effect: 2 is not 2.0, and 0.0 is not -0.0."""
    if type(a) is not type(b):
        return False
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return a is b or (isinstance(a, ATOMS) and repr(a) == repr(b))


class Script:
    """Lines of source, and the objects that they refer to by name."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {"__name__": __name__}
        self._names: dict[int, str] = {}

    def name(self, x: Any) -> str:
        """An expression for this very object."""
        if x is None or type(x) is bool:
            return str(x)
        if id(x) not in self._names:
            self._names[id(x)] = name = f"c{len(self._names)}"
            self.scope[name] = x
        return self._names[id(x)]

    def call(self, function: Callable[..., Any], *objects: Any) -> str:
        return f"{self.name(function)}({', '.join(map(self.name, objects))})"

    def is_same(self, expression: str, x: Any) -> str:
        """A test that `expression` is `x`, or as good as `x`."""
        identical = f"{expression} is {self.name(x)}"
        if isinstance(x, bool | None) or not isinstance(x, (*ATOMS, tuple)):
            return identical
        return f"({identical} or {self.name(same)}({expression}, {self.name(x)}))"

    def add(self, *lines: str) -> None:
        self.lines += lines

    def value(self, expression: str) -> Any:
        """What an expression gives now; None if what it refers to is gone."""
        try:
            return eval(expression, self.scope)
        except (AttributeError, LookupError, ValueError):
            return None

    def function(self, parameters: str) -> Callable[..., Any]:
        source = "\n    ".join([f"def replay({parameters}):", *self.lines])
        exec(compile(source, "<compiled by minigrad>", "exec"), self.scope)
        # Left in its own scope, it would form a cycle, and its code would be freed late.
        return self.scope.pop("replay")  # type: ignore[no-any-return]
