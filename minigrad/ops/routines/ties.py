"""Repeated eigenvalues and singular values, at which a decomposition has no derivative.

A function such as V log(Λ) Vᵀ is smooth there, but the chain rule through V and Λ meets 0 / 0.
Where the gradient of V happens to vanish, the result would be finite and wrong. So once the vectors
are used, a gradient through a repeated value is made NaN, which shows.
"""

from __future__ import annotations

import numpy as np

from minigrad.core import Array, Primitive, times
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import gate


def gaps(row: Array) -> Array:
    """λⱼ − λᵢ. A gap that is mere rounding is 0: to divide by it gives noise that looks right."""
    gap = row - row.mT
    rounding = 8 * np.finfo(row.dtype).eps * np.max(abs(row), -1, keepdims=True, initial=0)
    return gate(gap, abs(gap) > rounding)


def _tagged_rule(g: Array, z: Array, row: Array) -> Array:
    g, used = g[..., :1, :], np.isinf(g[..., 1:, :])
    is_repeated = np.sum(gaps(row) == 0, -2, keepdims=True) > 1
    return times(g, np.where(used & is_repeated, np.nan, 1))


# The tag is a row of zeros. The vectors send it an infinite gradient, to tell that they were used.
tagged = Primitive(
    "tagged",
    lambda row: np.concatenate([row, np.zeros_like(row)], -2),
    _tagged_rule,
    batch=stacked,
)
reported = Primitive(
    "reported",
    lambda vectors, tag: vectors + tag,
    lambda g, z, vectors, tag: g,
    lambda g, z, vectors, tag: np.full(tag.shape, np.inf, tag.dtype),
    transparent=True,
)


def watched(row: Array, *vectors: Array) -> tuple[Array, ...]:
    """The values, given as a row, and the matrices of their vectors."""
    pair = tagged(row)
    return pair[..., 0, :], *(reported(v, pair[..., 1:, :]) for v in vectors)
