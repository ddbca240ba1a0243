"""The arrays that a replay is given: checking them, and mending those unfit for native code."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.compiler.program import LINE, Var
from minigrad.compiler.trace import unboxed


class Misfit(Exception):
    """An array is not as it was traced, or a check has failed. No state has changed."""


def conform(x: Any, var: Var) -> Any:
    if type(x) is not np.ndarray and not isinstance(x := unboxed(x), np.ndarray | np.generic):
        raise Misfit
    if x.shape != var.shape or x.dtype != var.dtype or isinstance(x, np.ma.MaskedArray | np.matrix):
        raise Misfit
    return x


def fresh(var: Var) -> np.ndarray[Any, Any]:
    """A new array that starts on a cache line, so that no vector straddles two."""
    size = var.size * var.dtype.itemsize
    memory = np.empty(size + LINE, np.uint8)
    return np.ndarray(var.shape, var.dtype.name, memory, -memory.ctypes.data % LINE)


def plain(x: Any, var: Var) -> np.ndarray[Any, Any]:
    """`x` as native code wants it: an exact ndarray, contiguous and aligned."""
    x = np.require(conform(x, var), requirements=["C", "A", "E"])
    return x.view(np.dtype(var.dtype.name))  # type: ignore[no-any-return]


def owned(x: Any, var: Var) -> np.ndarray[Any, Any]:
    """A copy of `x` that nothing else refers to, and that native code may therefore overwrite."""
    copy = fresh(var)
    copy[...] = conform(x, var)
    return copy
