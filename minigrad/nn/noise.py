"""Dropout."""

from __future__ import annotations

from minigrad import random
from minigrad.core import Array, Shape, asarray
from minigrad.nn.arguments import fraction, result
from minigrad.nn.module import Module
from minigrad.ops.activations import floating
from minigrad.ops.elementwise import gate


def _drop(x: Array, p: float, training: bool, draws: Shape) -> Array:
    fraction(p=p)
    if not training or p == 0:
        return x
    kept = gate(floating(x), random.bernoulli(1 - float(p), draws))
    return kept if p == 1 else kept * (1 / (1 - float(p)))


def dropout(x: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """Zero each entry with probability `p`, and scale the rest up so that the mean is kept."""
    x = asarray(x)
    return result(_drop(x, p, training, x.shape), x, inplace)


def dropout2d(x: Array, p: float = 0.5, training: bool = True, inplace: bool = False) -> Array:
    """`dropout` of whole channels of (batch, channels, height, width)."""
    x = asarray(x)
    if x.ndim != 4:
        raise ValueError(f"dropout2d takes (batch, channels, height, width), but got {x.shape}")
    return result(_drop(x, p, training, (*x.shape[:2], 1, 1)), x, inplace)


class Dropout(Module):
    """`dropout` in training; after `eval()`, nothing."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        fraction(p=p)
        self.p, self.inplace = p, inplace

    def forward(self, x: Array) -> Array:
        return dropout(x, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """`dropout2d` in training; after `eval()`, nothing."""

    def forward(self, x: Array) -> Array:
        return dropout2d(x, self.p, self.training, self.inplace)
