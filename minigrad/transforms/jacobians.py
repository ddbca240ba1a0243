"""Whole matrices of derivatives: `jvp` or `vjp` on all unit vectors at once, by `vmap`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, OpaqueError, asarray
from minigrad.ops.shapes import end_to_end
from minigrad.transforms.boundary import has_tensors, leave, select_arguments
from minigrad.transforms.forward import jvp
from minigrad.transforms.inherit import inherits_jit
from minigrad.transforms.reverse import grad, vjp
from minigrad.transforms.trees import Structure, flatten, unflatten
from minigrad.transforms.vectorize import vmap

Blocks = tuple[list[list[Array]], Structure, list[Any]]
"""∂(result i)/∂(argument j) at [i][j], the structure of the results, and the aux if any."""


def _spans(arrays: Sequence[Array]) -> list[slice]:
    """Where each array lies if all are flattened and joined."""
    return end_to_end(x.size for x in arrays)


def _basis(arrays: Sequence[Array]) -> list[Array]:
    """The unit vectors of all entries of the arrays together, cut into one batch for each."""
    total = sum(x.size for x in arrays)
    return [
        np.eye(total, x.size, -span.start, x.dtype).reshape(total, *x.shape)
        for x, span in zip(arrays, _spans(arrays))
    ]


def _by_columns(
    f: Callable[..., Any], primals: list[Any], has_aux: bool, symmetric: bool = False
) -> Blocks:
    leaves, in_tree = flatten(primals)
    inputs, aux = [asarray(x) for x in leaves], list[Any]()

    def column(*tangents: Array) -> Any:
        _, rates, *aux[:] = jvp(f, primals, unflatten(in_tree, tangents), has_aux)
        return rates

    def block(columns: Array, x: Array, span: slice) -> Array:
        columns, shape = columns if len(inputs) == 1 else columns[span], columns.shape[1:] + x.shape
        # The columns of a symmetric block can serve as its rows, which spares a transposition.
        place = columns.ndim - 1 - (x.ndim if symmetric and len(inputs) == 1 else 0)
        columns = np.moveaxis(columns, 0, place) if place else columns
        columns = columns if columns.shape == shape else columns.reshape(shape)
        return columns if columns.dtype.kind == "c" else columns.astype(x.dtype, copy=False)

    outputs, out_tree = flatten(vmap(column)(*_basis(inputs)))
    spans = _spans(inputs)
    return [[block(y, x, span) for x, span in zip(inputs, spans)] for y in outputs], out_tree, aux


def _by_rows(value: Any, pull_back: Callable[..., Any], aux: list[Any]) -> Blocks:
    outputs, out_tree = flatten(value)

    def row(*cotangents: Array) -> list[Array]:
        return flatten(pull_back(unflatten(out_tree, cotangents)))[0]

    basis = _basis(outputs)
    if [y.shape for y in outputs] == [()]:  # a gradient needs no batch
        return [row(basis[0][0])], out_tree, aux
    try:
        rows = vmap(row)(*basis)
    except OpaqueError:  # a custom rule that only takes plain arrays
        rows = [np.stack(parts) for parts in zip(*map(row, *basis))]
    blocks = [
        [g[span].reshape(y.shape + g.shape[1:]) for g in rows]
        for y, span in zip(outputs, _spans(outputs))
    ]
    return blocks, out_tree, aux


def _by_fewest(f: Callable[..., Any], primals: list[Any], has_aux: bool) -> Blocks:
    value, pull_back, *aux = vjp(f, *primals, has_aux=has_aux)
    inputs, outputs = [asarray(x) for x in flatten(primals)[0]], flatten(value)[0]
    from_complex, to_complex = (any(x.dtype.kind == "c" for x in xs) for xs in (inputs, outputs))
    if from_complex and to_complex:
        raise TypeError(
            "a function from complex to complex numbers has no single Jacobian in general; "
            "take the real and imaginary parts as separate arguments"
        )
    if to_complex:
        return _by_columns(f, primals, has_aux)
    if not from_complex and 0 < sum(x.size for x in inputs) < sum(y.size for y in outputs):
        with contextlib.suppress(OpaqueError):  # a custom rule that cannot be transposed
            return _by_columns(f, primals, has_aux)
    return _by_rows(value, pull_back, aux)


def _matrix(
    blocks_of: Callable[..., Blocks],
    f: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
) -> Callable[..., Any]:
    @functools.wraps(f, updated=())
    def matrix(*args: Any, **kwargs: Any) -> Any:
        partial, primal = select_arguments(f, argnums, args, kwargs)
        blocks, out_tree, aux = blocks_of(partial, [primal], has_aux)
        inputs, in_tree = flatten(primal)
        tensors = has_tensors(inputs)
        rows = [unflatten(in_tree, [leave(block, tensors) for block in row]) for row in blocks]
        if not has_aux:
            return unflatten(out_tree, rows)
        extras, aux_tree = flatten(aux[0])
        extras = [leave(y, tensors) if has_tensors([y]) else y for y in extras]
        return unflatten(out_tree, rows), unflatten(aux_tree, extras)

    return matrix


@inherits_jit
def jacobian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns ∂f/∂x, of shape `f(x).shape + x.shape`.

    It works by columns (forward mode) if there are fewer of those than rows, and else by rows.
    """
    return _matrix(_by_fewest, f, argnums, has_aux)


@inherits_jit
def hessian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the second derivatives, of shape `f(x).shape + 2 * x.shape`."""
    return _matrix(_of_derivative, jacobian(f, argnums, has_aux), argnums, has_aux)


def _of_derivative(f: Callable[..., Any], primals: list[Any], has_aux: bool) -> Blocks:
    if any(asarray(x).dtype.kind == "c" for x in flatten(primals)[0]):
        raise TypeError("hessian needs real arguments; pass real and imaginary parts separately")
    return _by_columns(f, primals, has_aux, symmetric=True)


def hvp(f: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    """The Hessian of the number `f(x)` times a vector, at the cost of a few gradients.

    Call it as `hvp(f, x, v)`, or as `jvp` with a tuple of each. Several arguments give a tuple.
    """
    if not isinstance(primals, tuple):
        primals, tangents = (primals,), (tangents,)
    argnums = 0 if len(primals) == 1 else range(len(primals))
    return jvp(grad(f, argnums), primals, tangents)[1]
