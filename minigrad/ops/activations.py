"""Activation functions, in forms that neither overflow nor hide a NaN.

Each is one node of the graph, and is written in array operations so that the compiler sees inside.
"""

from __future__ import annotations

import math

import numpy as np

from minigrad.core import (
    Array,
    Elementwise,
    Primitive,
    Shape,
    asarray,
    operation,
    register,
    times,
)
from minigrad.ops.elementwise import gate
from minigrad.ops.kernels import within
from minigrad.ops.reductions import largest, restore_axes, summed
from minigrad.ops.shapes import Axes, as_axes


def floating(x: Array) -> Array:
    """`x` as an array of floats: integers and booleans become float64."""
    x = asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@np.errstate(over="ignore")  # far to the left e⁻ˣ = ∞, and 1 / ∞ = 0 is the right answer
def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-floating(x)))


def _softplus(x: Array) -> Array:
    x = floating(x)
    return within(x, 0, np.inf) + np.log1p(np.exp(-abs(x)))


def _activation(name: str, *definition: Array, bounded: bool = False) -> Elementwise:
    return register(name, Elementwise(name, *definition, transparent=True, bounded=bounded))


sigmoid = _activation("sigmoid", _sigmoid, lambda g, z, x: g * z * (1 - z))
softplus = _activation("softplus", _softplus, lambda g, z, x: g * sigmoid(x))
relu = _activation(
    "relu", lambda x: within(x, 0, np.inf), lambda g, z, x: gate(g, z != 0), bounded=True
)


def _total(x: Array, axis: Shape) -> Array:
    return summed(x, axis=axis, keepdims=True)


def _peak(x: Array, axis: Shape) -> Array:
    """What to subtract so that no exponential overflows. An infinite peak would give ∞ − ∞."""
    if x.size == 0:
        return 0
    peak = largest(x, axis=axis, keepdims=True)
    if type(peak) is np.ndarray and math.isfinite(abs(np.vdot(peak, peak))):
        return peak
    return np.where(np.isfinite(peak), peak, 0)


def _softmax(x: Array, axis: Shape) -> Array:
    e = np.exp(x - _peak(x, axis))
    return e * (1 / _total(e, axis))


def _log_softmax(x: Array, axis: Shape) -> Array:
    shifted = x - _peak(x, axis)
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Array, axis: Shape, keepdims: bool) -> Array:
    peak = _peak(x, axis)
    with np.errstate(divide="ignore"):  # log 0 = −∞ is the right answer for a masked group
        z = np.log(_total(np.exp(x - peak), axis)) + peak
    return z if keepdims else z.squeeze(axis)[()]


def _softmax_rule(g: Array, z: Array, x: Array, axis: Shape) -> Array:
    return times(g - _total(times(g, z), axis), z)


def _log_softmax_rule(g: Array, z: Array, x: Array, axis: Shape) -> Array:
    return g - times(_total(g, axis), np.exp(z))


def _logsumexp_rule(g: Array, z: Array, x: Array, axis: Shape, keepdims: bool) -> Array:
    return times(restore_axes(g, x, axis), normalized(x, axis=axis))


normalized = Primitive("softmax", _softmax, _softmax_rule, transparent=True)
log_normalized = Primitive("log_softmax", _log_softmax, _log_softmax_rule, transparent=True)
log_total = Primitive("logsumexp", _logsumexp, _logsumexp_rule, transparent=True)


@operation()
def softmax(x: Array, axis: Axes = -1) -> Array:
    """eˣ / Σ eˣ along axes."""
    x = floating(x)
    return normalized(x, axis=as_axes(axis, x.ndim))


@operation()
def log_softmax(x: Array, axis: Axes = -1) -> Array:
    """x − log Σ eˣ along axes."""
    x = floating(x)
    return log_normalized(x, axis=as_axes(axis, x.ndim))


@operation()
def logsumexp(x: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """log Σ eˣ along axes."""
    x = floating(x)
    return log_total(x, axis=as_axes(axis, x.ndim), keepdims=keepdims)
