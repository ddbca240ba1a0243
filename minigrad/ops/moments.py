"""The mean, the variance and the standard deviation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import Array, operation
from minigrad.ops.elementwise import astype, stop_gradient
from minigrad.ops.elementwise import where as select_where
from minigrad.ops.reductions import kept, largest, reduced, summed, typed
from minigrad.ops.shapes import Axes, as_axes, broadcast_to


def _count(a: Array, axis: Axes, keepdims: bool, mask: Array, dtype: Any) -> Array:
    """How many entries go into each result."""
    if mask is True:
        return a.size if axis is None else math.prod([a.shape[k] for k in as_axes(axis, a.ndim)])
    counts = reduced(summed, broadcast_to(astype(mask, bool), a.shape), axis, keepdims)
    return counts.astype(np.finfo(dtype).dtype)


@operation(np.mean, fresh=True)
def mean(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    """The average along axes."""
    a = typed(a, dtype)
    if a.dtype.char == "e":  # float16, whose sum would overflow long before its mean
        return mean(a, axis, np.float32, keepdims=keepdims, where=where).astype(np.float16)
    wide = None if a.dtype.kind in "fc" else np.float64
    total = reduced(summed, kept(a, where, 0), axis, keepdims, wide)
    return typed(total / _count(a, axis, keepdims, where, total.dtype), dtype)


@operation(np.var)
def var(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Array = True,
    correction: float | None = None,
) -> Array:
    """The variance along axes."""
    a = typed(a, dtype)
    deviation = kept(a - mean(a, axis, keepdims=True, where=where), where, 0)
    squares = (deviation * deviation.conj()).real if a.dtype.kind == "c" else np.square(deviation)
    freedom = _count(a, axis, keepdims, where, squares.dtype) - (correction or ddof)
    return np.sum(squares, axis, keepdims=keepdims) / (freedom * (freedom > 0))


@operation(np.std)
def std(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Array = True,
    correction: float | None = None,
) -> Array:
    """The standard deviation along axes. Its gradient on equal values is 0."""
    a = typed(a, dtype)
    if a.size and a.dtype.kind == "f":
        # The mean of equal values can be off by a rounding; their offsets from one are exact.
        a = a - reduced(largest, kept(stop_gradient(a), where, -np.inf), axis, True)
    return root(var(a, axis, ddof=correction or ddof, keepdims=keepdims, where=where))


def root(x: Array) -> Array:
    """√x with gradient 0 at 0, as befits the tip of a cone such as `std` or `norm`."""
    return np.sqrt(select_where(x == 0, 0, x))
