"""The geometry that convolution and pooling share: padding, and windows that slide over an image.

Users hold images as (batch, channels, *space). In here the channels come last, so that the numbers
of one pixel lie side by side in memory and are worked on together.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import Array, Elementwise, Shape, apply, mode
from minigrad.ops.indexing import take_at
from minigrad.ops.shapes import joined, permuted, windows

Size: TypeAlias = int | Sequence[int]
"""One number for all axes of space, or one for each."""

Margins: TypeAlias = Sequence[tuple[int, int]]
"""How much to add before and after, along each axis of space."""


PIECE = 1 << 21  # bytes


def _pack(x: Array) -> Array:
    return np.asarray(x, order="C") if isinstance(x, np.ndarray) else x


packed: Elementwise = Elementwise(
    "contiguous", _pack, lambda g, z, x: packed(g), transparent=True, bounded=True
)
"""The same array (and gradient), stored in the order of its axes. The compiler ignores this."""


def per_axis(name: str, size: Any, dims: int, least: int = 1) -> Shape:
    """A `Size` as one number for each of `dims` axes."""
    if type(size) is int and size >= least:
        return (size,) * dims
    sizes = tuple(size) if isinstance(size, tuple | list) else (size,)
    if len(sizes) not in (1, dims) or not all(
        hasattr(n, "__index__") and n >= least for n in sizes
    ):
        raise ValueError(f"{name} must be one integer or {dims}, from {least} up, but is {size!r}")
    return tuple(map(operator.index, sizes)) * (dims // len(sizes))


def spans(kernel: Shape, dilation: Shape) -> Shape:
    """How far a window reaches along each axis."""
    return tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation))


def channels_last(x: Array, dims: int) -> Array:
    """(batch, channels, *space) as (batch, *space, channels). A lone image becomes a batch."""
    if x.ndim not in (dims + 1, dims + 2):
        space = "length" if dims == 1 else "height, width"
        raise ValueError(f"the input must be (batch, channels, {space}), but has shape {x.shape}")
    batch = x if x.ndim == dims + 2 else x[None]
    return apply(permuted, (batch,), {"axes": (0, *range(2, dims + 2), 1)})


def channels_first(y: Array, x: Array) -> Array:
    """Undo `channels_last(x)` for a result `y`."""
    y = apply(permuted, (y,), {"axes": (0, y.ndim - 1, *range(1, y.ndim - 1))})
    return y if y.ndim == x.ndim else y[0]


def in_pieces(f: Callable[[Array], Array], images: Array, overlap: int) -> Array:
    """`f(images)`, so few at a time that their windows stay in the cache.

    Each pixel lies in about `overlap` windows. Compiled code never stores those, and takes all.
    """
    size = images.nbytes * max(overlap, 1)
    if size <= 4 * PIECE or mode.get().trace:
        return f(images)
    step = max(1, len(images) * PIECE // size)
    cuts = [(slice(k, k + step),) for k in range(0, len(images), step)]
    return joined(*[f(apply(take_at, (images,), {"index": cut})) for cut in cuts], axis=0)


def _border(x: Array, axis: int, width: int, after: bool, mode: str, fill: float) -> Array:
    n, shape = x.shape[axis], (*x.shape[:axis], width, *x.shape[axis + 1 :])
    if mode == "zeros":
        return np.full(shape, fill, x.dtype)
    if width > {"reflect": n - 1, "circular": n}.get(mode, width):
        raise ValueError(f"{mode} padding of {width} is too wide for an axis of length {n}")
    ends = {
        "replicate": (slice(1), slice(n - 1, n)),
        "reflect": (slice(width, 0, -1), slice(-2, -2 - width, -1)),
        "circular": (slice(n - width, n), slice(width)),
    }
    return np.broadcast_to(x[(slice(None),) * axis + (ends[mode][after],)], shape)


def pad(x: Array, margins: Margins, mode: str = "zeros", fill: float = 0) -> Array:
    """Widen the axes of space. In the mode "zeros", the border holds `fill`."""
    for axis, (before, after) in enumerate(margins, 1):
        first = [_border(x, axis, before, False, mode, fill)] if before else []
        last = [_border(x, axis, after, True, mode, fill)] if after else []
        if first or last:
            x = joined(*first, x, *last, axis=axis)
    return x


def slide(x: Array, kernel: Shape, stride: Shape, dilation: Shape) -> Array:
    """Each axis of space as two, a window's place and a place in it: (n, i, u, j, v, c)."""
    space, reach = x.shape[1 : len(kernel) + 1], spans(kernel, dilation)
    if any(map(operator.lt, space, reach)):
        raise ValueError(f"a window of {reach} does not fit an input of {space}, padding included")
    for k, (size, step, gap) in enumerate(zip(kernel, stride, dilation)):
        x = apply(windows, (x,), {"axis": 2 * k + 1, "size": size, "step": step, "dilation": gap})
    return x
