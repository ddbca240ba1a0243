"""Matrix factorizations. A primitive has one result, so the factors are stacked and cut apart.

The rules here are written with conjugate transposes, as the literature gives them, and
`_from_adjoint` turns each into the plain transpose that the backward pass expects.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad.core import Array, Primitive, absorb
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import conjugated, gate
from minigrad.ops.routines.common import holds, routine, unsupported
from minigrad.ops.routines.matrices import OnMatrices, adjoint, as_matrices, solution
from minigrad.ops.routines.ties import gaps, watched


def _from_adjoint(name: str, impl: Callable[..., Array], rule: Callable[..., Array]) -> OnMatrices:
    return OnMatrices(name, impl, lambda g, *rest, **p: conjugated(rule(conjugated(g), *rest, **p)))


def _identity(a: Array) -> Array:
    return np.eye(a.shape[-1], dtype=bool)


def _diagonal(row: Array) -> Array:
    return gate(row, _identity(row))


def _half_lower(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    return np.tril(np.where(_identity(a), a / 2, a))


def _onto_triangle(g: Array, UPLO: str = "L") -> Array:
    """NumPy reads one triangle of a Hermitian matrix, so that one gets the whole gradient."""
    lower = _half_lower(g + adjoint(g))
    return lower if UPLO == "L" else adjoint(lower)


def _over(g: Array, divisor: Array) -> Array:
    """g / divisor. Repeated or zero values do no harm as long as their vectors are not used."""
    return absorb(g, g / divisor)


def _over_gaps(g: Array, row: Array) -> Array:
    """gᵢⱼ / (λⱼ − λᵢ) off the diagonal, and 0 on it."""
    return _over(gate(g, ~_identity(g)), np.where(_identity(g), 1, gaps(row)))


def _dots(a: Array, b: Array) -> Array:
    return np.sum(conjugated(a) * b, -2, keepdims=True)


def _fix_phase(g: Array, v: Array, turning: Array, pivot: Array) -> Array:
    """A complex vector's phase is chosen to keep its `pivot` entry real, so that entry turns it."""
    if v.dtype.kind != "c":
        return g
    is_pivot = np.arange(v.shape[-2])[:, None] == pivot
    is_pivot = is_pivot & (abs(v) > np.finfo(v.dtype).eps ** 0.5)
    return g - gate(1j * np.imag(turning) / np.where(is_pivot, v, 1), is_pivot)


def _under(values: Array, *factors: Array) -> Array:
    """One matrix whose first row is `values`."""
    return np.concatenate([values[..., None, :], *factors], -2)


def _cholesky_rule(g: Array, low: Array, a: Array) -> Array:
    left = solution(adjoint(low), _half_lower(adjoint(low) @ np.tril(g)))
    return _onto_triangle(solution(adjoint(low), adjoint(left)))


lower_factor = _from_adjoint("cholesky", np.linalg.cholesky, _cholesky_rule)


@routine("linalg.")
def cholesky(a: Array, *, upper: bool = False) -> Array:
    a = as_matrices(a)
    return adjoint(lower_factor(adjoint(a))) if upper else lower_factor(a)


# Eigenvalues


def _eigh_rule(g: Array, z: Array, a: Array, UPLO: str) -> Array:
    w, v, gw, gv = np.real(z[..., :1, :]), z[..., 1:, :], np.real(g[..., :1, :]), g[..., 1:, :]
    gv = _fix_phase(gv, v, _dots(v, gv), 0 if UPLO == "L" else a.shape[-1] - 1)
    inner = _diagonal(gw) + _over_gaps(adjoint(v) @ gv, w)
    return _onto_triangle(v @ inner @ adjoint(v), UPLO)


def _eigvalsh_rule(g: Array, w: Array, a: Array, UPLO: str) -> Array:
    v = eigh(a, UPLO).eigenvectors
    return _onto_triangle(v * g[..., None, :] @ adjoint(v), UPLO)


def _eig(a: Array) -> Array:
    return _under(*np.linalg.eig(a)).astype(np.result_type(a, 1j))


