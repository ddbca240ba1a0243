"""Sorting. Equal entries share their gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.core import Array, Primitive, asarray
from minigrad.ops.batching import stacked
from minigrad.ops.indexing import getitem
from minigrad.ops.routines.common import added, part, routine
from minigrad.ops.routines.selection import index_along
from minigrad.ops.shapes import as_shape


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
