"""Strategies for inputs at which finite differences can be trusted.

Hypothesis chooses and shrinks the shapes. The entries are in general position: its own floats seek
out zeros and ties, which is just where functions such as `abs` and `max` have no derivative.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from minigrad.core import Array, Shape
from minigrad.ops.shapes import as_shape


class Domain(NamedTuple):
    """The interval from which entries are drawn."""

    low: float
    high: float


REAL = Domain(-2.0, 2.0)
POSITIVE = Domain(0.2, 3.0)
UNIT = Domain(-0.9, 0.9)

# One generator serves a whole example, so that no two of its arrays have an entry in common.
_generators = st.shared(st.integers(0, 2**32).map(np.random.default_rng), key="minigrad")


def shapes(
    min_dims: int = 0, max_dims: int = 3, min_side: int = 1, max_side: int = 3
) -> st.SearchStrategy[Shape]:
    """Small shapes."""
    return hnp.array_shapes(
        min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    domain: tuple[float, float] = REAL,
    dtype: Any = np.float64,
) -> Array:
    """Arrays of a given or drawn shape. Both parts of a complex entry lie in the domain."""
    shape = shapes() if shape is None else shape
    size = draw(shape) if isinstance(shape, st.SearchStrategy) else as_shape(shape)
    real, imaginary = draw(_generators).uniform(*domain, (2, *size))
    return np.array(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


@st.composite
def broadcastable_arrays(
    draw: st.DrawFn, *domains: tuple[float, float], dtype: Any = np.float64
) -> tuple[Array, ...]:
    """One array for each domain, in shapes that broadcast together."""
    whole, found = draw(shapes()), []
    for domain in domains:
        kept = whole[draw(st.sampled_from([0, *range(len(whole) + 1)])) :]
        shape = tuple(draw(st.sampled_from([n, n, 1])) for n in kept)
        found.append(draw(arrays(shape, domain, dtype)))
    return tuple(found)


def axes(ndim: int, several: bool = True) -> st.SearchStrategy[Any]:
    """An `axis` argument: an integer of either sign or, with `several`, also None or a tuple."""
    single = st.integers(-ndim, ndim - 1) if ndim else st.nothing()
    return single | st.none() | hnp.valid_tuple_axes(ndim) if several else single


@st.composite
def matrices(
    draw: st.DrawFn,
    shape: Shape | None = None,
    positive_definite: bool = False,
    dtype: Any = np.float64,
) -> Array:
    """Matrices, or stacks of them, whose singular values are near 1 and well apart.

    They are square unless `shape` says otherwise.
    """
    if shape is None:
        shape = (*draw(shapes(max_dims=1, max_side=2)), *[draw(st.integers(1, 3))] * 2)
    u, s, vh = np.linalg.svd(draw(arrays(shape, REAL, dtype)), full_matrices=False)
    s = np.linspace(2, 0.5, s.shape[-1]) * draw(arrays(s.shape, (0.95, 1.05)))
    return ((u * s[..., None, :]) @ (u.mT.conj() if positive_definite else vh)).astype(dtype)
