"""`np.pad`, in all of its modes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops.routines.common import (
    filled,
    numbers,
    part,
    routine,
    unsupported,
)


@routine()
def pad(
    array: Array,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    end_values: Any = 0,
    stat_length: Any = None,
    reflect_type: str = "even",
) -> Array:
    a = asarray(array)
    if isinstance(pad_width, dict):
        given = {k % a.ndim: width for k, width in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(k, 0), 2) for k in range(a.ndim)]
    widths = np.broadcast_to(numbers(pad_width), (a.ndim, 2)).tolist()
    if np.min(widths, initial=0) < 0:
        raise ValueError(f"pad_width cannot be negative, but is {pad_width}")
    options = {"constant": constant_values, "linear_ramp": end_values}.get(mode, stat_length)
    options = np.broadcast_to(
        asarray(max(a.shape, default=0) if options is None else options), (a.ndim, 2)
    )
    for axis, (before, after) in enumerate(widths):
        n = a.shape[axis]
        if before == after == 0:
            continue
        if mode in ("reflect", "symmetric") and reflect_type == "odd":
            weights = np.pad(np.eye(n), ((before, after), (0, 0)), mode, reflect_type="odd")  # type: ignore[call-overload]
            a = np.moveaxis(np.tensordot(weights, a, (1, axis)), 0, axis).astype(a.dtype)
        elif mode in ("edge", "reflect", "symmetric", "wrap"):
            a = np.take(a, np.pad(np.arange(n), (before, after), mode), axis)  # type: ignore[call-overload]
        else:
            left = _margin(a, axis, before, mode, options[axis, 0])
            right = _margin(np.flip(a, axis), axis, after, mode, options[axis, 1])
            a = np.concatenate([left, a, np.flip(right, axis)], axis)
    return np.copy(a) if a is array else a


def _margin(a: Array, axis: int, width: int, mode: str, option: Array) -> Array:
    """What `pad` puts in front of `a`."""
    if mode in ("constant", "empty"):
        return filled(a, axis, width, option)
    if mode == "linear_ramp":
        edge = np.take(a, 0, axis)
        return np.linspace(option, edge, width, endpoint=False, dtype=a.dtype, axis=axis)
    if mode not in ("maximum", "minimum", "mean", "median"):
        raise unsupported(f"pad with mode={mode!r}")
    statistic = getattr(np, mode.removesuffix("imum"))
    value = statistic(part(a, axis, operator.index(option)), axis, keepdims=True)
    return filled(a, axis, width, value if a.dtype.kind in "fc" else np.rint(value))
