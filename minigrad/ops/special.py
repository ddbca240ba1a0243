"""`scipy.special`. SciPy computes the values, and is imported only when one is asked for."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from minigrad.core import OPERATIONS, Array, Elementwise, Rule, operand, operation, register
from minigrad.ops import activations
from minigrad.ops.activations import floating, sigmoid
from minigrad.ops.checks import require
from minigrad.ops.elementwise import stop_gradient
from minigrad.ops.erf import erf, erf_slope
from minigrad.ops.interception import intercept
from minigrad.ops.routines.common import unsupported
from minigrad.ops.shapes import Axes

HALF_ROOT_PI = math.sqrt(math.pi) / 2
ROOT_TWO_PI = math.sqrt(2 * math.pi)


def lookup(ufunc: np.ufunc) -> Callable[..., Array] | None:
    """The operation that stands in for one of SciPy's ufuncs, if there is one."""
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is not ufunc:
        return None
    return OPERATIONS.get(f"special.{ufunc.__name__}")


def special(name: str, *rules: Rule | None) -> Elementwise:
    """Declare a function of `scipy.special`, with one rule for each argument."""

    def impl(*args: Array) -> Array:
        return getattr(import_module("scipy.special"), name)(*args)

    return register(f"special.{name}", Elementwise(name, impl, *rules))


def _fixed(what: str) -> Rule:
    def rule(*args: Array) -> Array:
        raise unsupported(what)

    return rule


# The gamma function and its kin


def _rgamma_rule(g: Array, z: Array, x: Array) -> Array:
    """−ψ(x) / Γ(x), by the reflection formula on the left, where that is ∞ · 0 at each pole."""
    is_left = np.real(x) < 0.5
    y, angle = np.where(is_left, 1 - x, x), math.pi * x
    reflected = gamma(np.where(is_left, y, 1)) * (np.cos(angle) - psi(y) * np.sin(angle) / math.pi)
    return g * np.where(is_left, reflected, -z * psi(y))


gamma = special("gamma", lambda g, z, x: g * z * psi(x))
gammaln = special("gammaln", lambda g, z, x: g * psi(x))
psi: Elementwise = special("psi", lambda g, z, x: g * polygamma(1, x))
polygamma: Elementwise = special(
    "polygamma", _fixed("polygamma in its order"), lambda g, z, n, x: g * polygamma(n + 1, x)
)
betaln = special(
    "betaln",
    lambda g, z, a, b: g * (psi(a) - psi(a + b)),
    lambda g, z, a, b: g * (psi(b) - psi(a + b)),
)
special("loggamma", lambda g, z, x: g * psi(x))
special("rgamma", _rgamma_rule)
special("gammasgn")
special(
    "beta",
    lambda g, z, a, b: g * z * (psi(a) - psi(a + b)),
    lambda g, z, a, b: g * z * (psi(b) - psi(a + b)),
)
special(
    "poch", lambda g, z, x, m: g * z * (psi(x + m) - psi(x)), lambda g, z, x, m: g * z * psi(x + m)
)
special(
    "binom",
    lambda g, z, n, k: g * z * (psi(n + 1) - psi(n - k + 1)),
    lambda g, z, n, k: g * z * (psi(n - k + 1) - psi(k + 1)),
)
register("special.digamma", psi)


@operation(name="special.multigammaln")
def multigammaln(a: Array, d: int) -> Array:
    """The logarithm of the gamma function in `d` dimensions."""
    a = floating(a)
    require(~(a <= (d - 1) / 2), lambda: ValueError(f"multigammaln needs a > {(d - 1) / 2}"))
    terms = gammaln(a[..., None] - np.arange(d, dtype=a.dtype) / 2)
    return d * (d - 1) / 4 * math.log(math.pi) + terms.sum(-1)


# The error function and the normal distribution


def _normal_density(x: Array) -> Array:
    return np.exp(-x * x / 2) / ROOT_TWO_PI


def _log_ndtr_rule(g: Array, z: Array, x: Array) -> Array:
    """φ(x) / Φ(x). Far to the left both vanish, and the scaled erfc holds their ratio."""
    is_left = np.real(x) < 0
    left, right = np.where(is_left, x, 0), np.where(is_left, 0, x)
    ratio = 2 / (ROOT_TWO_PI * erfcx(-left / math.sqrt(2)))
    return g * np.where(is_left, ratio, _normal_density(right) / ndtr(right))


erfcx = special("erfcx", lambda g, z, x: g * (2 * x * z - 1 / HALF_ROOT_PI))
ndtr = special("ndtr", lambda g, z, x: g * _normal_density(x))
special("erf", *erf.rules)
special("erfc", lambda g, z, x: -g * erf_slope(x))
special("erfi", lambda g, z, x: g * np.exp(x * x) / HALF_ROOT_PI)
special("erfinv", lambda g, z, x: g / erf_slope(z))
special("erfcinv", lambda g, z, x: -g / erf_slope(z))
special("dawsn", lambda g, z, x: g * (1 - 2 * x * z))
special("wofz", lambda g, z, x: g * (1j / HALF_ROOT_PI - 2 * x * z))
special("log_ndtr", _log_ndtr_rule)
special("ndtri", lambda g, z, p: g / _normal_density(z))


# Logarithms and entropies


