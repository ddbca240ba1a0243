"""A function's Jacobian by central differences, set against that of the backward pass.

A large step bends with the function and a small one drowns in rounding, and where the good steps
lie depends on the function as much as on the data. So one likely step is tried first, and an entry
that it does not confirm is measured again with a whole ladder of steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, Watcher, concrete, switch_mode
from minigrad.tensor import Tensor
from minigrad.transforms import vjp

EPSILON = float(np.finfo(np.float64).eps)
MOST_ROWS = 256
"""A result with more entries than this is checked through random weighted sums of them."""


def double(x: Any) -> Array:
    """The numbers of an array or a tensor, in double precision."""
    x = np.asarray(concrete(x, "gradcheck"))
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def weights_like(arrays: Sequence[Array]) -> list[Array]:
    """A fixed weight for each entry."""
    return _shaped(_weights(sum(map(_count, arrays))), arrays)


def _weights(*shape: int) -> Array:
    """Never 1, which would forgive a rule that forgets the incoming gradient, nor all positive."""
    random = np.random.default_rng(0)
    weights = random.uniform(1.25, 2, shape) * random.choice([-1, 1], shape)
    return weights * -np.sign(weights.flat[0]) if weights.size else weights


def _count(x: Array) -> int:
    return int(x.size) * (2 if x.dtype.kind == "c" else 1)


def _vector(arrays: Sequence[Array]) -> Array:
    """All entries in one real vector, in which a complex number takes two places."""
    return np.concatenate([np.empty(0), *(double(x).ravel().view(np.float64) for x in arrays)])


def _shaped(vector: Array, like: Sequence[Array]) -> list[Array]:
    """The inverse of `_vector`."""
    pieces = np.split(vector, np.cumsum([_count(x) for x in like], dtype=int))
    kinds = [np.complex128 if x.dtype.kind == "c" else np.float64 for x in like]
    return [piece.view(kind).reshape(x.shape) for piece, kind, x in zip(pieces, kinds, like)]


def _entry(position: int, like: Sequence[Array], names: Sequence[str]) -> str:
    """What to call a place in the vector of these arrays."""
    marked = _shaped(np.eye(1, sum(map(_count, like)), position)[0], like)
    x, name = next((x, name) for x, name in zip(marked, names) if x.any())
    index = f" at {np.argwhere(x)[0].tolist()}" if x.ndim else ""
    return ("the imaginary part of " if x.imag.any() else "") + name + index


class _Path(Watcher):
    """Watches the operations on a gradient's way: how many, and the coarsest floats among them."""

    length, eps = 0, EPSILON

    def forward(self, op: Any, args: Any, out: Array, node: Any) -> None:
        if node:
            self.length += 1
            self.eps = max(self.eps, float(np.finfo(out.dtype).eps))


