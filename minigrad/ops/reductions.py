"""Operations that combine the entries along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array, Linear, Primitive, absorb, asarray, operation
from minigrad.ops.batching import along_axes
from minigrad.ops.elementwise import astype, gate, stop_gradient, where
from minigrad.ops.shapes import Axes, Shape, as_axes, broadcast, concatenate, moveaxis, ravel


def restore_axes(y: Array, x: Array, axis: Shape) -> Array:
    """Give a reduction `y` of `x` its reduced axes back, with length 1."""
    return y.reshape([1 if k in axis else n for k, n in enumerate(x.shape)])


def _spread(g: Array, z: Array, x: Array, axis: Shape, keepdims: bool) -> Array:
    return broadcast(restore_axes(g, x, axis), shape=x.shape)


def _share_among_ties(g: Array, z: Array, x: Array, axis: Shape, keepdims: bool) -> Array:
    winners = (x == restore_axes(z, x, axis)) | (x != x)
    count = summed(winners.astype(x.dtype), axis=axis, keepdims=True)
    return gate(restore_axes(g, x, axis) / count, winners)


def _shifted(x: Array, by: int, fill: int) -> Array:
    """`x` moved `by` places along its last axis (to the left if negative), with `fill` behind."""
    pad = np.full((*x.shape[:-1], abs(by)), fill, x.dtype)
    if by > 0:
        return concatenate([pad, x], -1)[..., : x.shape[-1]]
    return concatenate([x, pad], -1)[..., -by:]


def _products_before(x: Array) -> Array:
    return _shifted(running_product(x, axis=x.ndim - 1), 1, fill=1)


def _product_of_others(g: Array, z: Array, x: Array, axis: Shape, keepdims: bool) -> Array:
    """∂z/∂xᵢ is the product of all other entries. The short form z / xᵢ fails at a zero."""
    last = range(x.ndim - len(axis), x.ndim)
    moved = moveaxis(x, axis, last)
    rows = moved.reshape(*moved.shape[: last.start], math.prod(moved.shape[last.start :]))
    others = _products_before(rows) * _products_before(rows[..., ::-1])[..., ::-1]
    g = restore_axes(g, x, axis)
    return absorb(g, g * moveaxis(others.reshape(moved.shape), last, axis))


def _running_product_rule(g: Array, z: Array, x: Array, axis: int) -> Array:
    """(x₀ ⋯ xᵢ₋₁) · rᵢ, where rᵢ = gᵢ + xᵢ₊₁ rᵢ₊₁ is solved by doubling, with no division."""
    r, x = moveaxis(g, axis, -1), moveaxis(x, axis, -1)
    factor, reach = _shifted(x, -1, fill=0), 1
    while reach < x.shape[-1]:
        later = _shifted(r, -reach, fill=0)
        r = r + absorb(later, later * factor)
        factor, reach = factor * _shifted(factor, -reach, fill=0), 2 * reach
    return moveaxis(absorb(r, r * _products_before(x)), -1, axis)


def _running_sum_rule(g: Array, z: Array, x: Array, axis: int) -> Array:
    backwards = (slice(None),) * axis + (slice(None, None, -1),)
    return running_sum(g[backwards], axis=axis)[backwards]


summed: Linear = Linear("sum", np.add.reduce, _spread, batch=along_axes)
largest = Primitive("max", np.maximum.reduce, _share_among_ties, batch=along_axes)
smallest = Primitive("min", np.minimum.reduce, _share_among_ties, batch=along_axes)
product = Primitive("prod", np.multiply.reduce, _product_of_others, batch=along_axes)
any_true = Primitive("any", np.logical_or.reduce, batch=along_axes)
all_true = Primitive("all", np.logical_and.reduce, batch=along_axes)
first_largest = Primitive("argmax", np.argmax, batch=along_axes)
first_smallest = Primitive("argmin", np.argmin, batch=along_axes)
running_sum: Linear = Linear("cumsum", np.cumsum, _running_sum_rule, batch=along_axes)
running_product: Primitive = Primitive(
    "cumprod", np.cumprod, _running_product_rule, batch=along_axes
)


def _as(a: Array, dtype: Any) -> Array:
    return asarray(a) if dtype is None else astype(a, dtype, copy=False)


def _reduce(op: Primitive, a: Array, axis: Axes, keepdims: bool, dtype: Any = None) -> Array:
    a = _as(a, dtype)
    return _as(op(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims)), dtype)


def _along(op: Callable[..., Array], a: Array, axis: int | None, **params: Any) -> Array:
    a = ravel(a) if axis is None else asarray(a)
    return op(a, axis=as_axes(axis, a.ndim)[0], **params)


def _count(a: Array, axis: Axes) -> int:
    return math.prod([a.shape[k] for k in as_axes(axis, a.ndim)])


@operation(np.sum)
def sum(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum along axes."""
    return _reduce(summed, a, axis, keepdims, dtype)


