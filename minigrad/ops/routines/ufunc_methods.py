"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for every ufunc that is registered."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from minigrad.core import OVERRIDES, Array, Primitive, asarray
from minigrad.ops.activations import logsumexp
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import gate
from minigrad.ops.indexing import getitem
from minigrad.ops.reductions import as_rows, restore_axes, typed
from minigrad.ops.routines import ufuncs as _registered  # noqa: F401
from minigrad.ops.routines.common import added, assigned, filled, numbers, part
from minigrad.ops.shapes import Axes, as_axes

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_and: np.all,
    np.logical_or: np.any,
    np.logaddexp: logsumexp,
}


def _sums_within_runs(x: Array, z: Array) -> Array:
    """Running sums of `x` that start afresh where the monotonic `z` changes, found by doubling."""
    reach = 1
    while reach < x.shape[-1]:
        earlier = gate(x[..., :-reach], z[..., :-reach] == z[..., reach:])
        x, reach = x + np.concatenate([filled(x, -1, reach), earlier], -1), 2 * reach
    return x


def _record_rule(g: Array, z: Array, x: Array, ufunc: np.ufunc) -> Array:
    """Each running extreme shares its gradient among the entries so far that equal it."""
    is_record = (x == z) | ((x != x) & (z != z))
    holders = np.maximum(_sums_within_runs(is_record.astype(x.dtype), z), 1)
    return gate(_sums_within_runs((g / holders)[..., ::-1], z[..., ::-1])[..., ::-1], is_record)


records = Primitive("record", lambda x, ufunc: ufunc.accumulate(x, -1), _record_rule, batch=stacked)


def reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Axes = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    a = typed(array, dtype)
    axes = as_axes(axis if a.ndim else None, a.ndim)
    if where is not True:
        neutral = initial if ufunc.identity is None else ufunc.identity
        if neutral is None or (ufunc.identity is None and ufunc not in _REDUCTIONS):
            raise ValueError(f"{ufunc.__name__}.reduce with where= needs an identity or initial=")
        a = np.where(asarray(where), a, neutral)
    rows = as_rows(a, axes)
    if initial is None and ufunc not in _REDUCTIONS:
        initial = ufunc.identity
    if initial is not None:
        rows = np.concatenate([filled(rows, -1, 1, initial), rows], -1)
    if ufunc in _REDUCTIONS:
        z = _REDUCTIONS[ufunc](rows, -1)
    elif rows.shape[-1]:
        z = functools.reduce(ufunc, np.moveaxis(rows, -1, 0))
    else:
        raise ValueError(f"{ufunc.__name__}.reduce of no entries needs initial=")
    return (restore_axes(z, a, axes) if keepdims else z).astype(dtype or z.dtype)


def accumulate(ufunc: np.ufunc, array: Array, axis: int = 0, dtype: Any = None) -> Array:
    a = typed(array, dtype)
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(a, axis, dtype)
    if (
        ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)
        or a.dtype.kind not in "fc"
        or not a.size
    ):
        return np.moveaxis(records(np.moveaxis(a, axis, -1), ufunc=ufunc), -1, axis).copy()
    return np.stack(list(itertools.accumulate(np.moveaxis(a, axis, 0), ufunc)), axis)


def reduceat(
    ufunc: np.ufunc, array: Array, indices: Any, axis: int = 0, dtype: Any = None
) -> Array:
    a, starts = asarray(array), list(numbers(indices))
    if not all(0 <= start < a.shape[axis] for start in starts):
        raise IndexError(f"reduceat got an index outside an axis of length {a.shape[axis]}")
    spans = itertools.pairwise([*starts, a.shape[axis]])
    pieces = [part(a, axis, start, max(stop, start + 1)) for start, stop in spans]
    return np.stack([reduce(ufunc, piece, axis, dtype) for piece in pieces], axis)


def outer(ufunc: np.ufunc, a: Array, b: Array) -> Array:
    a, b = asarray(a), asarray(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


def at(ufunc: np.ufunc, a: Array, indices: Any, *b: Array) -> None:
    if ufunc in (np.add, np.subtract):
        values = asarray(b[0])
        if not np.can_cast(values.dtype, a.dtype, "same_kind") and values.dtype.kind in "fc":
            raise TypeError(f"adding {values.dtype} into {a.dtype} would lose values and gradients")
        a[...] = added(a, indices, values if ufunc is np.add else -values)
        return
    places = np.arange(a.size).reshape(a.shape)[numbers(indices)]
    operands = [np.broadcast_to(asarray(x), places.shape).ravel() for x in b]
    z, places, waiting = a.ravel(), places.ravel(), np.arange(places.size)
    while waiting.size:  # a round for each repeat of an index
        targets, first = np.unique(places[waiting], return_index=True)
        z = assigned(z, targets, ufunc(getitem(z, targets), *[x[waiting[first]] for x in operands]))
        waiting = np.delete(waiting, first)
    a[...] = z.reshape(a.shape)


for _ufunc in [f for f in OVERRIDES if isinstance(f, np.ufunc) and f.nout == 1 and not f.signature]:
    for _method in (reduce, accumulate, reduceat, outer, at) if _ufunc.nin == 2 else (at,):
        OVERRIDES[getattr(_ufunc, _method.__name__)] = functools.partial(_method, _ufunc)
