"""The distinct entries of arrays. Equal entries share their gradient."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops.routines.common import numbers, routine
from minigrad.ops.routines.ordering import sort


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
