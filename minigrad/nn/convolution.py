"""Convolution: one contraction of an image's windows with the filters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import Array, Shape, asarray
from minigrad.nn import init
from minigrad.nn.arguments import like, one_of, optional, positive, shaped
from minigrad.nn.module import Module
from minigrad.nn.sliding import (
    Margins,
    Size,
    channels_first,
    channels_last,
    in_pieces,
    packed,
    pad,
    per_axis,
    slide,
    spans,
)
from minigrad.ops.products import contract
from minigrad.tensor import as_tensor

# n: image; i, j: a window's place; u, v: a place in it; g: group; c: channel; f: filter
_LABELS = {1: ("niuc", "fuc", "nif"), 2: ("niujvc", "fuvc", "nijf")}
_GROUPED = {1: ("niugc", "gfuc", "nigf"), 2: ("niujvgc", "gfuvc", "nijgf")}
_DEPTHWISE = {1: ("niuc", "uc", "nic"), 2: ("niujvc", "uvc", "nijc")}


def _margins(padding: Size | str, kernel: Shape, stride: Shape, dilation: Shape) -> Margins:
    if not isinstance(padding, str):
        return [(p, p) for p in per_axis("padding", padding, len(kernel), least=0)]
    one_of("padding", padding, "valid", "same")
    if padding == "valid":
        return [(0, 0)] * len(kernel)
    if max(stride) > 1:
        raise ValueError(f"padding='same' needs a stride of 1, but it is {stride}")
    return [((span - 1) // 2, span // 2) for span in spans(kernel, dilation)]


def _check(dims: int, x: Array, weight: Array, bias: Array, groups: int) -> None:
    positive(groups=groups)
    if weight.ndim != dims + 2 or len(weight) % groups:
        raise ValueError(
            f"conv{dims}d takes weights of {dims + 2} axes, (filters, channels / groups, *kernel), "
            f"with filters divisible by groups={groups}, but got shape {weight.shape}"
        )
    if x.shape[-dims - 1] != (channels := weight.shape[1] * groups):
        raise ValueError(
            f"the filters take {channels} channel{'s' * (channels > 1)}, but an input of shape "
            f"{x.shape} has {x.shape[-dims - 1]}; the axes are (batch, channels, *space)"
        )
    shaped(weight.shape[:1], bias=bias)


def _filtered(patches: Array, filters: Array, groups: int) -> Array:
    count, dims = len(filters), filters.ndim - 2
    if groups == 1:
        return contract(patches, filters, labels=_LABELS[dims])
    if groups == count == patches.shape[-1]:  # each channel has one filter of its own
        filters = packed(np.moveaxis(filters[..., 0], 0, -1))
        return contract(patches, filters, labels=_DEPTHWISE[dims])
    patches = patches.reshape(*patches.shape[:-1], groups, filters.shape[-1])
    filters = filters.reshape(groups, -1, *filters.shape[1:])
    y = contract(patches, filters, labels=_GROUPED[dims])
    return y.reshape(*y.shape[:-2], count)


def _convolve(
    dims: int,
    x: Array,
    weight: Array,
    bias: Array,
    stride: Size,
    padding: Size | str,
    dilation: Size,
    groups: int,
    padding_mode: str = "zeros",
) -> Array:
    x, weight, bias = asarray(x), asarray(weight), optional(bias)
    images = channels_last(x, dims)
    _check(dims, x, weight, bias, groups)
    kernel = weight.shape[2:]
    stride, dilation = per_axis("stride", stride, dims), per_axis("dilation", dilation, dims)
    margins, filters = _margins(padding, kernel, stride, dilation), channels_last(weight, dims)

    def convolved(images: Array) -> Array:
        patches = slide(pad(packed(images), margins, padding_mode), kernel, stride, dilation)
        y = _filtered(patches, filters, groups)
        return packed(y if bias is None else y + bias)

    return channels_first(in_pieces(convolved, images, math.prod(kernel) // math.prod(stride)), x)


def conv1d(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` along one axis: `x` is (batch, channels, length)."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: Array,
    weight: Array,
    bias: Array = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Array:
    """y[n, f, i, j] = bias[f] + Σ weight[f, c, u, v] · x[n, c, i + u, j + v].

    Args:
        x: images, (batch, channels, height, width), or one image.
        weight: filters, (filters, channels / groups, height, width). They are not flipped.
        bias: one number for each filter.
        stride: the step from one window to the next.
        padding: how many zeros to add on each side; "valid" adds none, "same" keeps the size.
        dilation: the step from one entry of a window to the next.
        groups: cuts channels and filters into this many separate convolutions.
    """
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups)


class _Conv(Module):
    dims: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: Any = None,
    ) -> None:
        positive(in_channels=in_channels, out_channels=out_channels, groups=groups)
        one_of("padding_mode", padding_mode, "zeros", "reflect", "replicate", "circular")
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide both {in_channels=} and {out_channels=}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis("kernel_size", kernel_size, self.dims)
        self.stride = per_axis("stride", stride, self.dims)
        self.dilation = per_axis("dilation", dilation, self.dims)
        self.padding, self.padding_mode = padding, padding_mode
        _margins(padding, self.kernel_size, self.stride, self.dilation)  # fail now, not later
        window = (in_channels // groups, *self.kernel_size)
        self.weight = init.scaled((out_channels, *window), dtype, math.prod(window))
        self.bias = init.scaled((out_channels,), dtype, math.prod(window)) if bias else None

    def forward(self, x: Array) -> Array:
        # The graph keeps a copy of a plain array. Better of the image than of all its windows.
        x = as_tensor(like(x, self.weight))
        geometry = (self.stride, self.padding, self.dilation, self.groups, self.padding_mode)
        return _convolve(self.dims, x, self.weight, self.bias, *geometry)


class Conv1d(_Conv):
    """`conv1d` with learned filters. `padding_mode` is as for `Conv2d`."""

    dims = 1


class Conv2d(_Conv):
    """`conv2d` with learned filters. `padding_mode` is zeros, reflect, replicate or circular."""

    dims = 2
