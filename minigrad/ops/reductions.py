"""Operations that combine the entries along axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import minigrad.ops.kernels as kernels
from minigrad.core import Array, Linear, Primitive, Shape, apply, asarray, operation, times
from minigrad.ops.batching import along_axes
from minigrad.ops.elementwise import astype, gate
from minigrad.ops.elementwise import where as select_where
from minigrad.ops.shapes import Axes, as_axes, broadcast, broadcast_to, concatenate, moveaxis, ravel


def restore_axes(y: Array, x: Array, axis: Shape) -> Array:
    """Give a reduction `y` of `x` its reduced axes back, with length 1."""
    return y.reshape(kernels.reduced_shape(x.shape, axis))


def _spread(g: Array, z: Array, x: Array, axis: Shape, keepdims: bool) -> Array:
    return apply(broadcast, (restore_axes(g, x, axis) if g.ndim else g,), {"shape": x.shape})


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


def as_rows(x: Array, axis: Shape) -> Array:
    """`x` with the entries of each group that is reduced along one last axis."""
    others = [k for k in range(x.ndim) if k not in axis]
    length = math.prod(x.shape[k] for k in axis)
    return x.transpose((*others, *axis)).reshape((*(x.shape[k] for k in others), length))


def _is_normal(z: Array) -> bool:
    """Are these finite, and far enough from 0 to have all of their digits?"""
    return bool(np.all((abs(z) >= np.finfo(z.dtype).tiny) & np.isfinite(z)))


def _product_of_others(g: Array, z: Array, x: Array, axis: Shape, keepdims: bool) -> Array:
    """∂z/∂xᵢ is the product of all other entries. The short form z / xᵢ fails at a zero."""
    g = restore_axes(g, x, axis)
    if type(x) is np.ndarray and _is_normal(z):
        return times(g, restore_axes(z, x, axis) / x)
    rows, last = as_rows(x, axis), range(x.ndim - len(axis), x.ndim)
    others = _products_before(rows) * _products_before(rows[..., ::-1])[..., ::-1]
    others = others.reshape((*rows.shape[:-1], *(x.shape[k] for k in axis)))
    return times(g, moveaxis(others, last, axis))


def _running_product_rule(g: Array, z: Array, x: Array, axis: int) -> Array:
    """(x₀ ⋯ xᵢ₋₁) · rᵢ, where rᵢ = gᵢ + xᵢ₊₁ rᵢ₊₁ is solved by doubling, with no division."""
    r, x = moveaxis(g, axis, -1), moveaxis(x, axis, -1)
    factor, reach = _shifted(x, -1, fill=0), 1
    while reach < x.shape[-1]:
        later = _shifted(r, -reach, fill=0)
        r = r + times(later, factor)
        factor, reach = factor * _shifted(factor, -reach, fill=0), 2 * reach
    return moveaxis(times(r, _products_before(x)), -1, axis)


def _running_sum_rule(g: Array, z: Array, x: Array, axis: int) -> Array:
    backwards = (slice(None),) * axis + (slice(None, None, -1),)
    return running_sum(g[backwards], axis=axis)[backwards]


_reduction = partial(Primitive, batch=along_axes)

summed: Linear = Linear("sum", kernels.add_up, _spread, batch=along_axes)
largest = _reduction("max", partial(kernels.extreme, np.maximum), _share_among_ties)
smallest = _reduction("min", partial(kernels.extreme, np.minimum), _share_among_ties)
product = _reduction("prod", np.multiply.reduce, _product_of_others)
any_true = _reduction("any", np.logical_or.reduce)
all_true = _reduction("all", np.logical_and.reduce)
first_largest = _reduction("argmax", np.argmax)
first_smallest = _reduction("argmin", np.argmin)
running_sum: Linear = Linear("cumsum", np.cumsum, _running_sum_rule, batch=along_axes)
running_product: Primitive = _reduction("cumprod", np.cumprod, _running_product_rule)


def typed(a: Array, dtype: Any) -> Array:
    """NumPy's `dtype=`, where None leaves the type as it is."""
    return asarray(a) if dtype is None else astype(a, dtype, copy=False)


def reduced(op: Primitive, a: Array, axis: Axes, keepdims: bool, dtype: Any = None) -> Array:
    """A reducing primitive, with its arguments as NumPy takes them."""
    a = typed(a, dtype)
    out = apply(op, (a,), {"axis": as_axes(axis, a.ndim), "keepdims": bool(keepdims)})
    return out if dtype is None else astype(out, dtype, copy=False)


def _along(op: Callable[..., Array], a: Array, axis: int | None, **params: Any) -> Array:
    a = ravel(a) if axis is None else asarray(a)
    return op(a, axis=as_axes(axis, a.ndim)[0], **params)


def kept(a: Array, mask: Array, neutral: Any) -> Array:
    """NumPy's `where=`: the entries that are left out become ones that change nothing."""
    return a if mask is True else select_where(mask, a, astype(neutral, asarray(a).dtype))


@operation(np.sum, fresh=True)
def sum(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    """The sum along axes."""
    total = reduced(summed, kept(a, where, 0), axis, keepdims, dtype)
    return total if initial is None else total + astype(initial, total.dtype)


@operation(np.prod)
def prod(
    a: Array,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    """The product along axes. Its derivatives are right at zeros."""
    total = reduced(product, kept(a, where, 1), axis, keepdims, dtype)
    return total if initial is None else total * astype(initial, total.dtype)


def _extreme(
    op: Primitive, a: Array, axis: Axes, keepdims: bool, initial: Array, mask: Array
) -> Array:
    if initial is None:
        if mask is not True:
            raise ValueError(f"{op.name} with where= needs initial=, in case nothing is selected")
        return reduced(op, a, axis, keepdims)
    # The initial value joins each group as one more entry, so that ties share with it evenly.
    a = asarray(a)
    axes, initial = as_axes(axis, a.ndim), astype(initial, a.dtype)
    rows = as_rows(kept(a, mask, initial), axes)
    rows = concatenate([rows, broadcast_to(initial, (*rows.shape[:-1], 1))], -1)
    found = reduced(op, rows, -1, False)
    return restore_axes(found, a, axes) if keepdims else found


@operation(np.max, np.amax)
def max(
    a: Array,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    """The largest entry along axes. Ties share the gradient equally."""
    return _extreme(largest, a, axis, keepdims, initial, where)


@operation(np.min, np.amin)
def min(
    a: Array,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    """The smallest entry along axes. Ties share the gradient equally."""
    return _extreme(smallest, a, axis, keepdims, initial, where)


@operation(np.any)
def any(a: Array, axis: Axes = None, *, keepdims: bool = False, where: Array = True) -> Array:
    """Is any entry along the axes true?"""
    return reduced(any_true, kept(a, where, False), axis, keepdims)


@operation(np.all)
def all(a: Array, axis: Axes = None, *, keepdims: bool = False, where: Array = True) -> Array:
    """Are all entries along the axes true?"""
    return reduced(all_true, kept(a, where, True), axis, keepdims)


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
    return typed(_along(running_sum, typed(a, dtype), axis), dtype)


@operation(np.cumprod)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Running products along an axis. Their derivatives are right at zeros."""
    return typed(_along(running_product, typed(a, dtype), axis), dtype)
