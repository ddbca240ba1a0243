"""The diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, Rearranging, asarray
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import gate
from minigrad.ops.routines.common import (
    added,
    routine,
)


def _on_diagonal(values: Array, shape: Sequence[int], offset: int) -> Array:
    """Matrices of zeros, with `values` on one diagonal."""
    k = np.arange(values.shape[-1])
    index = (..., k + max(-offset, 0), k + max(offset, 0))
    return added(np.zeros(shape, values.dtype), index, values)


diagonal_of = Rearranging(
    "diagonal",
    lambda x, offset: x.diagonal(offset, -2, -1),
    lambda g, z, x, offset: _on_diagonal(g, x.shape, offset),
    batch=stacked,
)


@routine(view=True)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    moved = np.moveaxis(asarray(a), (axis1, axis2), (-2, -1))
    return diagonal_of(moved, offset=operator.index(offset))


@routine(view=True)
def diag(v: Array, k: int = 0) -> Array:
    v = asarray(v)
    if v.ndim not in (1, 2):
        raise ValueError(f"diag needs a vector or a matrix, but got shape {v.shape}")
    return diagonal(v, k) if v.ndim == 2 else _on_diagonal(v, [len(v) + abs(k)] * 2, k)


@routine()
def diagflat(v: Array, k: int = 0) -> Array:
    return diag(asarray(v).ravel(), k)


@routine()
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def _triangle(m: Array, k: int, side: Callable[..., Array]) -> Array:
    m = asarray(m)
    return gate(m, side(np.ones(m.shape[-2:], bool), k)).astype(m.dtype, copy=False)


@routine()
def tril(m: Array, k: int = 0) -> Array:
    return _triangle(m, k, np.tril)


@routine()
def triu(m: Array, k: int = 0) -> Array:
    return _triangle(m, k, np.triu)
