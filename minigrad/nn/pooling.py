"""Pooling: a reduction over each window of an image."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from minigrad.core import Array, Shape, apply, asarray
from minigrad.nn.module import Module
from minigrad.nn.sliding import (
    Size,
    channels_first,
    channels_last,
    packed,
    pad,
    per_axis,
    slide,
    spans,
)
from minigrad.ops.activations import floating
from minigrad.ops.reductions import largest, summed
from minigrad.ops.shapes import permuted


class _Pool(NamedTuple):
    """Where the windows lie."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    ceil_mode: bool

    def overhang(self, k: int, n: int) -> int:
        """With `ceil_mode`, a last window may stick out, if it starts within the image."""
        step, p, span = self.stride[k], self.padding[k], spans(self.kernel, self.dilation)[k]
        last_start = math.ceil((n + 2 * p - span) / step) * step
        return last_start + span - (n + 2 * p) if 0 <= last_start < n + p else 0

    def reduce(self, op: Array, images: Array, padded: float, beyond: float) -> Array:
        """`op` of each window, with given values in the padding and in the overhang."""
        space, images = images.shape[1:-1], packed(images)
        if any(self.padding):
            images = pad(images, [(p, p) for p in self.padding], fill=padded)
        if self.ceil_mode:
            images = pad(images, [(0, self.overhang(*nk)) for nk in enumerate(space)], fill=beyond)
        patches = slide(images, self.kernel, self.stride, self.dilation)
        # With the places in a window first, NumPy reduces whole images at a time, not pairs.
        inner = (2, 4)[: len(self.kernel)]
        order = (*inner, *(k for k in range(patches.ndim) if k not in inner))
        stacked = packed(apply(permuted, (patches,), {"axes": order}))
        return op(stacked, axis=tuple(range(len(inner))), keepdims=False)


def _pool(
    dims: int, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil: bool
) -> _Pool:
    kernel = per_axis("kernel_size", kernel_size, dims)
    margins = per_axis("padding", padding, dims, least=0)
    if any(2 * p > k for p, k in zip(margins, kernel)):
        raise ValueError(f"{padding=} must be at most half of {kernel_size=}")
    steps = kernel if stride is None else per_axis("stride", stride, dims)
    return _Pool(kernel, steps, margins, per_axis("dilation", dilation, dims), ceil)


def _max_pool(x: Array, pool: _Pool) -> Array:
    x = asarray(x)
    lowest = -np.inf if x.dtype.kind == "f" else x.dtype.kind != "b" and np.iinfo(x.dtype).min
    images = channels_last(x, len(pool.kernel))
    return channels_first(pool.reduce(largest, images, lowest, lowest), x)


def _avg_pool(x: Array, pool: _Pool, count_include_pad: bool) -> Array:
    x = floating(x)
    images, counts = channels_last(x, len(pool.kernel)), math.prod(pool.kernel)
    if pool.ceil_mode or not count_include_pad:
        ones = np.ones((1, *images.shape[1:-1], 1), x.dtype)
        counts = pool.reduce(summed, ones, count_include_pad, 0)
    return channels_first(pool.reduce(summed, images, 0, 0) / counts, x)


def max_pool1d(
    x: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Array:
    """`max_pool2d` along one axis: `x` is (batch, channels, length)."""
    return _max_pool(x, _pool(1, kernel_size, stride, padding, dilation, ceil_mode))


def max_pool2d(
    x: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
) -> Array:
    """The largest entry of each window. Ties share the gradient equally.

    By default the windows tile the image, and a remainder is left out unless `ceil_mode` is set.
    """
    return _max_pool(x, _pool(2, kernel_size, stride, padding, dilation, ceil_mode))


def avg_pool1d(
    x: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """`avg_pool2d` along one axis: `x` is (batch, channels, length)."""
    return _avg_pool(x, _pool(1, kernel_size, stride, padding, 1, ceil_mode), count_include_pad)


def avg_pool2d(
    x: Array,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window, in which padding counts as zeros if `count_include_pad`."""
    return _avg_pool(x, _pool(2, kernel_size, stride, padding, 1, ceil_mode), count_include_pad)


class _MaxPool(Module):
    dims: int

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.dilation, self.ceil_mode = dilation, ceil_mode

    def forward(self, x: Array) -> Array:
        geometry = (self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        return _max_pool(x, _pool(self.dims, *geometry))


class _AvgPool(Module):
    dims: int

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, x: Array) -> Array:
        pool = _pool(self.dims, self.kernel_size, self.stride, self.padding, 1, self.ceil_mode)
        return _avg_pool(x, pool, self.count_include_pad)


class MaxPool1d(_MaxPool):
    """`max_pool1d` as a layer."""

    dims = 1


class MaxPool2d(_MaxPool):
    """`max_pool2d` as a layer."""

    dims = 2


class AvgPool1d(_AvgPool):
    """`avg_pool1d` as a layer."""

    dims = 1


class AvgPool2d(_AvgPool):
    """`avg_pool2d` as a layer."""

    dims = 2
