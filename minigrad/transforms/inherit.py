"""A transform of a compiled function is compiled too: `grad(jit(f))` means `jit(grad(f))`.

Machine code cannot take the boxes of a transform, so `jit` has to end up outermost.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T", bound=Callable[..., Any])


def _is_compiled(f: Any) -> bool:
    # Bound methods and wrappers of a compiled function show its attributes, but do something else.
    own = vars(f) if inspect.isfunction(f) else {}
    return "__wrapped__" in own and own["__wrapped__"] is getattr(own.get("compiled"), "f", None)


def inherits_jit(transform: T) -> T:
    @functools.wraps(transform)
    def transformed(f: Callable[..., Any], *options: Any, **named: Any) -> Any:
        if _is_compiled(f):
            return vars(f)["compiled"].derive(transform, options, named)
        return transform(f, *options, **named)

    return cast(T, transformed)
