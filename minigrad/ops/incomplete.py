"""The incomplete gamma and beta functions, and the distributions that are made of them.

Their derivatives in the shape parameters have no closed form. Each is the integral of the density
times its score ∂ log p / ∂a, taken by quadrature in array operations so that it can be
differentiated again. The variable of integration u is log x or logit x, in which the densities are
smooth and log-concave, and the side is the tail that leads away from the bulk.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from minigrad.core import Array, asarray
from minigrad.ops.activations import softplus
from minigrad.ops.elementwise import stop_gradient
from minigrad.ops.special import betaln, gammaln, psi, special

# The trapezoid rule in τ for s = exp(τ − exp(−τ)), which spans 1e-17 < s < 1e9.
_STEP = 1 / 8
_TAU = np.arange(-3.625, 21, _STEP)
_NODES = np.exp(_TAU - np.exp(-_TAU))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_TAU))


def _integral(f: Callable[[Array], Array], end: Array, is_low: Array, steepness: Array) -> Array:
    """∫ f du up to `end`, for an `f` whose whole integral is 0."""
    width = stop_gradient(1 / (1 + steepness)) * np.where(is_low, -1, 1)
    return -np.sum(f(end + width * _NODES) * width * _WEIGHTS, -1)


def _columns(*args: Array) -> list[Array]:
    return [asarray(x).astype(np.float64)[..., None] for x in args]


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(_times_log(a - 1, x) - x - gammaln(a))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(_times_log(a - 1, x) + _times_log(b - 1, 1 - x) - betaln(a, b))


def _times_log(a: Array, x: Array) -> Array:
    return a * np.log(np.where((a == 0) & (x == 0), 1, x))


def _gamma_in_shape(a: Array, x: Array) -> Array:
    """∂P(a, x) / ∂a."""
    is_end = (x == 0) | (x == np.inf)
    a, x = _columns(a, np.where(is_end, 1, x))

    def f(u: Array) -> Array:
        return np.exp(a * u - np.exp(np.minimum(u, 700)) - gammaln(a)) * (u - psi(a))

    return np.where(is_end, 0, _integral(f, np.log(x), x < a + 1, abs(a - x) + np.sqrt(x)))


def _beta_in_shape(a: Array, b: Array, x: Array, side: int) -> Array:
    """∂I(a, b, x) / ∂a for side 1, and ∂I / ∂b for side -1."""
    is_end = (x == 0) | (x == 1)
    a, b, x = _columns(a, b, np.where(is_end, 0.5, x))

    def f(u: Array) -> Array:
        score = psi(a + b) - psi(a if side > 0 else b) - softplus(-side * u)
        return np.exp(-a * softplus(-u) - b * softplus(u) - betaln(a, b)) * score

    steepness = abs(a - (a + b) * x) + np.sqrt((a + b) * x * (1 - x))
    slope = _integral(f, np.log(x) - np.log1p(-x), x < (a + 1) / (a + b + 2), steepness)
    return np.where(is_end, 0, slope)


def _declare_pair(name: str, *slopes: Callable[..., Array]) -> None:
    """A distribution function with these partials, its complement, and the inverses of both."""
    density = slopes[-1]
    for suffix, sign in (("", 1), ("c", -1)):
        special(
            name + suffix,
            *[lambda g, z, *args, f=f, sign=sign: sign * g * f(*args) for f in slopes],
        )
        special(
            f"{name}{suffix}inv",
            *[
                lambda g, x, *args, f=f: -g * f(*args[:-1], x) / density(*args[:-1], x)
                for f in slopes[:-1]
            ],
            lambda g, x, *args, sign=sign: sign * g / density(*args[:-1], x),
        )


_declare_pair("gammainc", _gamma_in_shape, _gamma_density)
_declare_pair(
    "betainc",
    lambda a, b, x: _beta_in_shape(a, b, x, 1),
    lambda a, b, x: _beta_in_shape(a, b, x, -1),
    _beta_density,
)


def _student_density(df: Array, t: Array) -> Array:
    return np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - betaln(df / 2, 0.5)) / np.sqrt(df)


def _student_in_freedom(df: Array, t: Array) -> Array:
    """∂/∂ν of the distribution function, an integral like the others in u = arsinh(t / √ν)."""
    scaling = t * _student_density(df, t) / (2 * df)
    df, t = _columns(df, t)

    def f(u: Array) -> Array:
        log_cosh = np.logaddexp(u, -u) - math.log(2)
        score = (psi((df + 1) / 2) - psi(df / 2)) / 2 - log_cosh
        return np.exp(-df * log_cosh - betaln(df / 2, 0.5)) * score

    end = np.arcsinh(t / np.sqrt(df))
    return _integral(f, end, t < 0, df * abs(np.tanh(end)) + np.sqrt(df)) - scaling


special(
    "stdtr",
    lambda g, z, df, t: g * _student_in_freedom(df, t),
    lambda g, z, df, t: g * _student_density(df, t),
)
special(
    "chdtr",
    lambda g, z, df, x: g * _gamma_in_shape(df / 2, x / 2) / 2,
    lambda g, z, df, x: g * _gamma_density(df / 2, x / 2) / 2,
)
special(
    "chdtrc",
    lambda g, z, df, x: -g * _gamma_in_shape(df / 2, x / 2) / 2,
    lambda g, z, df, x: -g * _gamma_density(df / 2, x / 2) / 2,
)
