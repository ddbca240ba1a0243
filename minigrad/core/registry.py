"""The list of public operations. NumPy's dispatch, the `mg` namespace and the tests read it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from minigrad.core.levels import Box

F = TypeVar("F", bound=Callable[..., Any])

OPERATIONS: dict[str, Callable[..., Any]] = {}
"""Each operation by its name under `mg`, such as "sum" or "linalg.solve"."""

OVERRIDES: dict[Any, Callable[..., Any]] = {}
"""The operation that stands in for each NumPy function when it is given a tensor."""


def register(name: str, function: F, *replaces: Any) -> F:
    """List an operation, as the stand-in for the NumPy functions in `replaces`."""
    OPERATIONS[name] = function
    OVERRIDES.update(dict.fromkeys(replaces, function))
    return function


def operation(
    *replaces: Any, name: str = "", view: bool = False, fresh: bool = False
) -> Callable[[F], F]:
    """Register the decorated function, and make its result independent of its arguments.

    That is left out if NumPy's result is a `view`, or if ours is sure to be `fresh` already.
    """

    def decorate(function: F) -> F:
        public = function if view or fresh else _unaliased(function)
        return register(name or function.__name__, public, *replaces)

    return decorate


def _unaliased(function: F) -> F:
    """A composite may end in a view, or return its argument. Its caller expects a new array."""

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        out = function(*args, **kwargs)
        return out.unaliased() if isinstance(out, Box) else out

    return cast(F, public)
