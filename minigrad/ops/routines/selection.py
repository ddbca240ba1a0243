"""Picking entries by position or by condition, and writing them in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, asarray, operand
from minigrad.ops.checks import require
from minigrad.ops.indexing import getitem
from minigrad.ops.routines.common import along, assigned, numbers, part, routine
from minigrad.ops.shapes import as_axes, as_shape


def _positions(indices: Array, length: int, mode: str) -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', but is {mode!r}")
    indices = asarray(indices)
    if indices.dtype == bool or indices.size == 0:
        indices = indices.astype(np.intp)
    if mode == "raise":
        return indices
    return indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)


def _with_axis(a: Array, axis: int | None) -> tuple[Array, int]:
    a = asarray(a)
    return (a.ravel(), 0) if axis is None else (a, as_axes(axis, a.ndim)[0])


def index_along(shape: Sequence[int], indices: Array, axis: int) -> tuple[Array, ...]:
    """The index that picks `indices` along one axis, and runs through all the others."""
    if indices.ndim != len(shape):
        raise ValueError(f"indices of shape {indices.shape} do not suit an array of shape {shape}")
    (axis,) = as_axes(axis, len(shape))
    grids = [along(np.arange(n), k, len(shape)) for k, n in enumerate(shape)]
    return (*grids[:axis], indices, *grids[axis + 1 :])


@routine()
def take(a: Array, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, axis = _with_axis(a, axis)
    return getitem(a, (slice(None),) * axis + (_positions(indices, a.shape[axis], mode),))


@routine()
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = _with_axis(arr, axis)
    return getitem(arr, index_along(arr.shape, asarray(indices), axis))


@routine()
def compress(condition: Array, a: Array, axis: int | None = None) -> Array:
    return take(a, np.flatnonzero(numbers(condition)), axis)


@routine()
def extract(condition: Array, arr: Array) -> Array:
    return compress(condition, arr)


@routine()
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = _with_axis(arr, axis)
    return take(arr, np.delete(np.arange(arr.shape[axis]), numbers(obj)), axis)


@routine()
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, values = asarray(arr), asarray(values)
    old, new = np.split(np.arange(arr.size + values.size), [arr.size])
    sources = np.insert(old.reshape(arr.shape), numbers(obj), new.reshape(values.shape), axis)
    return take(np.concatenate([arr, values.astype(arr.dtype)], None), sources)


@routine(view=True)
def trim_zeros(filt: Array, trim: str = "fb", axis: Any = None) -> Array:
    filt = asarray(filt)
    found = np.nonzero(numbers(filt))
    for k in as_axes(axis, filt.ndim):
        start, stop = (found[k].min(), found[k].max() + 1) if found[k].size else (0, 0)
        keeps_end = "b" not in trim.lower() and stop
        filt = part(filt, k, start * ("f" in trim.lower()), None if keeps_end else stop)
    return filt


@routine()
def choose(a: Array, choices: Sequence[Array], *, mode: str = "raise") -> Array:
    a = _positions(a, len(choices), mode)
    require((a >= 0) & (a < len(choices)), lambda: ValueError("invalid entry in choice array"))
    return select([a == k for k in range(len(choices))], choices, False)


@routine()
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs one choice for each condition, and at least one")
    out = operand(default)
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        out = np.where(asarray(condition), operand(choice), out)
    return out


@routine()
def piecewise(x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    x, masks = asarray(x), np.array(numbers(condlist), bool)
    masks = masks.reshape(-1, x.size) if x.size else masks
    if len(funclist) == len(masks) + 1:
        masks = np.vstack([masks, ~masks.any(0)])
    out = np.zeros(x.size, x.dtype)
    for mask, f in zip(masks, funclist, strict=True):
        if mask.any():
            out = assigned(out, mask, f(x.ravel()[mask], *args, **kw) if callable(f) else f)
    return out.reshape(x.shape)


@routine()
def apply_along_axis(
    func1d: Callable[..., Array], axis: int, arr: Array, *args: Any, **kwargs: Any
) -> Array:
    arr = asarray(arr)
    (axis,) = as_axes(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    outer = rows.shape[:-1]
    results = np.stack(
        [asarray(func1d(rows[(*k, ...)], *args, **kwargs)) for k in np.ndindex(outer)]
    )
    results = results.reshape(outer + results.shape[1:])
    inner = range(len(outer), results.ndim)
    return np.moveaxis(results, inner, range(axis, axis + len(inner)))


@routine()
def apply_over_axes(func: Callable[[Array, int], Array], a: Array, axes: Any) -> Array:
    a = asarray(a)
    for axis in as_shape(axes):
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a


# These change their first argument, which has to be a tensor if a gradient is to get into it.


@routine()
def copyto(dst: Array, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    src = operand(src)
    if not np.can_cast(np.result_type(src, dst), dst.dtype, casting):
        raise TypeError(
            f"cannot copy {np.result_type(src)} to {dst.dtype} with casting={casting!r}"
        )
    dst[...] = src if where is True else np.where(asarray(where), src, dst)


@routine()
def put(a: Array, ind: Array, v: Array, mode: str = "raise") -> None:
    ind = _positions(ind, a.size, mode).ravel()
    a[...] = assigned(a.ravel(), ind, np.resize(asarray(v), ind.shape)).reshape(a.shape)


@routine()
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    target, axis = _with_axis(arr, axis)
    index = index_along(target.shape, asarray(indices), axis)
    arr[...] = assigned(target, index, values).reshape(arr.shape)


@routine()
def putmask(a: Array, mask: Array, values: Array) -> None:
    a[...] = np.where(asarray(mask).reshape(a.shape), np.resize(asarray(values), a.shape), a)


@routine()
def place(arr: Array, mask: Array, vals: Array) -> None:
    put(arr, np.flatnonzero(np.reshape(numbers(mask), arr.shape)), vals)


@routine()
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> None:
    marked = np.zeros(a.shape, bool)
    np.fill_diagonal(marked, True, wrap)
    place(a, marked, val)
