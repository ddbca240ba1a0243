"""`einsum`, and the products that are special cases of it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.core import Array, asarray
from minigrad.ops.elementwise import conjugated
from minigrad.ops.products import contract
from minigrad.ops.routines.common import routine
from minigrad.ops.shapes import as_shape

Term: TypeAlias = tuple[Array, list[int]]
"""An array, and a label for each of its axes. The axes under an ellipsis count up to -1."""


def _letters(subscripts: str) -> list[Any]:
    text = subscripts.replace(" ", "").replace("...", "…")
    if not all(c == "…" or (c.isascii() and c.isalpha()) for c in text):
        raise ValueError(f"einsum's subscripts are letters and '...', but got {subscripts!r}")
    return [... if c == "…" else ord(c) for c in text]


def _spelled_out(labels: Sequence[Any], hidden: int) -> list[int]:
    return [k for label in labels for k in (range(-hidden, 0) if label is ... else [label])]


def _parse(operands: Sequence[Any]) -> tuple[list[Term], list[int]]:
    """Either of einsum's two notations, as terms and the labels of the result."""
    if isinstance(operands[0], str):
        left, arrow, right = operands[0].partition("->")
        arrays, inputs = operands[1:], [_letters(term) for term in left.split(",")]
        output = _letters(right) if arrow else None
    else:
        arrays, inputs = operands[:-1:2], list(operands[1::2])
        output = operands[-1] if len(operands) % 2 else None
    if len(arrays) != len(inputs):
        raise ValueError(f"einsum got {len(arrays)} arrays, but subscripts for {len(inputs)}")
    arrays = [asarray(a) for a in arrays]
    terms = [(a, _spelled_out(own, a.ndim - len(own) + 1)) for a, own in zip(arrays, inputs)]
    if any(a.ndim != len(labels) for a, labels in terms):
        raise ValueError(f"einsum's subscripts do not suit the shapes {[a.shape for a in arrays]}")
    used = [label for _, labels in terms for label in labels]
    hidden = -min([0, *used])
    if output is None:
        output = [..., *sorted(k for k in used if k >= 0 and used.count(k) == 1)]
    result = _spelled_out(output, hidden)
    if len(set(result) & set(used)) != len(result) or (hidden and ... not in output):
        raise ValueError("einsum's result must keep '...', and name only the inputs' axes, once")
    return terms, result


def _simplified(term: Term, length: dict[int, int], needed: set[int]) -> Term:
    """Take the diagonals of repeated labels, and drop axes that broadcast or that none needs."""
    a, labels = term
    while repeated := [k for k in labels if labels.count(k) > 1]:
        i, j = [axis for axis, k in enumerate(labels) if k == repeated[0]][:2]
        if a.shape[i] != a.shape[j]:
            raise ValueError(f"einsum cannot take a diagonal of lengths {a.shape[i]}, {a.shape[j]}")
        a = np.diagonal(a, 0, i, j)
        labels = [k for axis, k in enumerate(labels) if axis not in (i, j)] + repeated[:1]
    kept = [k for k, n in zip(labels, a.shape) if k in needed and n == length[k]]
    if dropped := tuple(axis for axis, k in enumerate(labels) if k not in kept):
        a = np.sum(a, dropped, a.dtype)
    return a, kept


def _needed(terms: Sequence[Term], without: Sequence[int], result: Sequence[int]) -> set[int]:
    return set(result).union(*[labels for k, (_, labels) in enumerate(terms) if k not in without])


@routine(view=True)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Array:
    """Whatever `optimize` says, the pair with the smallest product is always contracted first."""
    terms, result = _parse(operands)
    dtype = np.result_type(*[a.dtype for a, _ in terms]) if dtype is None else dtype
    length: dict[int, int] = {}
    for a, labels in terms:
        for k, n in zip(labels, a.shape):
            (length[k],) = np.broadcast_shapes(length.get(k, 1), n)
    terms = [(a.astype(dtype, copy=False), labels) for a, labels in terms]
    for k in 2 * list(range(len(terms))):  # twice: dropping a broadcast axis can free its partner
        terms[k] = _simplified(terms[k], length, _needed(terms, [k], result))

    def survivors(pair: tuple[int, int]) -> list[int]:
        if len(terms) == 2:
            return result
        needed = _needed(terms, pair, result)
        return [k for k in dict.fromkeys(terms[pair[0]][1] + terms[pair[1]][1]) if k in needed]

    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        i, j = min(pairs, key=lambda pair: math.prod(length[k] for k in survivors(pair)))
        lz, (b, lb), (a, la) = survivors((i, j)), terms.pop(j), terms.pop(i)
        terms.append((contract(a, b, labels=(tuple(la), tuple(lb), tuple(lz))), lz))
    a, labels = terms[0]
    return a if labels == result else a.transpose([labels.index(k) for k in result])


@routine("", "linalg.")
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = asarray(a), asarray(b)
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = (normalize_axis_tuple(as_shape(k), x.ndim) for k, x in zip(pair, (a, b)))
    partner = dict(zip(of_b, of_a, strict=True))
    la, lb = tuple(range(a.ndim)), tuple(partner.get(k, a.ndim + k) for k in range(b.ndim))
    return contract(a, b, labels=(la, lb, tuple(k for k in la + lb if k not in of_a)))


@routine()
def inner(a: Array, b: Array) -> Array:
    a, b = asarray(a), asarray(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@routine("", "linalg.")
def outer(a: Array, b: Array) -> Array:
    return asarray(a).ravel()[:, None] * asarray(b).ravel()


@routine()
def vdot(a: Array, b: Array) -> Array:
    return conjugated(asarray(a).ravel()) @ asarray(b).ravel()


@routine("", "linalg.")
def vecdot(x1: Array, x2: Array, *, axis: int = -1, keepdims: bool = False) -> Array:
    x1, x2 = (np.moveaxis(asarray(x), axis, -1) for x in (x1, x2))
    z = vecmat(x1, x2[..., None])
    return np.moveaxis(z, -1, axis) if keepdims else z[..., 0][()]


@routine()
def matvec(x1: Array, x2: Array) -> Array:
    return (asarray(x1) @ asarray(x2)[..., None])[..., 0]


@routine()
def vecmat(x1: Array, x2: Array) -> Array:
    return (conjugated(asarray(x1))[..., None, :] @ asarray(x2))[..., 0, :]


@routine()
def kron(a: Array, b: Array) -> Array:
    a, b = asarray(a), asarray(b)
    pairs = list(itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    a = a.reshape([k for m, _ in pairs for k in (m, 1)])
    b = b.reshape([k for _, n in pairs for k in (1, n)])
    return (a * b).reshape([m * n for m, n in pairs])


@routine("", "linalg.")
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = list(np.moveaxis(asarray(a), axisa, 0)), list(np.moveaxis(asarray(b), axisb, 0))
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross needs 2 or 3 components, but got {len(u)} and {len(v)}")
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    u, v = [*u, 0], [*v, 0]
    return np.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z], axisc)
