"""How `vmap` reads and writes by index, when the array, the values or the index are batched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.core import Array, Primitive, Shape, apply, asarray
from minigrad.ops.batching import batch_size, with_rank
from minigrad.ops.indexing import ARRAY, Template, add_at, join_index, set_at, take_at, take_copy
from minigrad.ops.shapes import hollow, inverse_permutation

ALL = slice(None)


class Plan(NamedTuple):
    """`x.transpose(x_axes)[template]` is the batch of results, transposed by `out_axes`."""

    arrays: Sequence[Array]
    template: Template
    x_axes: Shape
    out_axes: Shape


def _result_shape(shape: Shape, arrays: Sequence[Array], mapped: Any, index: Template) -> Shape:
    """What one member's index selects. NumPy also checks here that the index suits one member."""
    blanks = [np.zeros(a.shape[m:], np.intp) for a, m in zip(arrays, mapped)]
    return tuple(np.shape(hollow(shape)[join_index(index, blanks)]))


def _advanced_axes(ndim: int, arrays: Sequence[Array], mapped: Any, index: Template) -> range:
    """The axes of one member's result that come from its index arrays."""
    rank = max(*(a.ndim - m for a, m in zip(arrays, mapped)), bool in map(type, index))
    places = [k for k, item in enumerate(index) if item is ARRAY or isinstance(item, int)]
    if places[-1] - places[0] >= len(places):  # NumPy puts them first if they are apart
        return range(rank)
    used = sum(item is ARRAY or type(item) in (int, slice) for item in index)
    start = sum(ndim - used if item is ... else 1 for item in index[: places[0]])
    return range(start, start + rank)


def _plan(shape: Shape, ndim: int, arrays: Sequence[Array], mapped: Any, index: Template) -> Plan:
    """Index a batch of `shape`, such that the result of each member has `ndim` axes."""
    x_axes, out_axes = tuple(range(len(shape))), tuple(range(ndim + 1))
    if not arrays and bool not in map(type, index):
        return Plan((), (ALL, *index), x_axes, out_axes)
    if not any(mapped):  # at the back, the batch axis is out of the index's way
        index = (*index, ALL) if ... in index else index
        return Plan(arrays, index, (*x_axes[1:], 0), (*out_axes[1:], 0))
    advanced = _advanced_axes(len(shape) - 1, arrays, mapped, index)
    members = [np.arange(shape[0]), *arrays]
    members = [with_rank(a, len(advanced)) if m else a for a, m in zip(members, (True, *mapped))]
    order = [*advanced, *(k for k in range(ndim) if k not in advanced)]
    return Plan(members, (ARRAY, *index), x_axes, (0, *(k + 1 for k in order)))


def _transposed(x: Array, axes: Shape) -> Array:
    return x if axes == tuple(sorted(axes)) else x.transpose(axes)


def _read(op: Primitive, args: Sequence[Array], mapped: Sequence[bool], index: Template) -> Array:
    (x, *arrays), (x_mapped, *mapped) = args, mapped
    ndim = len(_result_shape(x.shape[x_mapped:], arrays, mapped, index))
    if not x_mapped:
        advanced = _advanced_axes(x.ndim, arrays, mapped, index)
        arrays = [with_rank(a, len(advanced)) if m else a for a, m in zip(arrays, mapped)]
        return np.moveaxis(take_at(x, *arrays, index=index), advanced.start, 0)
    plan = _plan(x.shape, ndim, arrays, mapped, index)
    out = apply(take_at, (_transposed(x, plan.x_axes), *plan.arrays), {"index": plan.template})
    return _transposed(out, inverse_permutation(plan.out_axes))


def _write(op: Primitive, args: Sequence[Array], mapped: Sequence[bool], index: Template) -> Array:
    size = batch_size(args, mapped)
    (x, values, *arrays), (x_mapped, values_mapped, *mapped) = args, mapped
    x = x if x_mapped else np.broadcast_to(x, (size, *x.shape))
    ndim = len(_result_shape(x.shape[1:], arrays, mapped, index))
    plan = _plan(x.shape, ndim, arrays, mapped, index)
    values = with_rank(values if values_mapped else asarray(values)[None], ndim)
    if spare := values.ndim - 1 - ndim:  # NumPy lets values have extra axes of length 1 in front
        values = values.squeeze(tuple(range(1, 1 + spare)))
    x, values = _transposed(x, plan.x_axes), _transposed(values, plan.out_axes)
    out = op(x, values, *plan.arrays, index=plan.template)
    return _transposed(out, inverse_permutation(plan.x_axes))


take_at.batch = take_copy.batch = _read
add_at.batch = set_at.batch = _write