def _eig_rule(g: Array, z: Array, a: Array) -> Array:
    w, v, gw, gv = z[..., :1, :], z[..., 1:, :], g[..., :1, :], g[..., 1:, :]
    along_v = _dots(v, gv)
    # Each vector has length 1, and its largest entry is real (by rounding, so may be others').
    pivot = np.argmax(gate(abs(v), np.imag(v) == 0), -2, keepdims=True)
    gv = _fix_phase(gv - v * np.real(along_v), v, along_v, pivot)
    inner = _diagonal(gw) + _over_gaps(adjoint(v) @ gv, np.conjugate(w))
    return solution(adjoint(v), inner @ adjoint(v))


hermitian_pairs = _from_adjoint(
    "eigh", lambda a, UPLO: _under(*np.linalg.eigh(a, UPLO)), _eigh_rule
)
hermitian_values = _from_adjoint("eigvalsh", np.linalg.eigvalsh, _eigvalsh_rule)
general_pairs = _from_adjoint("eig", _eig, _eig_rule)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@routine("linalg.")
def eigh(a: Array, UPLO: str = "L") -> EigResult:
    z = hermitian_pairs(as_matrices(a), UPLO=UPLO.upper())
    return EigResult(*watched(np.real(z[..., :1, :]), z[..., 1:, :]))


@routine("linalg.")
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return hermitian_values(as_matrices(a), UPLO=UPLO.upper())


@routine("linalg.")
def eig(a: Array) -> EigResult:
    a = as_matrices(a)
    z = general_pairs(a)
    # Some releases of NumPy narrow the result to real numbers when they can.
    if np.isrealobj(np.linalg.eigvals(np.eye(1, dtype=a.dtype))) and holds(np.imag(z) == 0):
        z = np.real(z)
    return EigResult(*watched(z[..., :1, :], z[..., 1:, :]))


@routine("linalg.")
def eigvals(a: Array) -> Array:
    return eig(a).eigenvalues


# Orthogonal factors


def _reflection_signs(top: Array) -> Array:
    """Signs S that keep top − S far from singular: those of Householder's reflections."""
    work, signs = top.copy(), np.ones_like(top[..., :1, :])
    for k in range(top.shape[-1]):
        signs[..., 0, k] = np.where(work[..., k, k].real < 0, 1, -1)
        pivot = (work[..., k, k] - signs[..., 0, k])[..., None, None]
        work[..., k + 1 :, :] -= work[..., k + 1 :, k, None] * work[..., None, k, :] / pivot
    return signs


reflection_signs = Primitive("reflection_signs", _reflection_signs, batch=stacked)


def _completed(q: Array) -> Array:
    """Orthonormal columns, extended to a basis by a smooth formula, so that it has a derivative."""
    m, k = q.shape[-2:]
    if m == k:
        return q
    basis = np.eye(m, dtype=q.dtype)
    y = q * reflection_signs(q[..., :k, :]) - basis[:, :k]
    rest = basis[:, k:] + y @ solution(adjoint(y[..., :k, :]), adjoint(y[..., k:, :]))
    return np.concatenate([q, rest], -1)


def _qr_rule(g: Array, z: Array, a: Array) -> Array:
    (q, r), (gq, gr) = (np.split(x, [a.shape[-2]], -2) for x in (z, g))
    lower = _half_lower(r @ adjoint(np.triu(gr)) - adjoint(gq) @ q)
    return adjoint(solution(r, adjoint(gq + q @ (lower + adjoint(lower)))))


tall_qr = _from_adjoint("qr", lambda a: np.concatenate(np.linalg.qr(a), -2), _qr_rule)


class QRResult(NamedTuple):
    Q: Array
    R: Array


@routine("linalg.")
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported(f"qr with mode={mode!r}")
    a = as_matrices(a, square=False)
    m, n = a.shape[-2:]
    q, r = np.split(tall_qr(a[..., :m]), [m], -2)
    if n > m:
        r = np.concatenate([r, adjoint(q) @ a[..., m:]], -1)
    elif mode == "complete":
        q, r = _completed(q), np.pad(r, [(0, 0)] * (a.ndim - 2) + [(0, m - n), (0, 0)])
    return r if mode == "r" else QRResult(q, r)


