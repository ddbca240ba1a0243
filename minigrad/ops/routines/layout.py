"""Adding axes, and joining, splitting, reversing and repeating arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.core import Array, asarray
from minigrad.ops.routines.common import (
    along,
    numbers,
    part,
    routine,
)
from minigrad.ops.shapes import Axes, as_axes, as_shape, hollow, rolled, windows


def _with_rank(a: Array, ndim: int) -> Array:
    a = asarray(a)
    return a if a.ndim >= ndim else a.reshape((1,) * (ndim - a.ndim) + a.shape)


def _one_or_all(results: Sequence[Array]) -> Array:
    return results[0] if len(results) == 1 else tuple(results)


@routine(view=True)
def atleast_1d(*arys: Array) -> Array:
    return _one_or_all([_with_rank(a, 1) for a in arys])


@routine(view=True)
def atleast_2d(*arys: Array) -> Array:
    return _one_or_all([_with_rank(a, 2) for a in arys])


@routine(view=True)
def atleast_3d(*arys: Array) -> Array:
    return _one_or_all([a[..., None] if a.ndim == 2 else a for a in map(atleast_2d, arys)])


@routine("", "linalg.", view=True)
def matrix_transpose(x: Array) -> Array:
    return np.swapaxes(asarray(x), -1, -2)


@routine(view=True)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    a = asarray(a)
    (axis,), start = as_axes(axis, a.ndim), start + a.ndim * (start < 0)
    return np.moveaxis(a, axis, start - (axis < start))


@routine(view=True)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    arrays = [asarray(a) for a in args]
    shape = np.broadcast_shapes(*[a.shape for a in arrays])
    return tuple(a if a.shape == shape else np.broadcast_to(a, shape) for a in arrays)


@routine(view=True)
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', but is {indexing!r}")
    axes = [1 - k if indexing == "xy" and k < 2 <= len(xi) else k for k in range(len(xi))]
    grids = tuple(along(asarray(x), k, len(xi)) for x, k in zip(xi, axes))
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(np.copy(grid) for grid in grids) if copy else grids


@routine(view=True)
def ix_(*args: Array) -> tuple[Array, ...]:
    vectors = [np.flatnonzero(x) if x.dtype == bool else x for x in map(asarray, args)]
    return meshgrid(*vectors, copy=False, sparse=True, indexing="ij")


@routine("lib.stride_tricks.", view=True)
def sliding_window_view(x: Array, window_shape: Any, axis: Axes = None) -> Array:
    x = asarray(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    for k, size in zip(axes, as_shape(window_shape), strict=True):
        x = np.moveaxis(windows(x, axis=k, size=size, step=1, dilation=1), k + 1, -1)
    return x


# Joining and splitting


def _join(parts: Sequence[Array], axis: int, dtype: Any = None) -> Array:
    joined = np.concatenate(parts, axis)
    return joined if dtype is None else joined.astype(dtype)


@routine()
def hstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    parts = [atleast_1d(a) for a in tup]
    return _join(parts, int(any(a.ndim > 1 for a in parts)), dtype)


@routine()
def vstack(tup: Sequence[Array], *, dtype: Any = None) -> Array:
    return _join([atleast_2d(a) for a in tup], 0, dtype)


@routine()
def dstack(tup: Sequence[Array]) -> Array:
    return _join([atleast_3d(a) for a in tup], 2)


@routine()
def column_stack(tup: Sequence[Array]) -> Array:
    return _join([a[:, None] if a.ndim == 1 else a for a in map(atleast_1d, tup)], 1)


@routine()
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return np.concatenate([asarray(arr), asarray(values)], axis)


@routine()
def block(arrays: Any) -> Array:
    def depth(x: Any) -> int:
        if not isinstance(x, list):
            return 0
        if len(depths := set(map(depth, x))) != 1:
            raise ValueError("block needs lists that are not empty, all nested to one depth")
        return 1 + depths.pop()

    def assemble(x: Any, axis: int) -> Array:
        if axis == 0:
            return np.copy(asarray(x))
        parts = [assemble(item, axis + 1) for item in x]
        rank = max(-axis, *[a.ndim for a in parts])
        return _join([_with_rank(a, rank) for a in parts], axis)

    return assemble(arrays, -depth(arrays))


@routine(view=True)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary, cuts = asarray(ary), numbers(indices_or_sections)
    if np.ndim(cuts) == 0:
        pieces = np.array_split(hollow(ary.shape[axis]), cuts)
        cuts = itertools.accumulate(map(len, pieces[:-1]))
    return [part(ary, axis, *ends) for ends in itertools.pairwise([0, *cuts, None])]


@routine(view=True)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary, cuts = asarray(ary), numbers(indices_or_sections)
    if np.ndim(cuts) == 0 and ary.shape[axis] % cuts:
        raise ValueError(f"{ary.shape[axis]} entries cannot be split into {cuts} equal parts")
    return array_split(ary, cuts, axis)


@routine(view=True)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, int(asarray(ary).ndim > 1))


@routine(view=True)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0)


@routine(view=True)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


@routine(view=True)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.moveaxis(asarray(x), axis, 0))


# Reversing and repeating


@routine(view=True)
def flip(m: Array, axis: Axes = None) -> Array:
    m = asarray(m)
    axes = as_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if k in axes else 1) for k in range(m.ndim))]


@routine(view=True)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@routine(view=True)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@routine(view=True)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    i, j = normalize_axis_tuple(axes, asarray(m).ndim)
    flipped = flip(m, [(), (j,), (i, j), (i,)][k % 4])
    return np.swapaxes(flipped, i, j) if k % 2 else flipped


@routine()
def roll(a: Array, shift: Any, axis: Axes = None) -> Array:
    a = asarray(a)
    if axis is None:
        return roll(a, shift, 0) if a.ndim == 1 else roll(a.ravel(), shift, 0).reshape(a.shape)
    is_single = type(shift) is type(axis) is int
    for by, k in [(shift, axis)] if is_single else np.broadcast(numbers(shift), axis):
        a = rolled(a, by=int(by), axis=normalize_axis_index(k, a.ndim))
    return a


@routine()
def tile(A: Array, reps: Any) -> Array:
    counts = as_shape(reps)
    A = _with_rank(A, len(counts))
    pairs = list(zip((1,) * (A.ndim - len(counts)) + counts, A.shape))
    spaced = A.reshape([n for length in A.shape for n in (1, length)])
    copies = np.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return copies.reshape([math.prod(pair) for pair in pairs])


@routine()
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, repeats = asarray(a).ravel() if axis is None else atleast_1d(a), numbers(repeats)
    (k,) = as_axes(axis, a.ndim)
    if np.ndim(repeats):
        return np.take(a, np.arange(a.shape[k]).repeat(repeats), k)
    before, n, after = a.shape[:k], a.shape[k], a.shape[k + 1 :]
    copies = np.broadcast_to(np.expand_dims(a, k + 1), (*before, n, repeats, *after))
    return copies.reshape(*before, n * repeats, *after)


@routine()
def resize(a: Array, new_shape: Any) -> Array:
    a = asarray(a)
    if a.size == 0:
        return np.zeros(new_shape, a.dtype)
    return np.take(a, np.resize(np.arange(a.size), new_shape))
