"""The remaining elementwise functions, and the parts of complex numbers.

A rule is a plain transpose: the cost changes by Re(g · dz), with no conjugate on g.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array, Elementwise, Rearranging, asarray, operand
from minigrad.ops.activations import floating
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import gate, ufunc
from minigrad.ops.routines.common import holds, routine

DEGREE = math.pi / 180


def _over_radius(x: Array, r: Array) -> Array:
    """x / r, and 0 at the origin."""
    return x / np.where(r == 0, np.inf, r)


def _turn(x: Array, r: Array) -> Array:
    """x / r², without the square that would overflow."""
    return _over_radius(_over_radius(x, r), r)


def _if_chosen(g: Array, z: Array, x: Array, other: Array) -> Array:
    return gate(np.where(x == other, g / 2, g), x == z)


def _binary_weight(x: Array, z: Array) -> Array:
    return np.exp2(np.where(np.isinf(z) & (x == z), 0, x - z))


def _arcsinh_rule(g: Array, z: Array, x: Array) -> Array:
    return g / (np.sqrt(1 + x * x) if x.dtype.kind == "c" else np.hypot(x, 1))


ufunc(np.arcsinh, _arcsinh_rule)
ufunc(np.arccosh, lambda g, z, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
ufunc(np.arctanh, lambda g, z, x: g / ((1 - x) * (1 + x)))
ufunc(
    np.arctan2,
    lambda g, z, y, x: g * _turn(x, np.hypot(x, y)),
    lambda g, z, y, x: -g * _turn(y, np.hypot(x, y)),
)
ufunc(
    np.hypot, lambda g, z, x, y: g * _over_radius(x, z), lambda g, z, x, y: g * _over_radius(y, z)
)
ufunc(np.cbrt, lambda g, z, x: g / (3 * z * z))
ufunc(np.exp2, lambda g, z, x: g * z * math.log(2))
ufunc(
    np.logaddexp2,
    lambda g, z, x, y: g * _binary_weight(x, z),
    lambda g, z, x, y: g * _binary_weight(y, z),
)
ufunc(np.fabs, lambda g, z, x: g * np.sign(x))
ufunc(np.copysign, lambda g, z, x, y: g * np.sign(x) * np.sign(z), None)
ufunc(np.fmod, lambda g, z, x, y: g, lambda g, z, x, y: -g * np.rint((x - z) / y))
ufunc(np.heaviside, None, lambda g, z, x, at_zero: gate(g, x == 0), bounded=True)
ufunc(np.ldexp, lambda g, z, x, n: np.ldexp(g, n), None, bounded=True)
ufunc(np.nextafter, lambda g, z, x, toward: g, None, bounded=True)
ufunc(np.conjugate, lambda g, z, x: np.conjugate(g), bounded=True)
for _function in (np.deg2rad, np.radians):
    ufunc(_function, lambda g, z, x: g * DEGREE, bounded=True)
for _inverse in (np.rad2deg, np.degrees):
    ufunc(_inverse, lambda g, z, x: g / DEGREE, bounded=True)
for _extreme in (np.fmax, np.fmin):
    ufunc(_extreme, _if_chosen, lambda g, z, x, y: _if_chosen(g, z, y, x), bounded=True)
for _flat in (np.signbit, np.spacing, np.gcd, np.lcm, np.bitwise_count):
    ufunc(_flat)

real_part = Rearranging("real", np.real, lambda g, z, x: g, batch=stacked)
imaginary_part = Rearranging("imag", np.imag, lambda g, z, x: g * -1j, batch=stacked)
_exponent = Elementwise("exponent", lambda x: np.frexp(x)[1])


@routine(view=True)
def real(val: Array) -> Array:
    val = asarray(val)
    return real_part(val) if val.dtype.kind == "c" else val


@routine(view=True)
def imag(val: Array) -> Array:
    val = asarray(val)
    return imaginary_part(val) if val.dtype.kind == "c" else np.zeros(val.shape, val.dtype)


@routine()
def angle(z: Array, deg: bool = False) -> Array:
    radians = np.arctan2(imag(z), real(z))
    return radians / DEGREE if deg else radians


@routine(view=True)
def real_if_close(a: Array, tol: float = 100) -> Array:
    a = asarray(a)
    if a.dtype.kind != "c":
        return a
    return real(a) if holds(abs(imag(a)) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)) else a


@routine()
def float_power(x1: Array, x2: Array) -> Array:
    x1, x2 = asarray(x1), asarray(x2)
    return x1.astype(np.result_type(x1.dtype, x2.dtype, np.float64)) ** x2


@routine()
def divmod(x1: Array, x2: Array) -> tuple[Array, Array]:
    x1, x2 = operand(x1), operand(x2)
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@routine()
def modf(x: Array) -> tuple[Array, Array]:
    x = floating(x)
    return np.fmod(np.where(np.isinf(x), 0, x), 1), np.trunc(x)


@routine()
def frexp(x: Array) -> tuple[Array, Array]:
    exponent = _exponent(x)
    return np.ldexp(asarray(x), -exponent), exponent


@routine(view=True)
def nan_to_num(
    x: Array, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    x = clean = asarray(x)
    if x.dtype.kind == "c":
        re, im = (nan_to_num(half(x), True, nan, posinf, neginf) for half in (real, imag))
        clean = re + im * 1j
    elif x.dtype.kind == "f":
        top = np.finfo(x.dtype).max
        clean = np.where(x == np.inf, top if posinf is None else posinf, clean)
        clean = np.where(x == -np.inf, -top if neginf is None else neginf, clean)
        clean = np.where(np.isnan(x), nan, clean)
    if not copy:
        x[...] = clean
    return clean.astype(x.dtype) if copy else x


@routine()
def sinc(x: Array) -> Array:
    """Near 0 it is summed as a series, because the derivatives of sin y / y cancel there."""
    y = math.pi * floating(x)
    is_near = abs(y) < 0.5
    near, far = np.where(is_near, y, 0), np.where(is_near, 1, y)
    series = 1
    for k in range(16, 0, -2):
        series = 1 - series * near * near / (k * (k + 1))
    return np.where(is_near, series, np.sin(far) / far)[()]


def _bessel(x: Array, order: int) -> Array:
    """Iₙ(x) = Σ (x/2)²ᵏ⁺ⁿ / (k! (k + n)!). The terms have one sign, so nothing cancels."""
    if order == 0:
        return np.i0(x)[()]
    total = term = (x / 2) ** order / math.factorial(order)
    for k in itertools.count(1):
        term = term * (x * x / (4 * k * (k + order)))
        total = total + term
        if not np.any(abs(term) > 1e-17 * abs(total)):
            return total


bessel: Elementwise = Elementwise(
    "i0",
    _bessel,
    lambda g, z, x, order: g * (bessel(x, order=abs(order - 1)) + bessel(x, order=order + 1)) / 2,
)


@routine()
def i0(x: Array) -> Array:
    return bessel(floating(x), order=0)


def _widened(x: Array, outside: Callable[[Array], Array]) -> Array:
    """`np.emath` turns to complex numbers as soon as one entry is outside the real domain."""
    x = asarray(x)
    return x if x.dtype.kind == "c" or holds(~outside(x)) else x + 0j


def _extend(function: Any, outside: Callable[[Array], Array]) -> None:
    routine(f"emath.{function.__name__}")(lambda x: function(_widened(x, outside)))


def _negative(x: Array) -> Array:
    return x < 0


for _real_only in (np.sqrt, np.log, np.log2, np.log10):
    _extend(_real_only, _negative)
for _arc in (np.arcsin, np.arccos, np.arctanh):
    _extend(_arc, lambda x: abs(x) > 1)


@routine("emath.")
def logn(n: Array, x: Array) -> Array:
    return np.log(_widened(x, _negative)) / np.log(_widened(n, _negative))


@routine("emath.")
def power(x: Array, p: Array) -> Array:
    p = asarray(p)
    return _widened(x, _negative) ** (p if p.dtype.kind != "i" or holds(p >= 0) else 1.0 * p)
