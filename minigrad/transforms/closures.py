"""A look at what a user's function holds on to, to notice when that changes behind our back."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


def variables(f: Any) -> list[Any]:
    """The present values of the outer variables that a function uses."""
    cells = getattr(f, "__closure__", None) or ()
    return [cell.cell_contents for cell in cells if cell != CellType()]


def numbers_held(f: Any, *arguments: Any) -> list[Any]:
    """The arrays and numbers that a function can find in a few steps, by the names in its code.

    Python's integers are left out, since they mostly count calls.
    """
    found: list[Any] = []
    level = [(x, _names(f, ("__call__",))) for x in (f, *arguments)]
    for _ in range(5):
        found += [x for x, _ in level if isinstance(x, np.ndarray | np.number | float)]
        level = [
            (item, _names(item, names))
            for x, names in level
            for item in itertools.islice(_inside(x, names), 64)
        ]
    return found


def _names(x: Any, outer: tuple[str, ...]) -> tuple[str, ...]:
    f = x.__func__ if isinstance(x, MethodType) else x
    return f.__code__.co_names if isinstance(f, FunctionType) else outer


def _inside(x: Any, names: tuple[str, ...]) -> Iterable[Any]:
    if isinstance(x, FunctionType):
        named = [x.__globals__[name] for name in names if name in x.__globals__]
        return variables(x) + [y for y in named if not isinstance(y, FunctionType | ModuleType)]
    if isinstance(x, MethodType):
        return x.__self__, x.__func__
    if isinstance(x, dict | list | tuple):
        return reversed(x.values() if isinstance(x, dict) else x)
    if not (own := getattr(x, "__dict__", None)):
        return ()
    methods = [name for name in names if isinstance(getattr(type(x), name, None), FunctionType)]
    return [own[name] for name in names if name in own] + [getattr(x, name) for name in methods]


def alike(old: list[Any], new: list[Any]) -> bool:
    """Are these the same objects, or equal numbers?"""
    pairs = zip(old, new)
    return len(old) == len(new) and all(
        a is b or (type(a) is type(b) and isinstance(a, int | str) and a == b) for a, b in pairs
    )
