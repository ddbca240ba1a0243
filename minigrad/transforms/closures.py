"""A look at what a user's function holds on to, to notice when that changes behind our back."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


def variables(f: Any) -> list[Any]:
    """The present values of the outer variables that a function uses."""
    cells = getattr(f, "__closure__", None) or ()
    return [cell.cell_contents for cell in cells if cell != CellType()]


def numbers_held(x: Any, depth: int = 3) -> Iterator[Any]:
    """The arrays and floats that lie a few steps from a function, in its variables or objects."""
    if isinstance(x, np.ndarray | np.inexact | float):
        yield x
    elif depth:
        for item in itertools.islice(_inside(x), 64):
            yield from numbers_held(item, depth - 1)


def _inside(x: Any) -> Iterable[Any]:
    if isinstance(x, FunctionType):
        return [*variables(x), *map(x.__globals__.get, x.__code__.co_names)]
    if isinstance(x, MethodType):
        return x.__self__, x.__func__
    if isinstance(x, dict | list | tuple):
        return reversed(x.values() if isinstance(x, dict) else x)
    return () if isinstance(x, ModuleType) else getattr(x, "__dict__", {}).values()


def alike(old: list[Any], new: list[Any]) -> bool:
    """Are these the same objects, or equal numbers?"""
    pairs = zip(old, new)
    return len(old) == len(new) and all(
        a is b or (type(a) is type(b) and isinstance(a, int | str) and a == b) for a, b in pairs
    )
