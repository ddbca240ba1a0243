"""Quantiles and medians, as means of neighbours in a sorted row."""

from __future__ import annotations

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops.activations import floating
from minigrad.ops.checks import require
from minigrad.ops.reductions import as_rows
from minigrad.ops.routines.common import routine
from minigrad.ops.routines.ordering import sort
from minigrad.ops.routines.steps import flat
from minigrad.ops.shapes import Axes, as_axes

# The plotting positions (α, β) of Hyndman and Fan's continuous methods.
_CONTINUOUS = {
    "linear": (1, 1),
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_stepwise_quantile = flat(np.nanquantile)


def _places(rows: Array, q: Array, count: Array, method: str, weights: Array) -> Array:
    """Where in each sorted row its quantiles lie, as fractional positions."""
    if method in _CONTINUOUS and weights is None:
        alpha, beta = _CONTINUOUS[method]
        place = q * (count + 1 - alpha - beta) + (alpha - 1)
        return np.where(place < 0, 0, np.where(place > count - 1, count - 1, place))
    k = np.arange(rows.shape[-1])
    positions = np.broadcast_to(np.where(k < count, k, np.nan), rows.shape)
    return np.moveaxis(_stepwise_quantile(positions, q, -1, method=method, weights=weights), 0, -1)


def _quantile(
    a: Array, q: Array, axis: Axes, method: str, keepdims: bool, weights: Array, skips_nan: bool
) -> Array:
    a, is_weak, q = asarray(a), isinstance(q, int | float), floating(q)
    require((q >= 0) & (q <= 1), lambda: ValueError("quantiles must lie between 0 and 1"))
    axes = as_axes(axis, a.ndim)
    rows = as_rows(floating(a), axes)
    if weights is not None:
        weights = asarray(weights)
        weights = as_rows(weights, axes) if weights.shape == a.shape else weights.ravel()
        weights = np.take_along_axis(np.broadcast_to(weights, rows.shape), np.argsort(rows), -1)
    rows = sort(rows) if rows.shape[-1] else np.full((*rows.shape[:-1], 1), np.nan, rows.dtype)
    count = np.maximum(np.sum(rows == rows, -1, keepdims=True), 1)
    place = _places(rows, q.ravel(), count, method, weights)
    dtype = rows.dtype if is_weak else np.result_type(rows, q)
    if method in ("lower", "higher", "nearest", "inverted_cdf", "closest_observation"):
        dtype = a.dtype
    out = _between(rows, place, count)
    if not skips_nan:  # NaNs are sorted to the end
        out = np.where(np.isnan(rows[..., -1:]), rows[..., -1:], out)
    shape = [1 if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    return np.moveaxis(out, -1, 0).reshape((*q.shape, *shape)).astype(dtype)[()]


def _between(rows: Array, place: Array, count: Array) -> Array:
    below = np.clip(np.floor(place).astype(np.intp), 0, np.maximum(count - 2, 0))
    low, high = (np.take_along_axis(rows, k, -1) for k in (below, np.minimum(below + 1, count - 1)))
    t = place - below
    # An infinite neighbour with no weight must not turn the result into NaN.
    low = np.where(np.isinf(low) & (t == 1), 0, low)
    high = np.where(np.isinf(high) & (t == 0), 0, high)
    return (1 - t) * low + t * high


def _declare_quantiles(prefix: str) -> None:
    def declare(name: str, whole: int) -> None:
        @routine(prefix + name)
        def quantile(
            a: Array,
            q: Array,
            axis: Axes = None,
            *,
            overwrite_input: bool = False,
            method: str = "linear",
            keepdims: bool = False,
            weights: Array = None,
        ) -> Array:
            q = (q if isinstance(q, int | float) else asarray(q)) / whole
            return _quantile(a, q, axis, method, keepdims, weights, skips_nan=bool(prefix))

    declare("quantile", 1)
    declare("percentile", 100)

    @routine(prefix + "median")
    def median(
        a: Array, axis: Axes = None, *, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        return _quantile(a, 0.5, axis, "linear", keepdims, None, skips_nan=bool(prefix))


_declare_quantiles("")
_declare_quantiles("nan")
