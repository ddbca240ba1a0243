"""Products with a constant `scipy.sparse` matrix, and sparse linear systems."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import Array, Linear, Primitive, absorb, asarray, operation
from minigrad.ops.indexing import getitem
from minigrad.ops.interception import intercept


class Fixed:
    """A sparse matrix as the parameter of a primitive, which has to be hashable."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __repr__(self) -> str:
        return f"sparse{self.matrix.shape}"


def _multiply(x: Array, by: Fixed) -> Array:
    columns = x.reshape(len(x), math.prod(x.shape[1:]))
    return (by.matrix @ columns).reshape(by.matrix.shape[0], *x.shape[1:])


product: Linear = Linear(
    "sparse_matmul",
    _multiply,
    lambda g, z, x, by: product(g, by=Fixed(by.matrix.T)),
    batch=lambda op, args, mapped, by: np.moveaxis(op(np.moveaxis(args[0], 0, -1), by=by), -1, 0),
)
"""A sparse matrix, applied along the first axis of an array."""


@operation(name="sparse.matmul")
def matmul(a: Any, b: Any) -> Array:
    """`a @ b`, where one of the two is a constant sparse matrix."""
    is_left = hasattr(a, "tocsr")
    matrix, x = (a, asarray(b)) if is_left else (b.T, asarray(a))
    axis = -2 if is_left and x.ndim > 1 else -1
    if matrix.ndim != 2 or x.ndim == 0 or x.shape[axis] != matrix.shape[1]:
        raise ValueError(f"shapes {np.shape(a)} and {np.shape(b)} do not suit a sparse product")
    # A copy, so that a later change to the matrix changes no gradient.
    by = Fixed(matrix.tocsr(copy=True))
    return np.moveaxis(product(np.moveaxis(x, axis, 0), by=by), 0, axis)


def _solve(entries: Array, b: Array, rows: Array, columns: Array) -> Array:
    from scipy.sparse import csc_array, linalg

    dtype = np.result_type(entries, b, np.float32)
    matrix = csc_array((entries.astype(dtype), (rows, columns)), shape=(len(b), len(b)))
    return linalg.splu(matrix).solve(b.astype(dtype))


def _solve_rule(g: Array, x: Array, entries: Array, b: Array, *places: Array) -> list[Array]:
    rows, columns = places
    y = solution(entries, g, columns, rows)
    pull = getitem(y, rows)
    pairs = absorb(pull, -pull * getitem(x, columns))
    return [pairs.sum(tuple(range(1, x.ndim))), y, None, None]


solution = Primitive("spsolve", _solve, joint=_solve_rule)


@operation(name="sparse.spsolve")
def spsolve(A: Any, b: Array, permc_spec: Any = None, use_umfpack: bool = True) -> Array:
    """The x with A x = b.

    `A` is a sparse matrix or, for a gradient in its entries too, `(entries, (rows, columns))`.
    """
    b = asarray(b)
    if hasattr(A, "tocoo"):
        if A.shape != b.shape[:1] * 2:
            raise ValueError(f"a system of shape {A.shape} does not suit a b of shape {b.shape}")
        A = A.tocoo()
        A = A.data, (A.row, A.col)
    entries, (rows, columns) = A
    b = b[:, 0] if b.shape[1:] == (1,) else b  # as SciPy does
    return solution(asarray(entries), b, asarray(rows), asarray(columns))


# All formats inherit these methods. For the older classes, `*` is the matrix product too.
_PRODUCTS = ("csr_array.__matmul__", "coo_array.dot", "csr_matrix.__mul__")
intercept("scipy.sparse", dict.fromkeys(_PRODUCTS, matmul))
intercept("scipy.sparse.linalg", {"spsolve": spsolve})
