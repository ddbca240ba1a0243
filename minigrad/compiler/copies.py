"""Copies of the arrays that a function has captured. All who need the same one share it.

A data set is both a constant of the program and the thing that a guard compares with, and often in
several programs. One copy for all of them saves memory, and is more likely to stay in the cache.
"""

from __future__ import annotations

import weakref
from typing import Any, Literal

import numpy as np

from minigrad.core import Array

_kept: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def same_bits(a: Array, b: Array) -> bool:
    """Equal in every effect: 0 differs from -0, and a NaN equals itself."""
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.nbytes < 1 << 16 or a.itemsize not in (1, 2, 4, 8) or a.dtype.hasobject:
        return bool(a.tobytes() == b.tobytes())
    return bool((a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")).all())


def shared_copy(x: Array, order: Literal["C", "K"]) -> Array:
    """A copy that nobody may change."""
    copy = np.array(x, order=order)
    sample = copy.flat[:: copy.size // 64 + 1].tobytes()
    key = (copy.shape, copy.strides, copy.dtype, sample)
    if (known := _kept.get(key)) is not None and same_bits(copy, known):
        return known
    _kept[key] = copy
    return copy
