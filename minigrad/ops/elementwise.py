"""Elementwise operations. A rule is the incoming gradient g times a partial; z is the result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core import (
    Array,
    Elementwise,
    Rule,
    asarray,
    concrete,
    layout,
    may_have_nan,
    operation,
    register,
)


def ufunc(function: np.ufunc, *rules: Rule | None, bounded: bool = False) -> Elementwise:
    """Declare a NumPy ufunc with one rule for each argument, or with none if it is flat."""
    name = function.__name__
    return register(name, Elementwise(name, function, *rules, bounded=bounded), function)


def _gate(g: Array, passes: Array) -> Array:
    if type(g) is not np.ndarray or g.dtype.kind != "f" or g.itemsize > 8 or g.size < 512:
        return np.where(passes, g, 0)[()]
    # Multiplying the bits has no branch to mispredict and, unlike g * passes, no ∞ · 0.
    return (g.view(f"i{g.itemsize}") * passes).view(g.dtype)


gate: Elementwise = Elementwise(
    "gate", _gate, lambda h, z, g, passes: gate(h, passes), None, bounded=True
)
"""`g` where the boolean `passes` is true, and 0 elsewhere."""


def _raised(x: Array, n: float) -> Array:
    """xⁿ. For a small whole n, multiplying is many times as quick as NumPy's `power`."""
    return x if n == 1 else _raised(x, n - 1) * x if n in (2, 3, 4, 5) else x**n


def _power_base(g: Array, z: Array, x: Array, y: Array) -> Array:
    if isinstance(y, (int, float)):
        return g * (y * (_raised(x, y - 1) if y else 0))
    # x⁰ is flat, even at x = 0, where the formula gives 0 · ∞.
    return g * y * np.where((x == 0) & (y == 0), 1, x) ** (y - 1.0)


def _power_exponent(g: Array, z: Array, x: Array, y: Array) -> Array:
    if isinstance(x, int | float) and x > 0:
        return g * z * math.log(x)
    return g * z * np.log(np.where(x == 0, 1, x).astype(z.dtype))


def _absolute_rule(g: Array, z: Array, x: Array) -> Array:
    return g * (np.conjugate(direction(x)) if x.dtype.kind == "c" else sign(x))


def _share(g: Array, loses: Array, ties: Array) -> Array:
    """The winner of a comparison takes the gradient, and a tie splits it."""
    return gate(np.where(ties, g / 2, g), np.logical_not(loses))


def _weight(x: Array, z: Array) -> Array:
    """eˣ / eᶻ for z = log(eˣ + eʸ). At z = ±∞ the difference is undefined, but its limit is 0."""
    gap = x - z
    return np.exp(np.where(np.isinf(z) & (x == z), 0, gap) if may_have_nan(gap) else gap)


