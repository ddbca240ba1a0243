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


def shared_copy(x: Array, order: Literal["C", "F"]) -> Array:
    """A copy that nobody can change, since its memory is a `bytes`."""
    if x.dtype.hasobject:
        return np.array(x)
    bits = np.asarray(x).tobytes(order)
    copy = np.ndarray(x.shape, x.dtype, bits, order=order)
    return _kept.setdefault((bits, x.shape, x.dtype, order), copy)


def same_bits(x: Array, copy: Array) -> bool:
    """Is `x` equal to a shared copy in every effect? 0 differs from -0, and a NaN equals itself."""
    if x.shape != copy.shape or x.dtype != copy.dtype:
        return False
    if copy.base is None:
        return bool(np.asarray(x).tobytes() == copy.tobytes())
    # Python's one way to compare memory where it lies, and several times as fast as NumPy's ==.
    return bool(copy.base.startswith(np.asarray(x).ravel("F" if copy.flags.fnc else "C")))
