"""Activation layers. `inplace` is accepted as PyTorch spells it, and changes nothing."""

from __future__ import annotations

from minigrad.core import Array
from minigrad.nn.module import Module
from minigrad.ops.activations import relu, sigmoid
from minigrad.ops.elementwise import tanh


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
        pass

    def forward(self, x: Array) -> Array:
        return relu(x)
