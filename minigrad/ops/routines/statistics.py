"""Averages and covariances, and the reductions that skip NaNs. A skipped entry gets no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops import reductions
from minigrad.ops.activations import floating
from minigrad.ops.checks import require
from minigrad.ops.elementwise import conjugated, stop_gradient
from minigrad.ops.moments import root
from minigrad.ops.routines.common import filled, routine
from minigrad.ops.shapes import Axes, as_axes, as_shape


@routine()
def minmax(
    a: Array, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Array = True
) -> tuple[Array, ...]:
    pairs = zip(
        (reductions.min, reductions.max), initial if type(initial) is tuple else [initial] * 2
    )
    return tuple(f(a, axis, keepdims=keepdims, initial=start, where=where) for f, start in pairs)


@routine()
def ptp(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    low, high = minmax(a, axis, keepdims=keepdims)
    return high - low


@routine()
def average(
    a: Array,
    axis: Axes = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = floating(a)
    w = np.ones(a.shape, a.dtype) if weights is None else asarray(weights)
    if w.shape != a.shape:
        axes = [k % a.ndim for k in as_shape(() if axis is None else axis)]
        if axis is None or w.shape != tuple(a.shape[k] for k in axes):
            raise ValueError(f"weights of shape {w.shape} do not suit {a.shape} with axis={axis}")
        others = [k for k in range(a.ndim) if k not in axes]
        w = np.expand_dims(w.transpose(np.argsort(axes).tolist()), others)
    total = np.sum(w, axis, np.result_type(a, w), keepdims=keepdims)
    if weights is not None:
        require(total != 0, lambda: ZeroDivisionError("the weights sum to zero"))
    mean = np.sum(a * w, axis, keepdims=keepdims) / total
    return (mean, np.broadcast_to(total, mean.shape)) if returned else mean


@routine()
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Array:
    given = [asarray(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ValueError("cov takes vectors and matrices, but got more than 2 axes")
    x = np.vstack([x if rowvar else x.T for x in given])
    x = x.astype(np.result_type(x, np.float64) if dtype is None else dtype)
    one = np.ones(x.shape[1], np.finfo(x.dtype).dtype)
    f, a = (one if w is None else asarray(w) for w in (fweights, aweights))
    require((f >= 0) & (a >= 0), lambda: ValueError("weights cannot be negative"))
    w = f * a
    mean, total = average(x, 1, w, returned=True, keepdims=True)
    freedom = total[0, 0] - ((not bias) if ddof is None else ddof) * np.sum(w * a) / np.sum(w)
    x = x - mean
    return np.squeeze(x @ conjugated(x * w).T / np.maximum(np.real(freedom), 0))


@routine()
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.real(np.diagonal(c)))
    r = c / spread[:, None] / spread
    # Only rounding can take it out of [-1, 1], so the clipping is no part of the derivative.
    return r if r.dtype.kind == "c" else r + stop_gradient(np.clip(r, -1, 1) - r)


def _declare_running(name: str, running: Callable[..., Array], identity: int) -> None:
    @routine(f"cumulative_{name}")
    def cumulative(
        x: Array, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Array:
        x = np.atleast_1d(asarray(x))
        if axis is None and x.ndim > 1:
            raise ValueError(f"an array of shape {x.shape} needs an axis")
        z = running(x, axis := axis or 0, dtype)
        return np.concatenate([filled(z, axis, 1, identity), z], axis) if include_initial else z

    @routine(f"nancum{name}")
    def skipping(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
        return running(_replaced(a, identity), axis, dtype)


_declare_running("sum", np.cumsum, 0)
_declare_running("prod", np.cumprod, 1)


def _replaced(a: Array, value: float, where: Array = True) -> Array:
    a = asarray(a)
    if a.dtype.kind not in "fc" and where is True:
        return a
    return np.where((a == a) & asarray(where), a, value)


@routine()
def nansum(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    return np.sum(_replaced(a, 0, where), axis, dtype, keepdims=keepdims)


@routine()
def nanprod(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    return np.prod(_replaced(a, 1, where), axis, dtype, keepdims=keepdims)


def _extreme(reduce: Callable[..., Array], worst: float, a: Array, **options: Any) -> Array:
    a = asarray(a)
    if a.dtype.kind != "f":
        return reduce(a, **options)
    return np.where(np.any(a == a, **options), reduce(_replaced(a, worst), **options), np.nan)[()]


@routine()
def nanmax(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _extreme(np.max, -np.inf, a, axis=axis, keepdims=keepdims)


@routine()
def nanmin(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _extreme(np.min, np.inf, a, axis=axis, keepdims=keepdims)


def _per_entry(x: Array, present: Array, axis: Axes, keepdims: bool, ddof: float = 0) -> Array:
    """The sum of the entries that are present, over their number less `ddof`."""
    count = np.sum(present, axis, x.dtype, keepdims=keepdims) - ddof
    total = np.sum(np.where(present, x, 0), axis, keepdims=keepdims)
    return total / np.where(np.real(count) > 0, count, np.nan)


@routine()
def nanmean(
    a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    a = floating(reductions.typed(a, dtype))
    return _per_entry(a, (a == a) & asarray(where), axis, keepdims)


@routine()
def nanvar(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Array = True,
) -> Array:
    a = floating(reductions.typed(a, dtype))
    present, axis = (a == a) & asarray(where), as_axes(axis, a.ndim)
    if a.size and a.dtype.kind == "f":  # so that equal values have a variance of exactly 0
        a = a - stop_gradient(np.max(np.where(present, a, -np.inf), axis, keepdims=True))
    deviation = np.where(present, a - _per_entry(a, present, axis, True), 0)
    return _per_entry(np.real(deviation * conjugated(deviation)), present, axis, keepdims, ddof)


@routine()
def nanstd(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Array = True,
) -> Array:
    return root(nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims, where=where))
