"""A kernel in the making: its steps and arrays, before its loops are chosen."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from minigrad.compiler.native.body import Access, Step
from minigrad.compiler.native.ir import DType
from minigrad.compiler.native.layout import Buffer, Strided
from minigrad.compiler.native.loops import Loops
from minigrad.compiler.native.tiles import Tiles
from minigrad.compiler.native.transposer import Transposition
from minigrad.core import Shape

Placer = Callable[[Sequence[int]], Strided]
"""Gives a result its memory, once the order of the kernel's axes is known."""


class Call(NamedTuple):
    kernel: Loops | Tiles | Transposition
    arrays: list[tuple[Buffer, int]]  # each with the offset of its first entry
    cycles: float  # an estimate


class Draft:
    def __init__(self, dims: Shape) -> None:
        self.dims = dims
        self.steps: list[Step] = []
        self.arrays: list[Strided | Placer] = []
        self.indirect: dict[int, tuple[tuple[int, int], ...]] = {}

    def step(
        self,
        op: str,
        dtype: DType,
        args: Sequence[int] = (),
        detail: object = None,
        is_row: bool = False,
    ) -> int:
        self.steps.append(Step(op, dtype, tuple(args), detail, is_row))
        return len(self.steps) - 1

    def array(self, x: Strided | Placer) -> int:
        self.arrays.append(x)
        i = len(self.arrays) - 1
        if isinstance(x, Strided):
            self.indirect[i] = tuple((self.array(index), stride) for index, stride in x.indirect)
        return i

    @property
    def placed(self) -> list[Strided]:
        return [x for x in self.arrays if isinstance(x, Strided)]

    def length(self, run: Sequence[int]) -> int:
        return math.prod(self.dims[k] for k in run)

    def finish(
        self, runs: Sequence[Sequence[int]], order: Sequence[int]
    ) -> tuple[tuple[Access, ...], list[tuple[Buffer, int]]]:
        """Lay out the results in `order`, and describe each array to loops over `runs` of axes."""
        arrays = [x if isinstance(x, Strided) else x(order) for x in self.arrays]
        accesses = [
            Access(
                x.buffer.dtype, tuple(x.strides[run[-1]] for run in runs), self.indirect.get(i, ())
            )
            for i, x in enumerate(arrays)
        ]
        return tuple(accesses), [(x.buffer, x.offset) for x in arrays]
