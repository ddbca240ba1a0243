"""Solving, inverting and determinants, on stacks of matrices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from minigrad.core import Array, Arrays, Params, Primitive, Wanted, absorb, apply, asarray
from minigrad.ops.activations import floating
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import conjugated, stop_gradient
from minigrad.ops.routines.common import routine
from minigrad.ops.shapes import reshaped


class OnMatrices(Primitive):
    """An operation on each matrix of a stack. A matrix whose result is masked out stays out."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, batch=stacked, **options)

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        parts = super().vjp(g, out, args, params, wanted, careful)
        if not careful:
            return parts
        used = np.any(g != 0, tuple(range(args[0].ndim - 2, g.ndim)))[..., None, None]
        return [part if part is None else absorb(used, part) for part in parts]


def adjoint(a: Array) -> Array:
    """The conjugate transpose, Aᴴ."""
    return conjugated(a).mT


def as_matrices(a: Array, square: bool = True) -> Array:
    """`a` as a floating stack of matrices, or NumPy's error."""
    a = floating(a)
    if a.ndim < 2 or (square and a.shape[-1] != a.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise np.linalg.LinAlgError(f"expected {kind}, but got an array of shape {a.shape}")
    return a


def _solve_rule(g: Array, x: Array, a: Array, b: Array) -> tuple[Array, Array]:
    y = solution(a.mT, g)
    return -y @ x.mT, y


def _cofactors(a: Array) -> Array:
    """det(A) A⁻ᵀ, or where that is 0 · ∞, the same written in singular values with no division."""
    size = np.linalg.det(a)[..., None, None]
    if np.all(abs(size) > np.finfo(a.dtype).tiny):
        return size * np.linalg.inv(a).mT
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    found = np.linalg.det(u @ vh)[..., None, None] * np.conj(u * others[..., None, :] @ vh)
    return np.where(finite, found, np.nan)


def _cofactors_rule(g: Array, z: Array, a: Array) -> Array:
    """Σ gᵢⱼ Cᵢⱼ is a sum of determinants: for each i, that of A with row i taken from g."""
    is_row = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    each = cofactors(np.where(is_row, g[..., None, :, :], a[..., None, :, :]))
    return np.where(is_row, 0, each).sum(-3)


def _slogdet_rule(g: Array, z: Array, a: Array) -> Array:
    """d log det A = tr(A⁻¹ dA). Its real part moves the size, and its imaginary part the sign."""
    sign, weight = z[..., :1, None], np.real(g[..., 1:, None])
    if a.dtype.kind == "c":
        weight = weight + 1j * np.imag(g[..., :1, None] * sign)
    if type(a) is np.ndarray and sign.all():  # the usual case needs none of the care below
        return weight * inverse(a).mT
    regular = np.where(sign == 0, np.eye(a.shape[-1], dtype=a.dtype), a)
    return weight * np.where(sign == 0, np.nan, inverse(regular).mT)


solution = OnMatrices("solve", np.linalg.solve, joint=_solve_rule)
inverse = OnMatrices("inv", np.linalg.inv, lambda g, z, a: -z.mT @ g @ z.mT)
cofactors = OnMatrices("cofactors", _cofactors, _cofactors_rule)
determinant = OnMatrices("det", np.linalg.det, lambda g, z, a: g[..., None, None] * cofactors(a))
sign_and_log = OnMatrices("slogdet", lambda a: np.stack(np.linalg.slogdet(a), -1), _slogdet_rule)


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@routine("linalg.")
def solve(a: Array, b: Array) -> Array:
    a, b = as_matrices(a), asarray(b)
    if b.ndim == 1:
        column = apply(reshaped, (b,), {"shape": (1,) * (a.ndim - 2) + (len(b), 1)})
        return apply(reshaped, (solution(a, column),), {"shape": a.shape[:-1]})
    extra = a.ndim - b.ndim
    return solution(a[(None,) * -extra] if extra < 0 else a, b[(None,) * extra] if extra > 0 else b)


@routine("linalg.")
def inv(a: Array) -> Array:
    return inverse(as_matrices(a))


@routine("linalg.")
def det(a: Array) -> Array:
    """Its derivatives of every order are right at singular matrices too."""
    return determinant(as_matrices(a))


@routine("linalg.")
def slogdet(a: Array) -> SlogdetResult:
    both = sign_and_log(as_matrices(a))
    stack = (slice(None),) * (both.ndim - 1)
    if both.dtype.kind == "c":
        return SlogdetResult(both[(*stack, 0)], np.real(both[(*stack, 1)]))
    return SlogdetResult(stop_gradient(both)[(*stack, 0)], both[(*stack, 1)])
