"""Operations that move numbers without changing them. All are linear."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

import minigrad.ops.kernels as kernels
from minigrad.core import Array, Linear, Rearranging, Shape, apply, asarray, layout, operation
from minigrad.ops.batching import along_axes, with_rank
from minigrad.ops.elementwise import astype, copy

Axes: TypeAlias = int | Sequence[int] | None


def as_shape(shape: Any) -> Shape:
    """An integer, or a sequence of them, as a tuple."""
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def as_axes(axis: Axes, ndim: int) -> Shape:
    """An `axis` argument as a sorted tuple without negative entries; None means all."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(sorted(normalize_axis_tuple(as_shape(axis), ndim)))


def hollow(shape: Any) -> Array:
    """An array that takes no memory, on which NumPy can check an index or work out a shape."""
    return np.empty(shape, dtype=[])


def end_to_end(lengths: Iterable[int]) -> list[slice]:
    """Where things of these lengths lie when they are joined."""
    edges = itertools.accumulate(lengths, initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


@lru_cache(maxsize=256)
def inverse_permutation(axes: Shape) -> Shape:
    """The order of axes that undoes a transposition."""
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def _split(g: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    spans = end_to_end(part.shape[axis] for part in parts)
    return [g[(slice(None),) * axis + (span,)] for span in spans]


def _roll(x: Array, by: int, axis: int) -> Array:
    before, edge = (slice(None),) * axis, -by % (x.shape[axis] or 1)
    return np.concatenate([x[(*before, slice(edge, None))], x[(*before, slice(edge))]], axis)


def _windows(x: Array, axis: int, size: int, step: int, dilation: int) -> Array:
    count, stride = (x.shape[axis] - (size - 1) * dilation - 1) // step + 1, x.strides[axis]
    if count < 1 or step < 1 or dilation < 1:
        raise ValueError(f"no window of size {size} fits axis {axis} of shape {x.shape}")
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    if (step, dilation, x.shape[axis]) == (size, 1, count * size):  # the windows tile the axis
        tiles = x.reshape(shape)
        tiles.setflags(write=False)
        return tiles
    strides = (*x.strides[:axis], step * stride, dilation * stride, *x.strides[axis + 1 :])
    return as_strided(x, shape, strides, writeable=False)


def _overlap_add(x: Array, axis: int, length: int, step: int, dilation: int) -> Array:
    before, (count, size) = (slice(None),) * axis, x.shape[axis : axis + 2]
    shape = (*x.shape[:axis], length, *x.shape[axis + 2 :])
    if (step, dilation, length) == (size, 1, count * size):  # the windows tile the axis
        return x.reshape(shape)
    total = np.zeros(shape, x.dtype)
    for k in range(size):
        places = slice(k * dilation, k * dilation + (count - 1) * step + 1, step)
        total[(*before, places)] += x[(*before, slice(None), k)]
    return total


def _reshape_batch(op: Linear, args: Sequence[Array], mapped: Any, shape: Shape) -> Array:
    (x,) = args
    return op(x, shape=(len(x), *hollow(x.shape[1:]).reshape(shape).shape))


def _broadcast_batch(op: Linear, args: Sequence[Array], mapped: Any, shape: Shape) -> Array:
    (x,) = args
    return op(with_rank(x, len(shape)), shape=(len(x), *shape))


reshaped: Rearranging = Rearranging(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, z, x, shape: g.reshape(x.shape),
    batch=_reshape_batch,
)
permuted: Rearranging = Rearranging(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, z, x, axes: g.transpose(inverse_permutation(axes)),
    batch=lambda op, args, mapped, axes: op(*args, axes=(0, *(k + 1 for k in axes))),
)
# The backward pass sums any gradient over the axes along which its argument was broadcast.
broadcast = Rearranging(
    "broadcast_to", kernels.broadcast, lambda g, z, x, shape: g, batch=_broadcast_batch
)
joined = Linear(
    "concatenate", lambda *parts, axis: np.concatenate(parts, axis), joint=_split, batch=along_axes
)
rolled: Linear = Linear(
    "roll",
    _roll,
    lambda g, z, x, by, axis: rolled(g, by=-by, axis=axis),
    transparent=True,
    batch=along_axes,
)

windows: Rearranging = Rearranging(
    "windows",
    _windows,
    lambda g, z, x, axis, size, **spacing: overlap_add(
        g, axis=axis, length=x.shape[axis], **spacing
    ),
    batch=along_axes,
)
"""Sliding windows: `axis` becomes two, out[..., i, k, ...] = x[..., i·step + k·dilation, ...]."""

overlap_add: Linear = Linear(
    "overlap_add",
    _overlap_add,
    lambda g, z, x, axis, length, **spacing: windows(
        g, axis=axis, size=x.shape[axis + 1], **spacing
    ),
    batch=along_axes,
)
"""The transpose of `windows`: lays them back along an axis of `length`, and adds the overlaps."""


@operation(np.reshape, view=True)
def reshape(a: Array, shape: Any, order: str = "C") -> Array:
    """The same entries in another shape."""
    if order == "F":
        return transpose(reshape(transpose(a), as_shape(shape)[::-1]))
    if order != "C":
        raise ValueError(f"order={order!r} depends on the layout in memory; use 'C' or 'F'")
    return reshaped(asarray(a), shape=as_shape(shape))


@operation(np.ravel, view=True)
def ravel(a: Array, order: str = "C") -> Array:
    """The entries along one axis."""
    a = asarray(a)
    contiguous = layout(a).flags["F" if order == "F" else "C"]
    return reshape(a if contiguous else copy(a), a.size, order)


@operation(np.transpose, view=True)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    """Permute the axes; by default, reverse them."""
    a = asarray(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return permuted(a, axes=tuple(order))


@operation(np.swapaxes, view=True)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    """Exchange two axes."""
    a = asarray(a)
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    return permuted(a, axes=tuple(j if k == i else i if k == j else k for k in range(a.ndim)))


@operation(np.moveaxis, view=True)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    """Move axes to new places, and keep the order of the others."""
    a = asarray(a)
    sources, places = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    moved = dict(zip(places, sources, strict=True))
    rest = (k for k in range(a.ndim) if k not in sources)
    return permuted(a, axes=tuple(moved[k] if k in moved else next(rest) for k in range(a.ndim)))


@operation(np.expand_dims, view=True)
def expand_dims(a: Array, axis: int | Sequence[int]) -> Array:
    """Insert axes of length 1."""
    a = asarray(a)
    return reshaped(a, shape=np.expand_dims(hollow(a.shape), as_shape(axis)).shape)


@operation(np.squeeze, view=True)
def squeeze(a: Array, axis: Any = None) -> Array:
    """Remove axes of length 1."""
    a = asarray(a)
    return reshaped(a, shape=hollow(a.shape).squeeze(axis).shape)


@operation(np.broadcast_to, view=True)
def broadcast_to(array: Array, shape: Any) -> Array:
    """Repeat along new axes and axes of length 1. The result is read-only."""
    return broadcast(asarray(array), shape=as_shape(shape))


@operation(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None) -> Array:
    """Join arrays along an existing axis."""
    parts = [ravel(a) if axis is None else asarray(a) for a in arrays]
    if not parts:
        raise ValueError("need at least one array to concatenate")
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else dtype
    parts = [astype(part, dtype, copy=False) for part in parts]
    return joined(*parts, axis=normalize_axis_index(axis or 0, parts[0].ndim))


@operation(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    """Join arrays of one shape along a new axis."""
    parts = [asarray(a) for a in arrays]
    if len(shapes := {part.shape for part in parts}) != 1:
        raise ValueError(f"stack needs arrays of one shape, but got {sorted(shapes)}")
    shape = np.expand_dims(hollow(parts[0].shape), axis).shape
    return concatenate([apply(reshaped, (x,), {"shape": shape}) for x in parts], axis, dtype=dtype)