def _ratio(x: Array, y: Array) -> Array:
    """x / y, and 0 for 0 / 0: x log y is flat in y where x is 0."""
    return x / np.where((x == 0) & (y == 0), 1, y)


special("expit", lambda g, z, x: g * z * sigmoid(-x))
special("log_expit", lambda g, z, x: g * sigmoid(-x))
special("logit", lambda g, z, p: g / (p * (1 - p)))
special("expm1", lambda g, z, x: g * np.exp(x))
special("log1p", lambda g, z, x: g / (1 + x))
special("xlogy", lambda g, z, x, y: g * np.log(y), lambda g, z, x, y: g * _ratio(x, y))
special("xlog1py", lambda g, z, x, y: g * np.log1p(y), lambda g, z, x, y: g * _ratio(x, 1 + y))
special("entr", lambda g, z, x: -g * (1 + np.log(x)))
special(
    "rel_entr", lambda g, z, x, y: g * (1 + np.log(x / y)), lambda g, z, x, y: -g * _ratio(x, y)
)
special("kl_div", lambda g, z, x, y: g * np.log(x / y), lambda g, z, x, y: g * (1 - _ratio(x, y)))
special(
    "huber",
    lambda g, z, delta, r: g * np.maximum(abs(r) - delta, 0),
    lambda g, z, delta, r: g * np.clip(r, -delta, delta),
)
special("exp1", lambda g, z, x: -g * np.exp(-x) / x)
special("expi", lambda g, z, x: g * np.exp(x) / x)


@operation(name="special.exprel")
def exprel(x: Array) -> Array:
    """(eˣ − 1) / x. Near 0 it is summed as a series, because its derivatives cancel there."""
    is_near = abs(x := floating(x)) < 0.5
    near, far, series = np.where(is_near, x, 0), np.where(is_near, 1, x), 1
    for k in range(17, 1, -1):
        series = 1 + series * near / k
    return np.where(is_near, series, np.expm1(far) / far)[()]


def _box_cox(log: Array, lmbda: Array) -> Array:
    """(x^λ − 1) / λ from log x, in a form that is smooth through λ = 0."""
    is_far = np.isinf(log)
    near = np.where(is_far, 0, log)
    with np.errstate(all="ignore"):
        limit = np.where(lmbda == 0, log, np.expm1(lmbda * stop_gradient(log)) / lmbda)
    return np.where(is_far, limit, near * exprel(lmbda * near))[()]


register("special.boxcox", lambda x, lmbda: _box_cox(np.log(operand(x)), operand(lmbda)))
register("special.boxcox1p", lambda x, lmbda: _box_cox(np.log1p(operand(x)), operand(lmbda)))


@operation(name="special.logsumexp")
def logsumexp(
    a: Array, axis: Axes = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log Σ b eᵃ along axes."""
    a = np.atleast_1d(floating(a))
    if b is None and not return_sign:
        return activations.logsumexp(a, axis, keepdims=keepdims)
    b = operand(1 if b is None else b)
    peak = stop_gradient(np.max(np.where(b == 0, -np.inf, a), axis, keepdims=True))
    peak = np.where(np.isfinite(peak), peak, 0)
    # A term with no weight has a derivative in that weight, but must not overflow the sum.
    is_lost = (b == 0) & ~(a - peak < np.log(np.finfo(a.dtype).max))
    total = np.sum(b * np.exp(np.where(is_lost, 0, a - peak)), axis, keepdims=keepdims)
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.log(abs(total) if return_sign else total) + peak.reshape(total.shape)
    return (z, np.sign(total)) if return_sign else z


@operation(name="special.softmax")
def softmax(x: Array, axis: Axes = None) -> Array:
    """eˣ / Σ eˣ, by default over all entries."""
    return activations.softmax(x, axis)


@operation(name="special.log_softmax")
def log_softmax(x: Array, axis: Axes = None) -> Array:
    """x − log Σ eˣ, by default over all entries."""
    return activations.log_softmax(x, axis)


# Bessel functions. The derivative of each is a mean of its two neighbours in order.


def _bessel(name: str, below: float, above: float, scaling: Rule | None = None) -> Elementwise:
    """Declare a family, and its members of order 0 and 1 that SciPy names apart."""

    def rule(g: Array, z: Array, v: Array, x: Array) -> Array:
        slope = (below * family(v - 1, x) + above * family(v + 1, x)) / 2
        return g * (slope + scaling(x) * z if scaling else slope)

    family = special(name, _fixed(f"{name} in its order"), rule)
    for v in (0, 1):
        special(name.replace("v", str(v)), lambda g, z, x, v=v: rule(g, z, v, x))
    return family


def _ive_scaling(x: Array) -> Array:
    if np.iscomplexobj(x):
        raise unsupported("ive of complex numbers")
    return -np.sign(x)


jv, yv = _bessel("jv", 1, -1), _bessel("yv", 1, -1)
kv = _bessel("kv", -1, -1)
_bessel("iv", 1, 1)
_bessel("kve", -1, -1, lambda x: 1)
_bessel("ive", 1, 1, _ive_scaling)
register("special.jn", jv)
special("yn", _fixed("yn in its order"), yv.rules[1])
special("kn", _fixed("kn in its order"), kv.rules[1])

intercept(
    "scipy.special",
    {
        name: OPERATIONS[f"special.{name}"]
        for name in ("logsumexp", "softmax", "log_softmax", "polygamma", "multigammaln")
    },
)
