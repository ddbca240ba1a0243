"""exp, log, sin and their kin on whole vectors, within a few ulp over their whole range.

Each brings its argument into a short interval by an exact identity, and sums a Taylor series there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from minigrad.compiler.native.ir import BOOL, I32, I64, Reg, Variable

LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")


def _either(x: Reg, single: Any, double: Any) -> Any:
    return single if x.dtype.itemsize == 4 else double


def _polynomial(x: Reg, coefficients: Sequence[float]) -> Reg:
    """Σ cₖ xᵏ by Horner's rule."""
    total = x.times_plus(coefficients[-1], coefficients[-2])
    for c in coefficients[-3::-1]:
        total = total.times_plus(x, c)
    return total


def _pieces(constant: Fraction, bits: int, count: int) -> list[float]:
    """A constant as a sum of floats, all but the last so short that n times them is exact."""
    pieces = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(constant)
        pieces.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        constant -= Fraction(pieces[-1])
    return [*pieces, float(constant)]


def _reduce(x: Reg, period: Fraction, pieces: int) -> tuple[Reg, Reg]:
    """The integer n and the remainder r of x = n · period + r, with |r| ≤ period / 2."""
    # Adding this pushes the fraction out of the mantissa, and leaves n in its lowest bits.
    magic = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    shifted = x.times_plus(float(1 / period), magic)
    n, r, integer = shifted - magic, x, _either(x, I32, I64)
    for piece in _pieces(period, _either(x, 12, 32), pieces):
        r = n.times_plus(-piece, r)
    return shifted.view(integer) - int(x.dtype.type(magic).view(integer)), r


def _two_to(n: Reg, like: Reg) -> Reg:
    info = np.finfo(like.dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).view(like.dtype)


def _expm1_near_zero(r: Reg) -> Reg:
    series = [1 / math.factorial(k) for k in range(2, _either(r, 8, 14))]
    return (r * r).times_plus(_polynomial(r, series), r)


def _at_most(x: Reg, limit: float) -> Reg:
    return (x > limit).select(limit, x)  # a NaN stays


def exp(x: Reg) -> Reg:
    """eˣ = 2ⁿ · eʳ."""
    vanishes: Reg = x < _either(x, -104, -746)
    n, r = _reduce(vanishes.select(0, _at_most(x, _either(x, 89, 710))), LN2, 2)
    if x.code.target.has_masks:  # AVX-512 has an instruction for just that
        return vanishes.select(0, (_expm1_near_zero(r) + 1).scaled(n))
    half = n >> 1  # 2ⁿ itself may overflow or underflow where eˣ does not
    scale = _two_to(half, x)
    y: Reg = _expm1_near_zero(r).times_plus(scale, scale) * _two_to(n - half, x)
    return vanishes.select(0, y)


def _expm1_moderate(x: Reg) -> Reg:
    n, r = _reduce(x, LN2, 2)
    scale = _two_to(n, x)
    return _expm1_near_zero(r).times_plus(scale, scale - 1)


def expm1(x: Reg) -> Reg:
    moderate = _expm1_moderate((x < -40).select(-40, _at_most(x, 40)))
    return (x > 40).select(exp(x), moderate.call("copysign", x))


def tanh(x: Reg) -> Reg:
    e = _expm1_moderate(_at_most(abs(x), 20) * 2)
    return (e / (e + 2)).call("copysign", x)


def log(x: Reg) -> Reg:
    """x = 2ⁿ (1 + f) with 1 + f between √½ and √2, and log(1 + f) = 2 artanh(f / (2 + f))."""
    info, integer = np.finfo(x.dtype), _either(x, I32, I64)
    subnormal = x < float(info.smallest_normal)
    bits = subnormal.select(x * 2.0**60, x).view(integer)
    n = (bits - int(x.dtype.type(math.sqrt(0.5)).view(integer))) >> info.nmant
    f = (bits - (n << info.nmant)).view(x.dtype) - 1
    power = subnormal.select(n - 60, n).astype(I32).astype(x.dtype)
    s = f / (f + 2)
    z = s * s
    rest = z * _polynomial(z, [2 / (2 * k + 1) for k in range(1, _either(x, 5, 11))])
    high, low = _pieces(LN2, _either(x, 12, 32), 2)
    y = power.times_plus(high, f + s.times_plus(rest - f, power * low))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(y, special)


def log1p(x: Reg) -> Reg:
    """The logarithm of the rounded 1 + x, and a first-order amends for the rounding."""
    u = x + 1
    amends = ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)
    return (log(u) + amends).call("copysign", (x < -1).select(1, x))


def logaddexp(x: Reg, y: Reg) -> Reg:
    gap = x.equals(y).select(0, abs(x - y))  # equal infinities are no distance apart
    return (x > y).select(x, y) + log1p(exp(-gap))


def _sine(x: Reg, quarter_turns: int, name: str) -> Reg:
    """sin(x + quarter_turns · π/2), from the series of sin or of cos, as the quadrant asks."""
    n, r = _reduce(x, HALF_PI, _either(x, 5, 4))
    n, z = n + quarter_turns, r * r
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(_either(x, 11, 18))]
    odd = (r * z).times_plus(_polynomial(z, terms[3::2]), r)
    y = (n & 1).astype(BOOL).select(_polynomial(z, terms[::2]), odd)
    y = (n & 2).astype(BOOL).select(-y, y)
    result = Variable(y if quarter_turns else x.equals(0).select(x, y))
    # Far out, the reduction would need more digits of π than it has.
    with x.code.when((abs(x) > _either(x, 6e3, 1e6)).any(), rarely=True):
        result.set(x.call(name))
    return result.get()


def sin(x: Reg) -> Reg:
    return _sine(x, 0, "sin")


def cos(x: Reg) -> Reg:
    return _sine(x, 1, "cos")
