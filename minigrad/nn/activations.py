"""Activations, as functions and as layers. With `inplace`, the input is given the result."""

from __future__ import annotations

import math

import numpy as np

from minigrad.core import Array, Elementwise
from minigrad.nn.arguments import one_of, result
from minigrad.nn.module import Module
from minigrad.ops import activations as ops
from minigrad.ops.activations import floating, sigmoid
from minigrad.ops.elementwise import gate, tanh, where
from minigrad.ops.erf import erf
from minigrad.ops.kernels import within


def _leak(y: Array, x: Array, slope: float) -> Array:
    """`y` where x > 0, and slope · y elsewhere. Two gates are quicker than one `where`."""
    positive = x > 0
    if 0 < slope < 1:
        return y * within(positive.astype(x.dtype), slope, np.inf)
    return gate(y, positive) + slope * gate(y, np.logical_not(positive))


_leaky = Elementwise(
    "leaky_relu",
    lambda x, slope: _leak(x, x, slope),
    lambda g, z, x, slope: _leak(g, x, slope),
    transparent=True,
    bounded=True,
)

_normal_cdf = Elementwise(
    "normal_cdf",
    lambda x: 0.5 * erf(x * math.sqrt(0.5)) + 0.5,
    lambda g, z, x: g * (np.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5),
    transparent=True,
)
"""Φ(x). As a node of its own it is saved, so the backward pass of x · Φ(x) needs no second erf."""


def relu(x: Array, inplace: bool = False) -> Array:
    """max(x, 0)."""
    return result(ops.relu(x), x, inplace)


def leaky_relu(x: Array, negative_slope: float = 0.01, inplace: bool = False) -> Array:
    """x above 0, and negative_slope · x from 0 down."""
    y = _leaky(floating(x), slope=float(negative_slope)) if negative_slope else ops.relu(x)
    return result(y, x, inplace)


def elu(x: Array, alpha: float = 1.0, inplace: bool = False) -> Array:
    """x above 0, and alpha · (eˣ − 1) from 0 down."""
    z = floating(x)
    positive = z > 0
    return result(where(positive, z, float(alpha) * np.expm1(where(positive, 0, z))), x, inplace)


def gelu(x: Array, approximate: str = "none") -> Array:
    """x · Φ(x), where Φ is the standard normal distribution function, or its "tanh" likeness."""
    one_of("approximate", approximate, "none", "tanh")
    x = floating(x)
    if approximate == "none":
        return x * _normal_cdf(x)
    return x * (0.5 * tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)) + 0.5)


def silu(x: Array, inplace: bool = False) -> Array:
    """x · σ(x), also called swish."""
    z = floating(x)
    return result(z * sigmoid(z), x, inplace)


def softplus(x: Array, beta: float = 1.0) -> Array:
    """ln(1 + exp(beta · x)) / beta: a smooth ReLU."""
    return ops.softplus(x) if beta == 1 else ops.softplus(floating(x) * float(beta)) / float(beta)


def softmax(x: Array, dim: int = -1) -> Array:
    """eˣ / Σ eˣ along an axis."""
    return ops.softmax(x, dim)


def log_softmax(x: Array, dim: int = -1) -> Array:
    """x − ln Σ eˣ along an axis."""
    return ops.log_softmax(x, dim)


class Sigmoid(Module):
    """σ(x) = 1 / (1 + e⁻ˣ)."""

    def forward(self, x: Array) -> Array:
        return sigmoid(x)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, x: Array) -> Array:
        return tanh(x)


class ReLU(Module):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, x: Array) -> Array:
        return relu(x, self.inplace)


class LeakyReLU(Module):
    """`leaky_relu` as a layer."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, x: Array) -> Array:
        return leaky_relu(x, self.negative_slope, self.inplace)


class ELU(Module):
    """`elu` as a layer."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, x: Array) -> Array:
        return elu(x, self.alpha, self.inplace)


class GELU(Module):
    """`gelu` as a layer."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Array) -> Array:
        return gelu(x, self.approximate)


class SiLU(Module):
    """`silu` as a layer."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, x: Array) -> Array:
        return silu(x, self.inplace)


class Softplus(Module):
    """`softplus` as a layer."""

    def __init__(self, beta: float = 1.0) -> None:
        self.beta = beta

    def forward(self, x: Array) -> Array:
        return softplus(x, self.beta)


class _AlongAxis(Module):
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def _axis(self, x: Array) -> int:
        if self.dim is None and np.ndim(x) > 2:  # PyTorch guesses here, and not the last axis
            raise ValueError(f"{type(self).__name__} needs dim= for input of shape {np.shape(x)}")
        return -1 if self.dim is None else self.dim


class Softmax(_AlongAxis):
    """`softmax` as a layer. For a vector or a batch of vectors, `dim` may be left out."""

    def forward(self, x: Array) -> Array:
        return softmax(x, self._axis(x))


class LogSoftmax(_AlongAxis):
    """`log_softmax` as a layer. For a vector or a batch of vectors, `dim` may be left out."""

    def forward(self, x: Array) -> Array:
        return log_softmax(x, self._axis(x))
