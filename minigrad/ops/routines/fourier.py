"""Fourier transforms. The matrix of the transform is symmetric, so it is its own transpose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, Linear, asarray
from minigrad.ops.activations import floating
from minigrad.ops.batching import stacked
from minigrad.ops.elementwise import conjugated
from minigrad.ops.routines.common import along, filled, part, routine
from minigrad.ops.shapes import Axes, as_axes

Transform = Callable[..., Array]


def _opposite(norm: str | None) -> str | None:
    """The `norm` that gives the inverse transform the scale of the forward one, and conversely."""
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def _multiplicity(spectrum: Array, n: int, axis: int) -> Array:
    """How often each frequency of a half spectrum occurs in the whole."""
    k = np.arange(spectrum.shape[axis])
    return along(np.where(2 * k % n == 0, 1, 2).astype(spectrum.dtype), axis, spectrum.ndim)


def _rfft_rule(g: Array, z: Array, x: Array, n: int, axis: int, norm: str | None) -> Array:
    halved = np.conjugate(g) / _multiplicity(g, n, axis)
    return from_half(halved, n=n, axis=axis, norm=_opposite(norm))


def _irfft_rule(g: Array, z: Array, x: Array, n: int, axis: int, norm: str | None) -> Array:
    spectrum = to_half(g, n=n, axis=axis, norm=_opposite(norm))
    return np.conjugate(spectrum) * _multiplicity(spectrum, n, axis)


forward: Linear = Linear("fft", np.fft.fft, lambda g, z, x, **p: forward(g, **p), batch=stacked)
inverse: Linear = Linear("ifft", np.fft.ifft, lambda g, z, x, **p: inverse(g, **p), batch=stacked)
to_half = Linear("rfft", np.fft.rfft, _rfft_rule, batch=stacked)
from_half = Linear("irfft", np.fft.irfft, _irfft_rule, batch=stacked)


def _declare(op: Linear) -> Transform:
    @routine(f"fft.{op.name}")
    def transform(a: Array, n: int | None = None, axis: int = -1, norm: Any = None) -> Array:
        a = floating(a)
        axis = as_axes(axis, a.ndim)[0] - a.ndim
        given = a.shape[axis]
        n = int(n) if n is not None else 2 * (given - 1) if op is from_half else given
        if n < 1:
            raise ValueError(f"a Fourier transform needs at least one point, but got {n}")
        taken = n // 2 + 1 if op is from_half else n
        if taken != given:
            a = np.concatenate([part(a, axis, taken), filled(a, axis, max(taken - given, 0))], axis)
        return op(a, n=n, axis=axis, norm=norm)

    return transform


fft, ifft, rfft, irfft = map(_declare, (forward, inverse, to_half, from_half))


@routine("fft.")
def hfft(a: Array, n: int | None = None, axis: int = -1, norm: Any = None) -> Array:
    return irfft(conjugated(asarray(a)), n, axis, _opposite(norm))


@routine("fft.")
def ihfft(a: Array, n: int | None = None, axis: int = -1, norm: Any = None) -> Array:
    return np.conjugate(rfft(a, n, axis, _opposite(norm)))


def _declare_many(name: str, last: Transform, others: Transform, usual: Any) -> None:
    """A transform over several axes: `last` along the last of them, and `others` along the rest."""

    @routine(f"fft.{name}")
    def transform(
        a: Array, s: Sequence[int] | None = None, axes: Any = usual, norm: Any = None
    ) -> Array:
        a = asarray(a)
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        lengths = [None] * len(axes) if s is None else s
        steps = [
            (others, a.shape[k] if n == -1 else n, k) for n, k in zip(lengths, axes, strict=True)
        ]
        steps[-1:] = [(last, *step[1:]) for step in steps[-1:]]
        for step, n, axis in steps if last is irfft else steps[::-1]:
            a = step(a, n, axis, norm)
        return a


for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
    _declare_many("fft" + _suffix, fft, fft, _axes)
    _declare_many("ifft" + _suffix, ifft, ifft, _axes)
    _declare_many("rfft" + _suffix, rfft, fft, _axes)
    _declare_many("irfft" + _suffix, irfft, ifft, _axes)


def _shifted(x: Array, axes: Axes, direction: int) -> Array:
    x = asarray(x)
    axes = as_axes(axes, x.ndim)
    return np.roll(x, [direction * (x.shape[k] // 2) for k in axes], axes)


@routine("fft.")
def fftshift(x: Array, axes: Axes = None) -> Array:
    return _shifted(x, axes, 1)


@routine("fft.")
def ifftshift(x: Array, axes: Axes = None) -> Array:
    return _shifted(x, axes, -1)