def _svd(a: Array) -> Array:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    v = adjoint(vh)
    if a.dtype.kind == "c":  # LAPACK makes V's first row real for tall matrices; do so for all
        first = v[..., :1, :]
        phase = np.where(first.imag == 0, 1, np.sign(first.conj()))
        u, v = u * phase, v * phase
    return _under(s, u, v)


def _svd_rule(g: Array, z: Array, a: Array) -> Array:
    m, n = a.shape[-2:]
    (s, u, v), (gs, gu, gv) = (np.split(x, [1, 1 + m], -2) for x in (z, g))
    s, gv = np.real(s), _fix_phase(gv, v, _dots(u, gu) + _dots(v, gv), 0)
    ju, jv = adjoint(u) @ gu, adjoint(v) @ gv
    ku, kv = ju - adjoint(ju), jv - adjoint(jv)
    inner = _diagonal(gate(np.real(gs), s > 0))
    inner = inner + (_over_gaps(ku + kv, s) + _over(gate(ku - kv, ~_identity(s)), s + s.mT)) / 2
    if a.dtype.kind == "c":
        inner = inner + _over(gate(ku, _identity(s)), 2 * s)
    left = u @ inner + _over(gu - u @ ju, s) if m > n else u @ inner
    return left @ adjoint(v) + u @ adjoint(_over(gv - v @ jv, s)) if m < n else left @ adjoint(v)


def _svdvals_rule(g: Array, s: Array, a: Array) -> Array:
    u, _, vh = svd(a, full_matrices=False)
    return u * gate(g, s > 0)[..., None, :] @ vh


thin_svd = _from_adjoint("svd", _svd, _svd_rule)
singular_values = _from_adjoint("svdvals", np.linalg.svdvals, _svdvals_rule)


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def from_lower(a: Array) -> Array:
    """The Hermitian matrix that has the lower triangle of `a`."""
    return _half_lower(a) + adjoint(_half_lower(a))


@routine("linalg.")
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Where the vectors are not unique, they may be another valid choice than NumPy's."""
    a = as_matrices(a, square=hermitian)
    a = from_lower(a) if hermitian else a
    if not compute_uv:
        return singular_values(a)
    s, u, v = np.split(thin_svd(a), [1, 1 + a.shape[-2]], -2)
    s, u, v = watched(np.real(s), u, v)
    if full_matrices:
        u, v = _completed(u), _completed(v)
    return SVDResult(u, s, adjoint(v))


@routine("linalg.")
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)


def _pinv_rule(g: Array, z: Array, a: Array, rcond: float) -> Array:
    """Golub and Pereyra's formula, which holds as long as the rank stays the same."""
    zh, gh = adjoint(z), adjoint(g)
    if a.shape[-2] < a.shape[-1]:  # the brackets below keep the products small for a tall matrix
        return adjoint(_pinv_rule(gh, zh, adjoint(a), rcond))
    left, right = gh @ (z @ zh), zh @ (z @ gh)
    return left - a @ (z @ left) + right - right @ (z @ a) - zh @ (g @ zh)


pseudo_inverse = _from_adjoint("pinv", np.linalg.pinv, _pinv_rule)


@routine("linalg.")
def pinv(
    a: Array, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = 1e-15
) -> Array:
    a = as_matrices(a, square=hermitian)
    a = from_lower(a) if hermitian else a
    rounding = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    cutoff = rcond if rcond is not None else rounding if rtol is None else rtol
    if cutoff <= max(rounding, 1e-8):
        return pseudo_inverse(a, rcond=float(cutoff))
    # What so high a cutoff drops is more than rounding, and has a part in the derivative.
    u, s, vh = svd(a, full_matrices=False)
    if holds(kept := s > cutoff * s[..., :1]):
        return pseudo_inverse(a, rcond=0.0)
    return adjoint(u / np.where(kept, s, np.inf)[..., None, :] @ vh)
