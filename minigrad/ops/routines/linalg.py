"""The rest of `numpy.linalg`: norms, powers and least squares. A norm's gradient at 0 is 0."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.core import Array, asarray
from minigrad.ops.activations import floating
from minigrad.ops.elementwise import conjugated
from minigrad.ops.moments import root
from minigrad.ops.reductions import restore_axes
from minigrad.ops.routines.common import holds, routine
from minigrad.ops.routines.contractions import einsum
from minigrad.ops.routines.decompositions import pinv, svdvals
from minigrad.ops.routines.matrices import as_matrices, inv, solve
from minigrad.ops.shapes import Axes, as_axes


@routine("linalg.")
def vector_norm(x: Array, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = floating(x)
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is no norm of vectors")
    if ord == 2:
        return root(np.sum(np.real(x * conjugated(x)), axis, keepdims=keepdims))
    if ord == 0:
        return np.sum(x != 0, axis, np.finfo(x.dtype).dtype, keepdims=keepdims)
    if ord in (1, np.inf, -np.inf):
        reduce = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return reduce(abs(x), axis, keepdims=keepdims)
    total = np.sum(np.where(x == 0, 0, abs(x)) ** ord, axis, keepdims=keepdims)
    return np.where(total == 0, 0, total) ** (1 / ord)


@routine("linalg.")
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    x = as_matrices(x, square=False)
    if ord in ("fro", "f"):
        z = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        z = svdvals(x).sum(-1)
    elif ord in (1, -1, 2, -2, np.inf, -np.inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(x).sum(-2 if abs(ord) == 1 else -1)
        z = sizes.max(-1) if ord > 0 else sizes.min(-1)
    else:
        raise ValueError(f"ord={ord!r} is no norm of matrices")
    return z[..., None, None] if keepdims else z


@routine("linalg.")
def norm(x: Array, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    x = asarray(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm with ord={ord!r} takes one axis or two, but got {len(axes)}")
    z = matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return restore_axes(z, x, as_axes(axes, x.ndim)) if keepdims else z


@routine("linalg.")
def cond(x: Array, p: Any = None) -> Array:
    if p not in (None, 2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    s = svdvals(x)
    return s.min(-1) / s.max(-1) if p == -2 else s.max(-1) / s.min(-1)


@routine("linalg.", view=True)
def matrix_power(a: Array, n: int) -> Array:
    a = asarray(a)
    as_matrices(a)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@routine("linalg.")
def multi_dot(arrays: Sequence[Array]) -> Array:
    first, *middle, last = map(asarray, arrays)
    ends = [0] * (first.ndim == 2), [len(arrays)] * (last.ndim == 2)
    inner = [item for k, a in enumerate(middle, 1) for item in (a, [k, k + 1])]
    return einsum(first, [*ends[0], 1], *inner, last, [len(middle) + 1, *ends[1]])


@routine("linalg.")
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = as_matrices(a, square=False), asarray(b)
    (m, n), eps = a.shape, float(np.finfo(np.float64).eps)
    rcond = eps * max(m, n) if rcond is None else eps if rcond < 0 else rcond
    x, s = pinv(a, rcond) @ b, svdvals(a)
    rank = np.sum(s > rcond * s[:1], dtype=np.int32)
    miss = (b - a @ x).reshape(m, -1)
    residuals = np.sum(np.real(miss * conjugated(miss)), 0)
    return x, residuals if m > n and holds(rank == n) else residuals[:0], rank, s


@routine("linalg.")
def tensorinv(a: Array, ind: int = 2) -> Array:
    a = asarray(a)
    rows, columns = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(rows), -1)).reshape(columns + rows)


@routine("linalg.")
def tensorsolve(a: Array, b: Array, axes: Sequence[int] | None = None) -> Array:
    a, b = asarray(a), asarray(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    return solve(a.reshape(b.size, -1), b.ravel()).reshape(a.shape[b.ndim :])


@routine("linalg.")
def matmul(x1: Array, x2: Array) -> Array:
    return asarray(x1) @ asarray(x2)


@routine("linalg.", view=True)
def diagonal(x: Array, *, offset: int = 0) -> Array:
    return np.diagonal(asarray(x), offset, -2, -1)


@routine("linalg.")
def trace(x: Array, *, offset: int = 0, dtype: Any = None) -> Array:
    return np.trace(asarray(x), offset, -2, -1, dtype)
