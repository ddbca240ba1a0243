"""Losses on the distance from output to target. By default each is a mean over the batch."""

from __future__ import annotations

import numpy as np

from minigrad.core import Array, apply, times
from minigrad.nn.fused import Fused
from minigrad.nn.losses import divisor_of, paired, reduced
from minigrad.ops.kernels import LARGE, within
from minigrad.ops.reductions import summed


def _sum_of_squares(a: Array, y: Array, divisor: int) -> Array:
    d = a - y
    if type(d) is np.ndarray and d.size <= LARGE:  # a longer dot product would lose digits
        return np.vdot(d, d) / divisor
    return summed(d * d, axis=tuple(range(d.ndim)), keepdims=False) / divisor


def _squares(name: str) -> Fused:
    return Fused(
        name,
        _sum_of_squares,
        lambda careful, g, c, a, y, divisor: times(g * (2 / divisor), a - y, careful),
        lambda careful, g, c, a, y, divisor: times(g * (2 / divisor), y - a, careful),
    )


_quadratic, _squared_error = _squares("quadratic_cost"), _squares("mse_loss")


def quadratic_cost(output: Array, target: Array) -> Array:
    """C = 1/(2n) Σₓ ‖y(x) − a‖²: summed over outputs, averaged over the n samples of axis 0."""
    a, y = paired(output, target)
    return apply(_quadratic, (a, y), {"divisor": 2 * divisor_of((*y.shape, 1)[0], "mean")})


def mse_loss(output: Array, target: Array, *, reduction: str = "mean") -> Array:
    """(a − y)², averaged over all entries."""
    a, y = paired(output, target)
    divisor = divisor_of(y.size, reduction)
    return np.square(a - y) if reduction == "none" else _squared_error(a, y, divisor=divisor)


def l1_loss(output: Array, target: Array, *, reduction: str = "mean") -> Array:
    """|a − y|, averaged over all entries."""
    a, y = paired(output, target)
    return reduced(abs(a - y), reduction)


def _huber(d: Array, delta: float) -> Array:
    slope = within(d, -delta, delta)
    return slope * (d - slope / 2)


_bent = Fused(
    "huber", _huber, lambda careful, g, z, d, delta: times(g, within(d, -delta, delta), careful)
)


def huber_loss(output: Array, target: Array, reduction: str = "mean", delta: float = 1.0) -> Array:
    """d²/2 for an error d within ±delta, and a straight line beyond, so outliers pull less."""
    if not delta > 0:
        raise ValueError(f"delta must be positive, but is {delta}")
    a, y = paired(output, target)
    return reduced(_bent(a - y, delta=float(delta)), reduction)


def smooth_l1_loss(
    output: Array, target: Array, *, reduction: str = "mean", beta: float = 1.0
) -> Array:
    """The Huber loss with delta = beta, divided by beta: L1 with a rounded tip."""
    if beta == 0:
        return l1_loss(output, target, reduction=reduction)
    return huber_loss(output, target, reduction, beta) / beta