@operation(np.prod)
def prod(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product along axes. Its derivatives are right at zeros."""
    return _reduce(product, a, axis, keepdims, dtype)


@operation(np.max, np.amax)
def max(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest entry along axes. Ties share the gradient equally."""
    return _reduce(largest, a, axis, keepdims)


@operation(np.min, np.amin)
def min(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest entry along axes. Ties share the gradient equally."""
    return _reduce(smallest, a, axis, keepdims)


@operation(np.any)
def any(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Is any entry along the axes true?"""
    return _reduce(any_true, a, axis, keepdims)


@operation(np.all)
def all(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Are all entries along the axes true?"""
    return _reduce(all_true, a, axis, keepdims)


@operation(np.argmax)
def argmax(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first largest entry."""
    return _position(first_largest, asarray(a), axis, keepdims)


@operation(np.argmin)
def argmin(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the first smallest entry."""
    return _position(first_smallest, asarray(a), axis, keepdims)


def _position(op: Primitive, a: Array, axis: int | None, keepdims: bool) -> Array:
    found = _along(op, a, axis)
    return restore_axes(found, a, as_axes(axis, a.ndim)) if keepdims else found


@operation(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Running sums along an axis."""
    return _as(_along(running_sum, _as(a, dtype), axis), dtype)


@operation(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Running products along an axis. Their derivatives are right at zeros."""
    return _as(_along(running_product, _as(a, dtype), axis), dtype)


@operation(np.mean)
def mean(a: Array, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The average along axes."""
    a = _as(a, dtype)
    if a.dtype == np.float16:  # its sum would overflow long before its mean
        return mean(a, axis, np.float32, keepdims=keepdims).astype(np.float16)
    total = _reduce(summed, a, axis, keepdims, None if a.dtype.kind in "fc" else np.float64)
    return _as(total / _count(a, axis), dtype)


@operation(np.var)
def var(
    a: Array, axis: Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    """The variance along axes."""
    a = _as(a, dtype)
    deviation = a - mean(a, axis, keepdims=True)
    squares = np.square(abs(deviation) if a.dtype.kind == "c" else deviation)
    freedom = _count(a, axis) - ddof
    return sum(squares, axis, keepdims=keepdims) / (freedom if freedom > 0 else 0)


@operation(np.std)
def std(
    a: Array, axis: Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    """The standard deviation along axes. Its gradient on equal values is 0."""
    a = _as(a, dtype)
    if a.size and a.dtype.kind == "f":
        # The mean of equal values can be off by a rounding; their offsets from one are exact.
        axes = as_axes(axis, a.ndim)
        a = a - stop_gradient(a[tuple(slice(1 if k in axes else None) for k in range(a.ndim))])
    return root(var(a, axis, ddof=ddof, keepdims=keepdims))


def root(x: Array) -> Array:
    """√x with gradient 0 at 0, as befits the tip of a cone such as `std` or `norm`."""
    return np.sqrt(where(x == 0, 0, x))
