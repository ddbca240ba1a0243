"""Polynomials as vectors of coefficients, the highest power first.

Leading zeros are kept where NumPy would drop them: a coefficient that is 0 still has a derivative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops.activations import floating
from minigrad.ops.routines.common import holds, routine
from minigrad.ops.routines.decompositions import general_pairs
from minigrad.ops.routines.matrices import as_matrices


def _vector(p: Array) -> Array:
    return np.atleast_1d(asarray(p))


def _aligned(a1: Array, a2: Array) -> list[Array]:
    a1, a2 = _vector(a1), _vector(a2)
    return [np.pad(a, (max(len(a1), len(a2)) - len(a), 0)) for a in (a1, a2)]


@routine()
def polyval(p: Array, x: Array) -> Array:
    x = asarray(x)
    y = np.zeros(x.shape, x.dtype)
    for coefficient in asarray(p):
        y = y * x + coefficient
    return y


@routine()
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_aligned(a1, a2))


@routine()
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_aligned(a1, a2))


@routine()
def polymul(a1: Array, a2: Array) -> Array:
    return np.convolve(_vector(a1), _vector(a2))


@routine()
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    u, v = floating(_vector(u)), floating(_vector(v))
    nothing, quotient = np.zeros(1, np.result_type(u, v)), []
    while len(u) >= len(v):
        quotient.append(u[0] / v[0])
        u = (u - quotient[-1] * np.pad(v, (0, len(u) - len(v))))[1:]
    return np.stack(quotient) if quotient else nothing, np.copy(u) if len(u) else nothing


@routine(view=True)
def polyder(p: Array, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("the order of a derivative cannot be negative; see polyint")
    p = _vector(p)
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@routine(view=True)
def polyint(p: Array, m: int = 1, k: Array = None) -> Array:
    if m < 0:
        raise ValueError("the order of an integral cannot be negative; see polyder")
    p, constants = _vector(p), _vector(0.0 if k is None else k)
    for j in range(m):
        p = np.append(p / np.arange(len(p), 0, -1), constants[j if len(constants) > 1 else 0])
    return p


@routine()
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError(f"vander needs a vector, but got shape {x.shape}")
    return x[:, None] ** np.arange(len(x) if N is None else N)[:: 1 if increasing else -1]


@routine()
def poly(seq_of_zeros: Array) -> Array:
    given = floating(_vector(seq_of_zeros))
    zeros = general_pairs(as_matrices(given))[0] if given.ndim == 2 else given
    p = np.ones(1, zeros.dtype)
    for zero in zeros:
        p = np.pad(p, (0, 1)) - zero * np.pad(p, (1, 0))
    if given.dtype.kind != "c" or holds(np.sort(zeros) == np.sort(np.conjugate(zeros))):
        return np.real(p)
    return p


@routine()
def roots(p: Array) -> Array:
    p = floating(_vector(p))
    while len(p) and holds(p[0] == 0):
        p = p[1:]
    if len(p) < 2:
        return np.zeros(0)
    companion = np.vstack([-p[1:] / p[0], np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)])
    z = np.linalg.eigvals(companion)  # which a newer NumPy always gives as complex numbers
    is_real = z.dtype.kind != p.dtype.kind and holds(np.all(np.imag(z) == 0))
    return np.real(z) if is_real else z


@routine()
def polyfit(
    x: Array,
    y: Array,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Array = None,
    cov: bool | str = False,
) -> Any:
    x, y = floating(x), floating(y)
    rcond = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    design = vander(x, int(deg) + 1)
    if w is not None:
        design, y = design * asarray(w)[:, None], (y.T * asarray(w)).T
    scale = np.linalg.norm(design, axis=0)  # columns of one length are better conditioned
    design = design / scale
    c, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    c = (c.T / scale).T
    if full:
        return c, residuals, rank, singular_values, rcond
    if not cov:
        return c
    if cov != "unscaled" and len(x) <= deg + 1:
        raise ValueError("scaling the covariance needs more points than coefficients")
    spread = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    variance = 1 if cov == "unscaled" else residuals / (len(x) - deg - 1)
    return c, (spread if y.ndim == 1 else spread[..., None]) * variance


# Of `numpy.polynomial`, where the lowest power comes first, NumPy hands over only these.


def _on_grid(c: Array, x: Array) -> Array:
    x, c = asarray(x), floating(c)
    return polyval(c[::-1].reshape(c.shape + (1,) * x.ndim), x)


@routine("polynomial.polynomial.")
def polyvalnd(pts: Array, c: Array) -> Array:
    first, *others = asarray(pts)
    c = asarray(c)
    y = _on_grid(c.reshape(c.shape + (1,) * (len(pts) - c.ndim)), first)
    for x in others:
        y = polyval(y[::-1], x)
    return y


@routine("polynomial.polynomial.")
def polyval2d(x: Array, y: Array, c: Array) -> Array:
    return polyvalnd((x, y), c)


@routine("polynomial.polynomial.")
def polygrid2d(x: Array, y: Array, c: Array) -> Array:
    return _on_grid(_on_grid(c, x), y)
