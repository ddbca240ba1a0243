"""Sorting, and what rests on it: quantiles and sets. Equal entries share their gradient."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from minigrad.core import Array, Primitive, asarray
from minigrad.ops.activations import floating
from minigrad.ops.batching import stacked
from minigrad.ops.checks import require
from minigrad.ops.indexing import getitem
from minigrad.ops.reductions import as_rows
from minigrad.ops.routines.common import added, numbers, part, routine
from minigrad.ops.routines.selection import index_along
from minigrad.ops.routines.steps import flat
from minigrad.ops.shapes import Axes, as_axes, as_shape


def _ranks(x: Array) -> Array:
    """For each entry, how many in its row are smaller. Equal entries get one rank."""
    order = np.argsort(x, -1)
    ascending = np.take_along_axis(x, order, -1)
    is_new = ascending != np.roll(ascending, 1, -1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.maximum.accumulate(is_new * np.arange(x.shape[-1]), -1), -1)
    return ranks


ranks = Primitive("ranks", _ranks, batch=stacked)


def _unsort(g: Array, z: Array, x: Array, **params: Any) -> Array:
    """Each entry gets the mean gradient of the places to which its value went."""
    went, came = (index_along(x.shape, ranks(y), -1) for y in (z, x))
    nothing = np.zeros(x.shape, g.dtype)
    return getitem(added(nothing, went, g), came) / getitem(added(nothing, went, 1), came)


sorted_rows = Primitive("sort", np.sort, _unsort, batch=stacked)
partitioned_rows = Primitive("partition", np.partition, _unsort, batch=stacked)


def _reversed(a: Array) -> Array:
    """Entries whose order is the opposite. Unlike −n, ~n cannot overflow."""
    return -a if a.dtype.kind in "fc" else ~a


def _by_rows(op: Primitive, a: Array, axis: int | None, **params: Any) -> Array:
    if axis is None:
        return op(asarray(a).ravel(), **params)
    return np.moveaxis(op(np.moveaxis(asarray(a), axis, -1), **params), -1, axis)


@routine()
def sort(
    a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None, descending: Any = None
) -> Array:
    if descending:  # NaNs stay at the end
        return _reversed(sort(_reversed(asarray(a)), axis))
    return _by_rows(sorted_rows, a, axis)


@routine()
def top_k(
    a: Array, k: int, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Array, Array]:
    a, axis = (asarray(a).ravel(), 0) if axis is None else (asarray(a), axis)
    if mode not in ("largest", "smallest") or not 0 <= k <= a.shape[axis]:
        raise ValueError(f"there are no {k} {mode} entries along an axis of {a.shape[axis]}")
    order = np.argsort(_reversed(a) if mode == "largest" else a, axis)
    return part(sort(a, axis, descending=mode == "largest"), axis, k), part(order, axis, k)


@routine()
def partition(a: Array, kth: Any, axis: int | None = -1, kind: Any = None) -> Array:
    return _by_rows(partitioned_rows, a, axis, kth=as_shape(kth))


@routine()
def sort_complex(a: Array) -> Array:
    a = sort(a)
    return a if a.dtype.kind == "c" else a.astype(complex)


# Quantiles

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
    low, high = (
        np.where(np.isinf(low) & (t == 1), 0, low),
        np.where(np.isinf(high) & (t == 0), 0, high),
    )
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


# Sets


@routine()
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    ar = asarray(ar)
    _, first, inverse, counts = np.unique(numbers(ar), True, True, True, axis, equal_nan=equal_nan)
    values = (
        np.take(ar, first, axis) if axis is not None else sort(ar, None)[counts.cumsum() - counts]
    )
    wanted = zip((first, inverse, counts), (return_index, return_inverse, return_counts))
    extras = [extra for extra, is_wanted in wanted if is_wanted]
    return (values, *extras) if extras else values


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


@routine()
def unique_all(x: Array) -> UniqueAll:
    return UniqueAll(*unique(x, True, True, True, equal_nan=False))


@routine()
def unique_counts(x: Array) -> UniqueCounts:
    return UniqueCounts(*unique(x, return_counts=True, equal_nan=False))


@routine()
def unique_inverse(x: Array) -> UniqueInverse:
    return UniqueInverse(*unique(x, return_inverse=True, equal_nan=False))


@routine()
def unique_values(x: Array) -> Array:
    return unique(x, equal_nan=False)


@routine()
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.append(asarray(ar1), asarray(ar2)))


@routine()
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    common, *indices = np.intersect1d(numbers(ar1), numbers(ar2), assume_unique, True)
    values = union1d(ar1, ar2)
    values = np.compress(np.isin(values, common), values)
    return (values, *indices) if return_indices else values


@routine()
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = union1d(ar1, ar2)
    return np.compress(np.isin(values, asarray(ar1)) != np.isin(values, asarray(ar2)), values)


@routine()
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = asarray(ar1).ravel() if assume_unique else unique(ar1)
    return np.compress(~np.isin(values, asarray(ar2)), values)
