"""Checks and conversions that many layers share."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.tensor import Tensor
from minigrad.tensor.augmented import in_place_of


def like(x: Any, other: Array) -> Array:
    """`x` in the dtype of `other`, so that float64 or uint8 data runs at a layer's own speed."""
    x, dtype = asarray(x), other.dtype
    if x.dtype == dtype:
        return x
    if not np.can_cast(x.dtype, dtype, "same_kind"):
        raise TypeError(f"data of dtype {x.dtype} cannot be used as {dtype}")
    return x.astype(dtype)


def positive(**sizes: int) -> None:
    """Refuse sizes that are not whole numbers from 1 up."""
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or operator.index(size) < 1:
            raise ValueError(f"{name} must be a positive integer, but is {size!r}")


def fraction(**values: float) -> None:
    """Refuse values outside [0, 1]."""
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must lie between 0 and 1, but is {value!r}")


def one_of(name: str, value: Any, *choices: Any) -> None:
    """Refuse a value that is none of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but is {value!r}")


def shaped(shape: tuple[int, ...], **arrays: Array) -> None:
    """Refuse arrays of another shape, which broadcasting might let through. None is no array."""
    for name, x in arrays.items():
        if x is not None and x.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, but has {x.shape}")


def optional(x: Any) -> Array:
    """An array of `x`, or None."""
    return None if x is None else asarray(x)


def result(y: Array, x: Array, inplace: bool) -> Array:
    """`y` or, for PyTorch's `inplace=True`, the input `x` after it has been given that value."""
    if not inplace or y is x or not isinstance(x, Tensor | np.ndarray):
        return y
    y = in_place_of(y, x)
    if isinstance(x, Tensor):
        x.update(lambda old: y)
    else:
        x[...] = y
    return x