class Comparison:
    """The Jacobian of `f` at a point, by the backward pass and by differences."""

    def __init__(self, f: Callable[..., list[Array]], point: list[Array], rtol: float) -> None:
        self.f, self.point, self.rtol, self.x = f, point, rtol, _vector(point)
        self.out, pull_back = vjp(f, *point)
        self.y = _vector(self.out)
        self.finite = np.isfinite(self.y)
        if self.y.size and not self.finite.any():
            raise ValueError("the function is nowhere finite at these inputs; check it elsewhere")
        here = self._values(self.x)
        if not np.array_equal(here, self._values(self.x), equal_nan=True):
            raise ValueError(
                "two calls at the same inputs give different results; draw from mg.random, or "
                "seed your generator inside the function"
            )
        self.summed = self.y.size > MOST_ROWS
        rows = _weights(8, self.y.size) if self.summed else np.diag(_weights(self.y.size))
        self.rows = rows * self.finite
        claimed = [_vector(pull_back(_shaped(row, self.out))) for row in self.rows]
        self.claimed = np.reshape(claimed, (len(rows), self.x.size))
        self.path = _Path()
        with switch_mode(watcher=self.path):
            vjp(f, *point)
        self.noise = self._noise(here)
        # Where the true derivative is 0, both sides are left with the rounding of larger ones.
        sizes = np.append(self.claimed, self.y if self.y.any() else self._nearby())
        self.dust = 1e-12 * np.max(abs(sizes), where=np.isfinite(sizes), initial=0)

    def _values(self, x: Array) -> Array:
        y = _vector(self.f(*map(Tensor, _shaped(x, self.point))))
        return np.where(self.finite, y, 0)

    def _nearby(self) -> Array:
        """A scale for a function that is 0 here. Beyond 1, a steep one would be forgiven."""
        try:
            return np.minimum(abs(self._values(self.x * (1 + _weights(self.x.size) / 16))), 1)
        except (ValueError, ArithmeticError):  # that left the function's domain
            return 0

    def _noise(self, y: Array) -> Array:
        """How far rounding moves each row, found by shaking the last bits of the inputs."""
        moved = self._shaken(y, 4 * self.path.eps, 3)
        # After a cancellation, as in 1 − tanh², a result stays put and then jumps by a whole ulp.
        for size in np.logspace(-14, -4, 11):
            if not moved.all():
                jump = self._shaken(y, size, 1)
                moved += jump * ((moved == 0) & (jump < 1e-14))
        precision = max((np.finfo(out.dtype).eps for out in self.out), default=EPSILON)
        return abs(self.rows) @ (moved + 4 * precision * abs(y))

    def _shaken(self, y: Array, size: float, tries: int) -> Array:
        shakes = 1 + size * _weights(tries, self.x.size)
        try:
            moved = np.max([abs(self._values(self.x * shake) - y) for shake in shakes], axis=0)
        except (ValueError, ArithmeticError):  # that left the function's domain
            return np.zeros_like(y)
        return np.nan_to_num(moved, posinf=0)

    def _difference(self, i: int, step: float) -> Array:
        ahead, behind = self.x.copy(), self.x.copy()
        ahead[i] += step
        behind[i] -= step
        try:
            change = self._values(ahead) - self._values(behind)
        except (ValueError, ArithmeticError):  # the step left the function's domain
            return np.full(len(self.rows), np.nan)
        return self.rows @ change / (ahead[i] - behind[i])

    def _is_confirmed(self, i: int) -> bool:
        step = EPSILON ** (1 / 3) * (abs(self.x[i]) or 1)
        measured, blur = self._difference(i, step), self.noise / step
        close = abs(self.claimed[:, i] - measured) <= self.rtol * abs(measured) + blur
        return bool(np.all(close & (blur <= self.rtol * abs(self.claimed).max(initial=0))))

    def _measure(self, i: int) -> tuple[Array, Array]:
        """A column and its uncertainty, from the largest step that smaller ones agree with."""
        size = abs(self.x[i]) or abs(self.x[np.isfinite(self.x)]).max() or 1
        steps = np.union1d(size * np.logspace(-15, -1, 15), np.logspace(-15, 2, 18))
        best, doubt = np.full(len(self.rows), np.nan), np.full(len(self.rows), np.inf)
        vanished = np.zeros(len(self.rows), bool)
        for step in steps[steps > 2 * EPSILON * abs(self.x[i])]:
            near, far = self._difference(i, step), self._difference(i, 2 * step)
            error = 4 * (abs(near - far) + self.noise / step)
            better = (error < doubt) & ~(abs(near - best) > error + doubt)
            best, doubt = np.where(better, near, best), np.where(better, error, doubt)
            vanished |= abs(near) <= self.dust
        is_dust = vanished & (abs(best) <= 4 * doubt) & (abs(self.claimed[:, i]) <= self.dust)
        return best, np.where(is_dust, np.inf, doubt)

    def worst(self, inputs: Sequence[str]) -> str | None:
        """A description of the entry that is furthest outside its tolerance, if any is."""
        faults = []
        for i in np.flatnonzero(np.isfinite(self.x)).tolist():  # a mask of −∞ cannot be moved
            if not self._is_confirmed(i):
                measured, doubt = self._measure(i)
                miss = abs(self.claimed[:, i] - measured)
                excess = np.nan_to_num(miss / (self.rtol * abs(measured) + doubt), nan=np.inf)
                wrong = np.flatnonzero((excess > 1) & (miss != 0))
                faults += [(excess[j], int(j), i, measured[j]) for j in wrong]
        if not faults:
            return None
        _, j, i, measured = max(faults, key=lambda fault: fault[0])
        names = [f"result {k}" for k in range(len(self.out))]
        result = "a weighted sum of the results" if self.summed else _entry(j, self.out, names)
        argument = _entry(i, self.point, inputs)
        weight = 1 if self.summed else self.rows[j, j]
        return (
            f"for {result} in {argument} (which is {self.x[i]:.6g}), the backward pass gives "
            f"{self.claimed[j, i] / weight:.9g} but finite differences give "
            f"{measured / weight:.9g}; {len(faults)} of {self.claimed.size} entries disagree"
        )
