"""Where arrays lie in memory. Offsets and strides count entries, not bytes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from minigrad.compiler.native.ir import DType
from minigrad.compiler.native.values import Value, long_axes
from minigrad.core import Shape

Run = list[int]
"""Axes that lie end to end, and so make one loop."""


@dataclass(eq=False)
class Buffer:
    """An array of the caller's (`slot`), a constant (`data`), or else a part of the workspace."""

    size: int
    dtype: DType
    slot: int | None = None
    data: Any = None


class Strided(NamedTuple):
    """Entry i lies at offset + i · strides, plus index[i] · stride for each `indirect` pair."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    indirect: tuple[tuple[Strided, int], ...] = ()

    @property
    def extent(self) -> int:
        """The number of its entries, repeats aside."""
        return math.prod(n for n, stride in zip(self.shape, self.strides) if stride)

    def over(self, axes: Sequence[int], dims: Shape) -> Strided:
        """The same array as loops over `dims` see it; `axes` has the loop for each of its dims."""
        strides = [0] * len(dims)
        for axis, k in zip(axes, long_axes(self.shape)):
            strides[axis] = self.strides[k]
        indirect = tuple((index.over(axes, dims), stride) for index, stride in self.indirect)
        return Strided(self.buffer, self.offset, dims, tuple(strides), indirect)


def packed(buffer: Buffer, shape: Shape, order: Iterable[int] | None = None) -> Strided:
    """An array that fills a buffer, with its axes in `order` from the slowest to the fastest."""
    strides, stride = [0] * len(shape), 1
    for k in reversed(list(range(len(shape)) if order is None else order)):
        strides[k], stride = stride, stride * shape[k]
    return Strided(buffer, 0, shape, tuple(strides))


def viewed(view: Value, x: Strided, *indices: Strided) -> Strided | None:
    """Where a view of `x` lies. None for a reshape that strides cannot express."""
    offset, old = x.offset, x.strides
    strides: Sequence[int] | None
    if view.op == "reshape":
        strides = _reshaped(x, view.shape)
    elif view.op == "transpose":
        strides = [old[k] for k in view.detail]
    elif view.op == "broadcast":
        strides = [0] * (len(view.shape) - len(old)) + [s * (n > 1) for s, n in zip(old, x.shape)]
    elif view.op == "windows":
        axis, step, dilation = view.detail
        strides = [*old[:axis], old[axis] * step, old[axis] * dilation, *old[axis + 1 :]]
    elif view.op == "indexed":
        axis, ndim = view.detail
        strides = (*old[:axis], *[0] * ndim, *old[axis + len(indices) :])
        return Strided(x.buffer, offset, view.shape, strides, tuple(zip(indices, old[axis:])))
    else:
        strides, remaining = [], iter(old)
        for pick in view.detail:
            stride = 0 if pick is None else next(remaining)
            offset += stride * (pick.start if isinstance(pick, range) else pick or 0)
            strides += [] if isinstance(pick, int) else [stride * pick.step if pick else 0]
    return None if strides is None else Strided(x.buffer, offset, view.shape, tuple(strides))


def _reshaped(x: Strided, shape: Shape) -> list[int] | None:
    """Merge the axes that lie end to end. Each new axis must then fall within one such run."""
    runs = merged(x.shape, long_axes(x.shape), [x.strides])
    strides, left, stride = [], 1, 0
    for n in reversed(shape):
        if left == 1 and n > 1:
            run = runs.pop()
            left, stride = math.prod(x.shape[k] for k in run), x.strides[run[-1]]
        if left % n:
            return None
        strides.append(stride)
        left, stride = left // n, stride * n
    return strides[::-1]


def merged(
    shape: Sequence[int],
    order: Iterable[int],
    arrays: Sequence[Sequence[int]],
    roles: Sequence[Any] | None = None,
) -> list[list[int]]:
    """Cut `order` into runs that can be one loop: alike in role, and even in all strides."""
    runs: list[list[int]] = []
    for k in order:
        j = runs[-1][-1] if runs else -1
        alike = bool(runs) and (roles is None or roles[j] == roles[k])
        if alike and all(strides[j] == strides[k] * shape[k] for strides in arrays):
            runs[-1].append(k)
        else:
            runs.append([k])
    return runs


def natural_order(shape: Shape, arrays: Sequence[Strided]) -> list[int]:
    """The axes from the slowest to the fastest, as the largest of the arrays has them."""
    order = list(range(len(shape)))
    if arrays:
        strides = max(arrays, key=lambda x: x.extent).strides
        moving = iter(sorted((k for k in order if strides[k]), key=lambda k: -abs(strides[k])))
        order = [next(moving) if strides[k] else k for k in order]
    return order
