"""Quicker ways to the same numbers, where NumPy's own way is slow. They are for plain arrays.

NumPy starts its inner loop afresh for each row, so an array of many short rows costs far more than
its size suggests.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from minigrad.core import Array, Shape

Layout = tuple[Shape, Shape]  # the axes to transpose to, and then the shape to reshape to
SHORT_ROW = 128
FEW_ROWS = 64
LARGE = 4096


@lru_cache(maxsize=256)
def reduced_shape(shape: Shape, axis: Shape, keepdims: bool = True) -> Shape:
    """What a reduction along these axes leaves of a shape."""
    return tuple(1 if k in axis else n for k, n in enumerate(shape) if keepdims or k not in axis)


@lru_cache(maxsize=256)
def _as_matrix(shape: Shape, axis: Shape, keepdims: bool) -> tuple[int, int, int, Shape] | None:
    """A reduction over leading or trailing axes, as that of many short rows along axis 0 or 1.

    Returns that axis, the numbers of rows and columns, and the shape of the result.
    """
    along = int(axis != tuple(range(len(axis))))
    border = len(shape) - len(axis) if along else len(axis)
    rows, columns = math.prod(shape[:border]), math.prod(shape[border:])
    if (along and axis[0] != border) or rows <= FEW_ROWS or not 1 < columns <= SHORT_ROW:
        return None
    return along, rows, columns, reduced_shape(shape, axis, keepdims)


@lru_cache(maxsize=16)
def _ones(length: int, dtype: Any) -> Array:
    return np.ones(length, dtype)


def _reduce(ufunc: Any, x: Array, axis: Shape, keepdims: bool) -> Array:
    """Axes that lie apart, as in pooling, go one at a time. The outer ones have the longer rows."""
    if x.size <= LARGE or not axis or axis[-1] - axis[0] < len(axis) or x.dtype.char not in "fd":
        return ufunc.reduce(x, axis, keepdims=keepdims)
    for k in axis:
        x = ufunc.reduce(x, k, keepdims=True)
    return x if keepdims else x.squeeze(axis)


def add_up(x: Array, axis: Shape, keepdims: bool) -> Array:
    """`np.add.reduce`. Short rows are summed as a product with a vector of ones."""
    plan = _as_matrix(x.shape, axis, keepdims) if x.size > 2 * FEW_ROWS else None
    if plan is None or x.dtype.char not in "fd" or not x.flags.c_contiguous:
        return _reduce(np.add, x, axis, keepdims)
    along, rows, columns, shape = plan
    x = x.reshape(rows, columns)
    return (x.dot(_ones(columns, x.dtype)) if along else _ones(rows, x.dtype).dot(x)).reshape(shape)


def add_up_rows(x: Array) -> Array:
    """The sum over all axes but the last."""
    if x.ndim == 2 and x.dtype.char in "fd":
        return _ones(len(x), x.dtype).dot(x)
    return add_up(x, tuple(range(x.ndim - 1)), False)


def affine(x: Array, w: Array, b: Array) -> Array:
    """x wᵀ + b over the last axis of `x`, where `b` may be None."""
    if x.ndim > 2:  # one large product, where NumPy would loop over small ones
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return affine(rows, w, b).reshape(*x.shape[:-1], len(w))
    if b is None:
        return x.dot(w.T)
    if len(x) <= FEW_ROWS and w.size > 8 * LARGE:  # BLAS likes the larger matrix on the left
        return np.add(w.dot(x.T).T, b, order="C")
    z = x.dot(w.T)
    return np.add(z, b, z) if b.dtype is z.dtype else z + b


def extreme(ufunc: np.ufunc, x: Array, axis: Shape, keepdims: bool) -> Array:
    """`ufunc.reduce`, for the maximum or minimum. Short rows are first turned into long ones."""
    plan = _as_matrix(x.shape, axis, keepdims)
    if plan is None or not plan[0] or not x.flags.c_contiguous:
        return _reduce(ufunc, x, axis, keepdims)
    _, rows, columns, shape = plan
    x, step = x.reshape(rows, columns), 2**15 // columns  # so that a block stays in the cache
    blocks = [ufunc.reduce(x[k : k + step].T.copy()) for k in range(0, rows, step)]
    return np.concatenate(blocks).reshape(shape)


def within(x: Array, low: float, high: float) -> Array:
    """`x` limited to an interval. Against a number, `clip` is four times as quick as `maximum`."""
    if type(x) is np.ndarray and x.size > LARGE and x.dtype.char in "fd":
        return x.clip(low, high)
    x = np.maximum(x, low)
    return x if high == math.inf else np.minimum(x, high)


def broadcast(x: Array, shape: Shape) -> Array:
    """`np.broadcast_to`. The gradient of every sum begins by spreading one number."""
    if isinstance(x, np.floating) and shape and min(shape) > 0:
        return np.ndarray(shape, x.dtype, x, strides=(0,) * len(shape))
    return np.broadcast_to(x, shape)


def add_rows(x: Array, rows: Array, values: Array) -> None:
    """`np.add.at(x, rows, values)`, which has a quick loop only for arrays with one axis."""
    if x.ndim > 1 and x.size and x.flags.c_contiguous and rows.dtype.kind in "iu":
        width = x.size // len(x)
        values = np.broadcast_to(values, rows.shape + x.shape[1:]).ravel()
        places = rows.astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        x, rows = x.ravel(), places.ravel()
    np.add.at(x, rows, values)


def matrices(by_rows: Layout, by_columns: Layout, x: Array) -> Array:
    """`x` as a stack of matrices. If that takes a copy, it is stored whichever way is quicker."""
    if x.size > LARGE and not x.flags.forc and _run(x, by_columns[0]) > _run(x, by_rows[0]):
        return x.transpose(by_columns[0]).reshape(by_columns[1]).mT
    return x.transpose(by_rows[0]).reshape(by_rows[1])


def _run(x: Array, axes: Shape) -> int:
    """How many entries lie side by side in memory, when `x` is read with its axes in this order."""
    run = 1
    for k in reversed(axes):
        if x.shape[k] > 1 and x.strides[k] != run * x.itemsize:
            break
        run *= x.shape[k]
    return run