add = ufunc(np.add, lambda g, z, x, y: g, lambda g, z, x, y: g, bounded=True)
subtract = ufunc(np.subtract, lambda g, z, x, y: g, lambda g, z, x, y: -g, bounded=True)
add.saves = subtract.saves = False
multiply = ufunc(np.multiply, lambda g, z, x, y: g * y, lambda g, z, x, y: g * x)
# -z / y rather than -x / y², whose square overflows long before the derivative does.
divide = ufunc(np.divide, lambda g, z, x, y: g / y, lambda g, z, x, y: -g * z / y)
power = ufunc(np.power, _power_base, _power_exponent)
remainder = ufunc(np.remainder, lambda g, z, x, y: g, lambda g, z, x, y: -g * (x // y))
negative = ufunc(np.negative, lambda g, z, x: -g, bounded=True)
positive = ufunc(np.positive, lambda g, z, x: g, bounded=True)
absolute = ufunc(np.absolute, _absolute_rule)
reciprocal = ufunc(np.reciprocal, lambda g, z, x: -g * z * z)
square = ufunc(np.square, lambda g, z, x: g * (2 * x))
sqrt = ufunc(np.sqrt, lambda g, z, x: g / (2 * z))

exp = ufunc(np.exp, lambda g, z, x: g * z)
expm1 = ufunc(np.expm1, lambda g, z, x: g * np.exp(x))
log = ufunc(np.log, lambda g, z, x: g / x)
log1p = ufunc(np.log1p, lambda g, z, x: g / (1 + x))
log2 = ufunc(np.log2, lambda g, z, x: g / (x * math.log(2)))
log10 = ufunc(np.log10, lambda g, z, x: g / (x * math.log(10)))
logaddexp = ufunc(
    np.logaddexp, lambda g, z, x, y: g * _weight(x, z), lambda g, z, x, y: g * _weight(y, z)
)

sin = ufunc(np.sin, lambda g, z, x: g * np.cos(x))
cos = ufunc(np.cos, lambda g, z, x: -g * np.sin(x))
tan = ufunc(np.tan, lambda g, z, x: g * (1 + z * z))
arcsin = ufunc(np.arcsin, lambda g, z, x: g / np.sqrt((1 - x) * (1 + x)))
arccos = ufunc(np.arccos, lambda g, z, x: -g / np.sqrt((1 - x) * (1 + x)))
arctan = ufunc(np.arctan, lambda g, z, x: g / (1 + x * x))
sinh = ufunc(np.sinh, lambda g, z, x: g * np.cosh(x))
cosh = ufunc(np.cosh, lambda g, z, x: g * np.sinh(x))
tanh = ufunc(np.tanh, lambda g, z, x: g * (1 - z * z))

maximum = ufunc(
    np.maximum,
    lambda g, z, x, y: _share(g, x < y, x == y),
    lambda g, z, x, y: _share(g, y < x, x == y),
    bounded=True,
)
minimum = ufunc(
    np.minimum,
    lambda g, z, x, y: _share(g, x > y, x == y),
    lambda g, z, x, y: _share(g, y > x, x == y),
    bounded=True,
)

# Piecewise constant: their results carry no gradient.
equal = ufunc(np.equal)
not_equal = ufunc(np.not_equal)
less = ufunc(np.less)
less_equal = ufunc(np.less_equal)
greater = ufunc(np.greater)
greater_equal = ufunc(np.greater_equal)
logical_and = ufunc(np.logical_and)
logical_or = ufunc(np.logical_or)
logical_xor = ufunc(np.logical_xor)
logical_not = ufunc(np.logical_not)
bitwise_and = ufunc(np.bitwise_and)
bitwise_or = ufunc(np.bitwise_or)
bitwise_xor = ufunc(np.bitwise_xor)
invert = ufunc(np.invert)
left_shift = ufunc(np.left_shift)
right_shift = ufunc(np.right_shift)
isnan = ufunc(np.isnan)
isinf = ufunc(np.isinf)
isfinite = ufunc(np.isfinite)
sign = Elementwise("sign", np.sign)
floor = ufunc(np.floor)
ceil = ufunc(np.ceil)
trunc = ufunc(np.trunc)
rint = ufunc(np.rint)
floor_divide = ufunc(np.floor_divide)

select = Elementwise(
    "where",
    np.where,
    None,
    lambda g, z, c, x, y: gate(g, c),
    lambda g, z, c, x, y: gate(g, np.logical_not(c)),
    bounded=True,
)
cast = Elementwise(
    "astype", lambda x, dtype: x.astype(dtype), lambda g, z, x, dtype: g, bounded=True
)
stop_gradient = Elementwise("stop_gradient", lambda x: x)


@operation(np.sign, name="sign")
def direction(x: Array) -> Array:
    """x / |x|, and 0 at 0. It is flat for real numbers, but turns with a complex one."""
    x = asarray(x)
    return x / select(x == 0, 1, absolute(x)) if x.dtype.kind == "c" else sign(x)


@operation(np.where)
def where(condition: Array, x: Array = None, y: Array = None) -> Array:
    """`x` where the condition holds, else `y`. The branch not taken gets no gradient."""
    if x is None and y is None:
        return np.nonzero(concrete(condition, "a shape that depends on values"))
    return select(astype(condition, bool, copy=False), x, y)


@operation(np.clip)
def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    """Limit values to an interval. A value on a bound shares its gradient with that bound."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = asarray(a) if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


@operation(np.astype, view=True)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """Convert to another dtype. Integers and booleans carry no gradient."""
    x, dtype = asarray(x), np.dtype(dtype)
    return x if x.dtype == dtype and not copy else cast(x, dtype=dtype)


@operation(np.copy)
def copy(a: Array, order: str = "K") -> Array:
    """An independent array with the same values, through which gradients flow."""
    a = asarray(a)
    if not a.shape:  # np.copy turns a scalar into an array
        a = a[...]
    if order == "F":
        return copy(a.T, "C").T
    if order == "C" and not layout(a).flags.c_contiguous:
        return copy(a.reshape(-1)).reshape(a.shape)
    return cast(a, dtype=a.dtype)


def conjugated(x: Array) -> Array:
    """The complex conjugate, at no cost for real numbers."""
    return np.conjugate(x) if x.dtype.kind == "c" else x
