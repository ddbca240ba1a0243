"""`gradcheck`: the backward pass, judged by central differences.

A large step bends with the function and a small one drowns in rounding, and where the good steps
lie depends on the function as much as on the data. So one likely step is tried first, and an entry
that it does not confirm is measured again with a whole ladder of steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, asarray, concrete, no_grad
from minigrad.tensor import Tensor
from minigrad.transforms import vjp
from minigrad.transforms.trees import flatten, unflatten

EPSILON = float(np.finfo(np.float64).eps)
MOST_ROWS = 256
"""A result with more entries than this is checked through random weighted sums of them."""


def gradcheck(f: Callable[..., Any], *inputs: Any, order: int = 1, rtol: float = 1e-5) -> None:
    """Raise AssertionError, naming the worst entry, unless the derivatives of `f` are right.

    Args:
        f: takes the inputs, and returns arrays of any shape, alone or in containers.
        inputs: numbers, arrays, tensors or containers of them. Those of a floating or complex
            type are checked, in double precision; the others reach `f` as they are.
        order: check the derivatives up to this order.
        rtol: the relative error allowed, on top of the differences' own uncertainty.
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, but is {order}")
    leaves, tree = flatten(inputs)
    places = [i for i, x in enumerate(leaves) if np.asarray(_numbers(x)).dtype.kind in "fc"]
    if not places:
        raise TypeError("gradcheck needs a floating input; give floats, such as 1.0 for 1")
    point = [_double(leaves[i]) for i in places]

    def results(*values: Array) -> list[Array]:
        given = dict(zip(places, values))
        out = f(*unflatten(tree, [given.get(i, x) for i, x in enumerate(leaves)]))
        return [y for y in map(asarray, flatten(out)[0]) if y.dtype.kind in "fc"]

    function: Callable[..., list[Array]] = results
    with no_grad(), np.errstate(all="ignore"):
        for k in range(1, order + 1):
            if fault := _Comparison(function, point, rtol).worst(places):
                which = "gradient" if k == 1 else f"derivative of order {k}"
                raise AssertionError(f"wrong {which}: {fault}")
            function = _with_gradient(function)


def _numbers(x: Any) -> Array:
    return concrete(x, "gradcheck")


def _double(x: Any) -> Array:
    x = np.asarray(_numbers(x))
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _with_gradient(f: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    """The results of `f`, followed by the gradient of a fixed weighted sum of them."""

    def extended(*values: Array) -> list[Array]:
        out, pull_back = vjp(f, *values)
        weights = _shaped(_weights(sum(map(_count, out))), out)
        return [*out, *pull_back(weights)]

    return extended


def _weights(*shape: int) -> Array:
    """Never 1, which would forgive a rule that forgets the incoming gradient."""
    random = np.random.default_rng(0)
    return random.uniform(1.25, 2, shape) * random.choice([-1, 1], shape)


def _count(x: Array) -> int:
    return int(x.size) * (2 if x.dtype.kind == "c" else 1)


def _vector(arrays: Sequence[Array]) -> Array:
    """All entries in one real vector, in which a complex number takes two places."""
    return np.concatenate([np.empty(0), *(_double(x).ravel().view(np.float64) for x in arrays)])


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


class _Comparison:
    """The Jacobian of `f` at a point, by the backward pass and by differences."""

    def __init__(self, f: Callable[..., list[Array]], point: list[Array], rtol: float) -> None:
        self.f, self.point, self.rtol, self.x = f, point, rtol, _vector(point)
        self.out, pull_back = vjp(f, *point)
        self.y = _vector(self.out)
        self.finite = np.isfinite(self.y)
        if self.y.size and not self.finite.any():
            raise ValueError("the function is nowhere finite at these inputs; check it elsewhere")
        self.summed = self.y.size > MOST_ROWS
        rows = _weights(8, self.y.size) if self.summed else np.diag(_weights(self.y.size))
        self.rows = rows * self.finite
        claimed = [_vector(pull_back(_shaped(row, self.out))) for row in self.rows]
        self.claimed = np.reshape(claimed, (len(rows), self.x.size))
        self.noise = self._noise()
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

    def _noise(self) -> Array:
        """How far rounding moves each row, found by shaking the last bits of the inputs."""
        y = np.where(self.finite, self.y, 0)
        shakes = 1 + 4 * EPSILON * _weights(3, self.x.size)
        moved = np.max([abs(self._values(self.x * shake) - y) for shake in shakes], axis=0)
        precision = max((np.finfo(out.dtype).eps for out in self.out), default=EPSILON)
        return abs(self.rows) @ (np.nan_to_num(moved, posinf=0) + 4 * precision * abs(y))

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
        size = abs(self.x[i]) or abs(self.x).max() or 1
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

    def worst(self, places: Sequence[int]) -> str | None:
        """A description of the entry that is furthest outside its tolerance, if any is."""
        faults = []
        for i in range(self.x.size):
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
        argument = _entry(i, self.point, [f"input {k}" for k in places])
        weight = 1 if self.summed else self.rows[j, j]
        return (
            f"for {result} in {argument} (which is {self.x[i]:.6g}), the backward pass gives "
            f"{self.claimed[j, i] / weight:.9g} but finite differences give "
            f"{measured / weight:.9g}; {len(faults)} of {self.claimed.size} entries disagree"
        )
