"""Layer and batch normalisation: the same standardising, along different axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import Array, Box, Shape, asarray, times
from minigrad.nn import init
from minigrad.nn.arguments import like, optional, positive, shaped
from minigrad.nn.fused import Fused
from minigrad.nn.module import Module
from minigrad.ops.activations import floating
from minigrad.ops.reductions import summed
from minigrad.ops.shapes import as_shape
from minigrad.tensor import Tensor, detached


def _mean(x: Array, axis: Shape) -> Array:
    if x.dtype == np.float16:  # whose sums overflow early
        return np.mean(x, axis, keepdims=True)
    return summed(x, axis=axis, keepdims=True) / math.prod([x.shape[k] for k in axis])


def _moments(x: Array, axis: Shape) -> tuple[Array, Array, Array]:
    """The mean, the deviations from it, and the variance."""
    mean = _mean(x, axis)
    deviation = x - mean
    return mean, deviation, _mean(deviation * deviation, axis)


def _standardize(x: Array, axis: Shape, eps: float) -> Array:
    _, deviation, variance = _moments(x, axis)
    return deviation * (1 / np.sqrt(variance + eps))


def _standardize_rule(
    careful: bool, g: Array, z: Array, x: Array, axis: Shape, eps: float
) -> Array:
    """Shifting or stretching x leaves z alone, so g loses its parts along 1 and along z."""
    stretch = _mean(times(g, z, careful), axis)
    rest = g - _mean(g, axis) - times(stretch, z, careful)
    return times(rest, 1 / np.sqrt(_moments(x, axis)[2] + eps), careful)


standardized = Fused("standardize", _standardize, _standardize_rule)
"""(x − mean) / √(variance + eps) along axes."""


def _rescale(z: Array, weight: Array, bias: Array) -> Array:
    z = z if weight is None else z * weight
    return z if bias is None else z + bias


def _layer_norm(x: Array, shape: Shape, weight: Array, bias: Array, eps: float) -> Array:
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"layer norm over {shape} needs input that ends so, but got {x.shape}")
    shaped(shape, weight=weight, bias=bias)
    axis = tuple(range(x.ndim - len(shape), x.ndim))
    return _rescale(standardized(x, axis=axis, eps=float(eps)), weight, bias)


def layer_norm(x: Array, weight: Array = None, bias: Array = None, eps: float = 1e-5) -> Array:
    """Standardise each sample, then scale by `weight` and shift by `bias`.

    A sample is as many of the last axes as `weight` or `bias` has: with neither, the last one.
    """
    x, weight, bias = floating(x), optional(weight), optional(bias)
    if weight is not None and weight.dtype.kind != "f":
        raise TypeError("the call is layer_norm(x, weight, bias), with float weights and no shape")
    given = bias if weight is None else weight
    return _layer_norm(x, x.shape[-1:] if given is None else given.shape, weight, bias, eps)


class LayerNorm(Module):
    """`layer_norm` over the last axes, whose lengths are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape = shape = as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = init.parameter(shape, dtype, 1) if elementwise_affine else None
        self.bias = init.parameter(shape, dtype) if elementwise_affine and bias else None

    def forward(self, x: Array) -> Array:
        x = floating(x) if self.weight is None else like(x, self.weight)
        return _layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


def _track(running: Any, batch: Array, momentum: Array) -> None:
    """Move a running statistic towards the batch's."""
    if isinstance(batch, Box) and batch.level.rank > 0:
        raise RuntimeError(
            "batch normalisation cannot update its running statistics under vmap; call eval(), or "
            "use track_running_stats=False"
        )
    old = detached(running)
    new = like((1 - momentum) * old + momentum * batch.reshape(-1), old)
    if isinstance(running, Tensor) and running.level.rank >= 0:
        running.assign(new)
    else:
        running[...] = new


def batch_norm(
    x: Array,
    running_mean: Array = None,
    running_var: Array = None,
    weight: Array = None,
    bias: Array = None,
    training: bool = False,
    momentum: Array = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Standardise each channel of (batch, channels, ...), then scale and shift it.

    In `training` that uses the batch's own statistics, and moves the running ones, if given, a
    share `momentum` of the way towards them. Otherwise it uses the running ones.
    """
    x, weight, bias = floating(x), optional(weight), optional(bias)
    if x.ndim < 2:
        raise ValueError(f"batch norm takes (batch, channels, ...), but got shape {x.shape}")
    shaped(
        x.shape[1:2], running_mean=running_mean, running_var=running_var, weight=weight, bias=bias
    )
    tracked = [stat is not None for stat in (running_mean, running_var)]
    if not all(tracked) and (any(tracked) or not training):
        raise ValueError("batch norm needs both running statistics, or training=True and neither")

    def per_channel(v: Array) -> Array:
        return v if v is None or x.ndim == 2 else v.reshape(-1, *[1] * (x.ndim - 2))

    if not training:
        z = (x - per_channel(running_mean)) * per_channel(1 / np.sqrt(running_var + float(eps)))
        return _rescale(z, per_channel(weight), per_channel(bias))
    axis, n = (0, *range(2, x.ndim)), len(x) * math.prod(x.shape[2:])
    if n < 2:
        raise ValueError(
            f"batch norm needs two values or more in each channel, but got shape {x.shape}; call "
            "eval() to predict, or choose a batch size that leaves no last batch of one, nor under "
            "MPI a rank's share of one"
        )
    if all(tracked):
        mean, _, variance = _moments(detached(x), axis)
        _track(running_mean, mean, momentum)
        _track(running_var, variance * (n / (n - 1)), momentum)
    z = standardized(x, axis=axis, eps=float(eps))
    return _rescale(z, per_channel(weight), per_channel(bias))


class _BatchNorm(Module):
    ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        positive(num_features=num_features)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        ones, zeros = (init.parameter((num_features,), dtype, value) for value in (1, 0))
        self.weight = ones if affine else None
        self.bias = zeros if affine else None
        self.running_mean = zeros.detach() if track_running_stats else None
        self.running_var = ones.detach() if track_running_stats else None
        self.num_batches_tracked = Tensor(np.int64(0)) if track_running_stats else None

    def forward(self, x: Array) -> Array:
        own = self.running_mean if self.weight is None else self.weight
        x = floating(x) if own is None else like(x, own)
        if x.ndim not in self.ranks or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__} takes {' or '.join(map(str, self.ranks))} axes, (batch, "
                f"{self.num_features} channels, ...), but the input has shape {x.shape}"
            )
        mean, var, seen = self.running_mean, self.running_var, self.num_batches_tracked
        if seen is None or (self.training and not self.track_running_stats):
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        if not self.training:
            return batch_norm(x, mean, var, self.weight, self.bias, eps=self.eps)
        count = detached(seen) + 1
        momentum = 1 / count if self.momentum is None else self.momentum
        y = batch_norm(x, mean, var, self.weight, self.bias, True, momentum, self.eps)
        seen.assign(asarray(count))
        return y


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of (batch, channels) or (batch, channels, length).

    With `momentum=None`, the running statistics are the plain average over all batches so far.
    """

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for (batch, channels, height, width)."""

    ranks = (4,)
