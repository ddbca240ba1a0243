"""The way out of a tensor to plain numbers, which is barred while a gradient is at stake."""

from __future__ import annotations

import numpy as np

from minigrad.core import Array, Box, OpaqueError, concrete


def carries_gradient(x: Array) -> bool:
    """Would a gradient be lost, at any level, if `x` were replaced by its numbers?"""
    while isinstance(x, Box):
        if x.level.carries_gradient(x):
            return True
        x = x.value
    return False


def read_only(value: Array) -> Array:
    """A view through which a value cannot be changed."""
    view = np.asarray(value).view()
    view.setflags(write=False)
    return view


def numbers(x: Array, purpose: str, advice: str) -> Array:
    """The NumPy value of `x`, unless a gradient is at stake."""
    if carries_gradient(x):
        raise OpaqueError(f"{purpose} would cut this tensor from its gradient. {advice}")
    return concrete(x, purpose)
