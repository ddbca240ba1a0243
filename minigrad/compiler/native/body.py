"""The body of a kernel: steps at one point of a nest of loops, and their instructions.

A kernel's description holds no address, so equal kernels are equal tuples and are compiled once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.native.ir import I64, Code, DType, Int, Pointer, Reg
from minigrad.compiler.native.maps import MAPS, cost

SIGNATURE = "void @{}(ptr %arrays, i64 %task, ptr %scratch)"
"""Of every kernel. It does its `task`-th share, with memory of the thread's own in `scratch`."""

TASK = 8000  # cycles, below which work is not worth cutting in two
WRITES = ("assign", "accumulate", "check")


class Access(NamedTuple):
    """How a kernel walks one of its arrays. `indirect` pairs index arrays with their strides."""

    dtype: DType
    strides: tuple[int, ...]
    indirect: tuple[tuple[int, int], ...] = ()


class Step(NamedTuple):
    """A map or a reduction of earlier steps, a "literal", a "load", a "total", or one of `WRITES`.

    The detail is the bytes of a literal, or else the number of the array that is read or written.
    """

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    detail: Any = None
    is_row: bool = False  # done once a row, outside the inner loops


class Point:
    """Where the loops stand: at `index`, and on `lanes` entries from there along `axis`."""

    def __init__(
        self,
        arrays: Sequence[Pointer],
        accesses: Sequence[Access],
        index: Sequence[Int],
        axis: int | None = None,
        lanes: int = 1,
        mask: Reg | None = None,
    ) -> None:
        self.arrays, self.accesses, self.index = arrays, accesses, index
        self.axis, self.lanes, self.mask = axis, lanes, mask
        self.values: dict[int, Reg] = {}

    def address(self, i: int) -> tuple[Pointer, int]:
        """The first entry of array `i` here, and the distance between the lanes."""
        access = self.accesses[i]
        place = self.arrays[i].at(self.index, access.strides)
        for index, stride in access.indirect:
            place += self.load(index) * stride
        return place, 0 if self.axis is None else access.strides[self.axis]

    def load(self, i: int) -> Reg:
        place, stride = self.address(i)
        return place.load(self.lanes, stride, self.mask)

    def value(self, steps: Sequence[Step], k: int, code: Code) -> Reg:
        """The result of step `k`. Loads and literals are made where they are first needed."""
        if k not in self.values:
            op, dtype, _, detail, _ = steps[k]
            literal = op == "literal" and code.constant(np.frombuffer(detail, dtype)[0], dtype)
            self.values[k] = literal or self.load(detail)
        return self.values[k]

    def run(self, steps: Sequence[Step], k: int, code: Code) -> None:
        """Do a map or a write."""
        op, dtype, arguments, detail, _ = steps[k]
        args = [self.value(steps, j, code) for j in arguments]
        if op == "check":
            wrong = ~args[0] if self.mask is None else ~args[0] & self.mask
            with code.when(wrong.any(), rarely=True):
                self.arrays[detail].store(code.constant(1, I64))
        elif op in WRITES:
            place, stride = self.address(detail)
            entry = (
                args[0] if op == "assign" else place.load(self.lanes, stride, self.mask) + args[0]
            )
            place.store(entry, self.lanes, stride, self.mask)
        else:
            self.values[k] = args[0].astype(dtype) if op == "cast" else MAPS[op][1](*args)


def work(steps: Sequence[Step]) -> int:
    """Roughly the instructions for one vector."""
    return sum(cost(step.op) for step in steps if step.op != "literal" and not step.is_row)


def pointers(code: Code, accesses: Sequence[Access]) -> list[Pointer]:
    table = Pointer(code, "%arrays", I64)
    return [(table + i).follow(access.dtype) for i, access in enumerate(accesses)]


def share(code: Code, count: int, tasks: int, task: Int = None) -> tuple[Int, Int]:
    """The part of `range(count)` that falls to this task. There are no more tasks than that."""
    if tasks == 1:
        return 0, count
    task = Reg(code, "%task", I64, 1) if task is None else task
    return task * count // tasks, (task + 1) * count // tasks


def tasks_for(cycles: float, limit: int) -> int:
    """How many tasks some work is cut into. No thread count enters, so none changes a result."""
    tasks = 1
    while 2 * tasks <= min(limit, 32) and cycles >= TASK * tasks**2:
        tasks *= 2
    return tasks
