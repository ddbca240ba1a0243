"""The error function, which NumPy lacks, in array operations that the compiler can fuse.

The coefficients, lowest power first, are weighted least-squares fits at Chebyshev points, made in
60-digit arithmetic by tests/nn/fit_erf.py. Results are within 5 ulp in float32, 3 in float64.
"""

from __future__ import annotations

import math

import numpy as np

from minigrad.core import Array, Elementwise, register
from minigrad.ops.activations import floating
from minigrad.ops.kernels import within

# fmt: off
_SINGLE = (
    1.1283793, 0.102768343, -0.000189412714, -0.000622416019, 8.87899919e-05, -5.87822402e-06,
    1.54876609e-07,
)
_NEAR = (
    1.1283791670955126, -0.37612638903183543, 0.1128379167094513, -0.026866170643256995,
    0.005223977607269946, -0.0008548325982543225, 0.00012055295112667001, -1.4924740785377576e-05,
    1.6447471190594618e-06, -1.6208829856810202e-07, 1.3721520406351094e-08,
    -7.798543850549947e-10,
)
_FAR = (
    0.25539567631050575, -0.4271858474139584, 0.24165819424246665, -0.07897858101574905,
    0.0037328924041424684, 0.006997461740453352, -0.0008471432266339968, -0.0009819769929280567,
    4.3554660896017624e-05, 0.00017435683863122403, 2.7533771127416352e-05, -2.748655810196108e-05,
    -1.3842245022453174e-05, 9.029050744264594e-07, 2.180710454148056e-06,
)
# fmt: on


def _polynomial(t: Array, coefficients: tuple[float, ...]) -> Array:
    """Horner's rule, in place because new arrays would cost more than the arithmetic."""
    total = t * coefficients[-1]
    for c in coefficients[-2:0:-1]:
        total += c
        total *= t
    total += coefficients[0]
    return total


def _erf(x: Array) -> Array:
    x = floating(x)
    if x.dtype.kind == "c":
        raise TypeError(f"erf takes real numbers, but got {x.dtype}")
    dtype, x = x.dtype, within(x, -6, 6)  # beyond 6, erf rounds to ±1 even in float64
    if dtype.itemsize <= 4:
        # erf is so like tanh that one short polynomial bridges them, with no branch.
        x = x.astype(np.float32, copy=False)
        return np.tanh(x * _polynomial(x * x, _SINGLE)).astype(dtype, copy=False)
    t, size = x * x, abs(x)
    tail = np.exp(-t) * _polynomial((size - 2) / (size + 2), _FAR)
    return np.where(t < 1, x * _polynomial(t, _NEAR), np.sign(x) * (1 - tail))[()]


def erf_slope(x: Array) -> Array:
    return 2 / math.sqrt(math.pi) * np.exp(-x * x)


erf = register("erf", Elementwise("erf", _erf, lambda g, z, x: g * erf_slope(x), transparent=True))
"""2/√π ∫₀ˣ exp(−t²) dt."""
