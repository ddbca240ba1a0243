"""Functions on a grid: spacing, differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import Array, Primitive, asarray, operand
from minigrad.ops.activations import floating
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import conjugated
from minigrad.ops.routines.common import along, filled, part, routine
from minigrad.ops.routines.selection import take
from minigrad.ops.shapes import Axes, as_axes, as_shape, windows

TAPS = 256
"""A long kernel is applied in pieces of this length, which bounds the backward pass's memory."""


@routine()
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if num < 0:
        raise ValueError(f"the number of samples cannot be negative, but is {num}")
    start, stop = operand(start), operand(stop)
    span, intervals = floating(stop - start), num - bool(endpoint)
    k = along(np.arange(num, dtype=span.dtype), 0, span.ndim + 1)
    step = span / max(intervals, 1)
    y = start + k * step
    if endpoint and num > 1:
        y = np.where(k == intervals, stop, y)
    y = np.moveaxis(y, 0, axis)
    if dtype is not None:
        y = (np.floor(y) if np.dtype(dtype).kind in "iu" else y).astype(dtype)
    return (y, step if intervals > 0 else np.nan) if retstep else y


@routine()
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if np.ndim(base := operand(base)):
        start, stop, base = np.broadcast_arrays(asarray(start), asarray(stop), base)
    y = np.moveaxis(base ** linspace(start, stop, num, endpoint), 0, axis)
    return y if dtype is None else y.astype(dtype)


@routine()
def geomspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    start, stop = asarray(start), asarray(stop)
    start = start.astype(np.result_type(start, stop, np.float64))
    y = np.moveaxis(start * np.exp(linspace(0, np.log(stop / start), num, endpoint)), 0, axis)
    return y if dtype is None else y.astype(dtype)


@routine(view=True)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    a = asarray(a)
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, but is {n}")
    if n == 0:
        return a
    if prepend is not None or append is not None:
        pieces = [asarray(x) for x in (prepend, a, append) if x is not None]
        edge = filled(a, axis, 1).shape
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in pieces], axis)
    for _ in range(n):
        later, earlier = part(a, axis, 1, None), part(a, axis, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@routine()
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Array:
    steps = diff(asarray(ary).ravel())
    pieces = [asarray(x) for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(pieces, None).astype(steps.dtype)


@routine()
def gradient(f: Array, *varargs: Array, axis: Axes = None, edge_order: int = 1) -> Any:
    f = floating(f)
    axes = range(f.ndim) if axis is None else [as_axes(k, f.ndim)[0] for k in as_shape(axis)]
    spacings = [operand(h) for h in varargs or [1.0]]
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError("gradient needs one spacing, or one for each axis, and edge_order 1 or 2")
    slopes = [_slope(f, k, h, edge_order).astype(f.dtype) for k, h in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    """The slope at each point of the parabola through it and its neighbours."""
    f = np.moveaxis(f, axis, -1)
    n = f.shape[-1]
    if n <= edge_order or np.shape(spacing) not in ((), (n,)):
        raise ValueError(f"gradient needs over {edge_order} points, and a coordinate for each")
    h = diff(floating(spacing)) if np.ndim(spacing) else spacing * np.ones(n - 1, f.dtype)
    chord = diff(f) / h
    bend = diff(chord) / (h[1:] + h[:-1])
    first, last = chord[..., :1], chord[..., -1:]
    if edge_order == 2:
        first, last = first - h[0] * bend[..., :1], last + h[-1] * bend[..., -1:]
    return np.moveaxis(np.concatenate([first, chord[..., :-1] + h[:-1] * bend, last], -1), -1, axis)


@routine("", "trapz")
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = asarray(y)
    if x is not None:
        x = asarray(x)
        dx = along(diff(x), axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return np.sum(operand(dx) * (part(y, axis, 1, None) + part(y, axis, -1)) / 2.0, axis)


unwrapped = Primitive("unwrap", np.unwrap, lambda g, z, p, **params: g, batch=stacked)


@routine()
def unwrap(
    p: Array, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Array:
    p = asarray(p)
    limits = {"discont": discont and float(discont), "period": np.asarray(period).item()}
    return unwrapped(p, axis=as_axes(axis, p.ndim)[0] - p.ndim, **limits)


@routine()
def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None
) -> Array:
    """On a knot, the slope is that of the segment to its right (to its left, for the last)."""
    x, xp, fp = (a.astype(np.result_type(a, np.float64)) for a in map(asarray, (x, xp, fp)))
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}")
    if period is not None:
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        around = take(np.argsort(xp), np.arange(-1, len(xp) + 1), mode="wrap")
        turns = np.r_[-1, np.zeros(len(xp)), 1]
        xp, fp = take(xp, around) + turns * abs(period), take(fp, around)
    k = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(len(xp) - 2, 0))
    (x0, x1), (f0, f1) = ([take(a, j, mode="clip") for j in (k, k + 1)] for a in (xp, fp))
    below, above = x < xp[0], x > xp[-1]
    t = (np.where(below | above, x0, x) - x0) / np.where(x1 == x0, 1, x1 - x0)
    y = np.where(x1 == x0, f1, f0 + t * (f1 - f0))
    y = np.where(below, fp[0] if left is None else left, y)
    return np.where(above, fp[-1] if right is None else right, y)[()]


@routine()
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = sorted((np.atleast_1d(asarray(x)) for x in (a, v)), key=len, reverse=True)
    if a.ndim > 1 or v.ndim > 1 or v.size == 0:
        raise ValueError(f"convolve needs two vectors, but got shapes {a.shape} and {v.shape}")
    m = len(v)
    margins = {"full": (m - 1, m - 1), "same": (m // 2, (m - 1) // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError(f"mode must be 'full', 'same' or 'valid', but is {mode!r}")
    spans = np.pad(a, margins[mode])
    count, kernel, pieces = len(spans) - m + 1, v[::-1], []
    for k in range(0, m, TAPS):
        taps = kernel[k : k + TAPS]
        span = spans[k : k + count + len(taps) - 1]
        pieces.append(windows(span, axis=0, size=len(taps), step=1, dilation=1) @ taps)
    return sum(pieces[1:], pieces[0])


@routine()
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = asarray(a), conjugated(asarray(v))
    # With the longer one second, NumPy centres "same" from the other end.
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]
