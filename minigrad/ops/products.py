"""Sums of products. All are one bilinear operation, told apart by how they label their axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

import minigrad.ops.kernels as kernels
from minigrad.core import (
    Array,
    Arrays,
    Params,
    Primitive,
    Shape,
    Wanted,
    apply,
    asarray,
    may_have_nan,
    operand,
    operation,
)

Labels: TypeAlias = tuple[Sequence[Any], Sequence[Any], Sequence[Any]]
"""A label for each axis of a, b and the result, as in einsum: ("ij", "jk", "ik").

No label repeats within one array, and one that only a single array has marks an axis of length 1.
"""


class Product(Primitive):
    """A contraction of two arrays, whose `labels(a_shape, b_shape, **params)` say which.

    Its transpose in either argument is again a contraction, with the labels in other roles.
    """

    differentiable = True

    def __init__(
        self, name: str, impl: Callable[..., Array], labels: Callable[..., Labels]
    ) -> None:
        super().__init__(name, impl)
        self.labels = labels

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        a, b = args
        la, lb, lz = self.labels(a.shape, b.shape, **params)
        times = _contract if type(g) is type(a) is type(b) is np.ndarray else contract
        return (
            times(g, b, labels=(lz, lb, la), absorbing=careful) if wanted[0] else None,
            times(g, a, labels=(lz, la, lb), absorbing=careful) if wanted[1] else None,
        )


@lru_cache(maxsize=1024)
def _as_matmul(labels: Labels, a_shape: Shape, b_shape: Shape) -> Callable[..., Array]:
    """Arrange a contraction as (batch, m, k) @ (batch, k, n)."""
    la, lb, lz = labels
    length = dict(zip(la, a_shape)) | dict(zip(lb, b_shape))
    if any(length[label] != n for label, n in zip(la, a_shape)):
        raise ValueError(f"shapes {a_shape} and {b_shape} do not match along their shared axes")
    batch = [label for label in lz if label in la and label in lb]
    m = [label for label in lz if label in la and label not in lb]
    n = [label for label in lz if label in lb and label not in la]
    k = [label for label in la if label in lb and label not in lz]
    if batch and la[-1] == lb[-1] == lz[-1] and not (m and n) and set(lz) <= length.keys():
        # Many thin products that lie interleaved in memory. BLAS would need them copied apart.
        ia, ib, iz = ([list(length).index(label) for label in own] for own in labels)
        return lambda a, b: np.einsum(a, ia, b, ib, iz)
    if m and n and lz.index(n[-1]) < lz.index(m[-1]):  # so that the result comes out contiguous
        swapped = _as_matmul((lb, la, lz), b_shape, a_shape)
        return lambda a, b: swapped(b, a)
    ranks = (len(la) - 1, len(lb) - 1, len(lz))
    if len(k) == 1 and max(len(m), len(n)) <= 1 and ranks == (len(m), len(n), len(m + n)):
        turn_a, turn_b = la[-1] != k[0], lb[0] != k[0]  # matrices and vectors need no more
        return lambda a, b: np.matmul(a.T if turn_a else a, b.T if turn_b else b)

    def layout(own: Sequence[Any], rows: list[Any], columns: list[Any]) -> kernels.Layout:
        order = batch + rows + columns
        axes = [own.index(label) for label in [x for x in own if x not in order] + order]
        groups = [[label] for label in batch] + [rows, columns]
        return tuple(axes), tuple(math.prod(length[x] for x in group) for group in groups)

    def arranged(own: Sequence[Any], rows: list[Any], columns: list[Any]) -> Callable[..., Array]:
        return partial(kernels.matrices, layout(own, rows, columns), layout(own, columns, rows))

    as_a, as_b = arranged(la, m, k), arranged(lb, k, n)
    made = batch + m + n + [label for label in lz if label not in length]
    z_shape, z_axes = [length.get(x, 1) for x in made], [made.index(x) for x in lz]
    # With nothing to sum over, broadcasting is much faster than matmul.
    times = np.matmul if k else np.multiply

    def run(a: Array, b: Array) -> Array:
        z = times(as_a(a), as_b(b))
        return z.reshape(z_shape).transpose(z_axes)[()]

    return run


def _contract(a: Array, b: Array, labels: Labels, absorbing: bool = False) -> Array:
    run = _as_matmul(labels, a.shape, b.shape)
    z = run(a, b)
    if not absorbing or not may_have_nan(z):
        return z

    def meets(x: Array, y: Array) -> Array:
        return run(x.astype(np.float32), y.astype(np.float32)) > 0

    # Sum the finite part of b, then add the infinities and NaNs that meet a nonzero entry of a.
    mended = run(a, np.where(np.isfinite(b), b, 0))
    for infinity in (np.inf, -np.inf):
        reached = meets(a > 0, b == infinity) | meets(a < 0, b == -infinity)
        mended = np.where(reached, mended + infinity, mended)
    repaired = np.isnan(z) & ~meets(a != 0, np.isnan(b))
    return asarray(np.where(repaired, mended, z))[()]


contract: Product = Product("contract", _contract, lambda a, b, labels, absorbing=False: labels)
"""einsum of two arrays. When `absorbing`, a zero in the first cancels ∞ or NaN in the second."""


@lru_cache(maxsize=1024)
def _matmul_labels(a: Shape, b: Shape) -> Labels:
    batch = np.broadcast_shapes(a[:-2], b[:-2])

    def leading(shape: Shape, name: str) -> tuple[Any, ...]:
        axes = range(-len(shape[:-2]), 0)
        return tuple(k if shape[k - 2] == batch[k] else (name, k) for k in axes)

    m, n = ("m",) * (len(a) > 1), ("n",) * (len(b) > 1)
    return (
        (*leading(a, "a"), *m, "k"),
        (*leading(b, "b"), "k", *n),
        (*range(-len(batch), 0), *m, *n),
    )


def _matmul(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:  # one large product, where NumPy would loop over small ones
        return _contract(a, b, _matmul_labels(a.shape, b.shape))
    return np.matmul(a, b)


matrix_product = Product("matmul", _matmul, _matmul_labels)


@operation(np.matmul, fresh=True)
def matmul(a: Array, b: Array) -> Array:
    """The matrix product `a @ b`, of any ranks."""
    return apply(matrix_product, (asarray(a), asarray(b)), {})


@operation(np.dot)
def dot(a: Array, b: Array) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    a, b = operand(a), operand(b)
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return asarray(a) * asarray(b)
    if b.ndim <= 2:
        return matmul(a, b)
    rows, stacks = range(a.ndim - 1), range(-b.ndim + 2, 0)
    return contract(a, b, labels=((*rows, "k"), (*stacks, "k", "n"), (*rows, *stacks, "n")))
