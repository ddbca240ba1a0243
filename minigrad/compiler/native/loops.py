"""The kernel for elementwise work and reductions: outer loops over rows, and stages within each.

A stage is one pass over the inner axes. It ends where a reduction's result is needed, so a softmax
has three: the maximum, the exponentials with their sum, and the quotients. Vectors run along any
one axis: along the row if it is long, and across many rows if it is short.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minigrad.compiler.native.body import WRITES, Access, Point, Step, pointers, share
from minigrad.compiler.native.ir import (
    BYTE,
    F32,
    F64,
    I64,
    Code,
    DType,
    Int,
    Pointer,
    Reg,
    Variable,
    unravel,
)
from minigrad.compiler.native.maps import MAPS, REDUCTIONS

Position = tuple[list[Int], Reg | None]


class Loops(NamedTuple):
    shape: tuple[int, ...]
    outer: int  # the number of outer axes, which come first
    axis: int | None  # the axis of the vectors: the last outer one, or the last of all
    lanes: int
    tasks: int = 1
    shared: int = 0  # the number of leading axes that the tasks share out
    accesses: tuple[Access, ...] = ()
    steps: tuple[Step, ...] = ()

    def __str__(self) -> str:
        work = " ".join(step.op for step in self.steps if step.op not in ("load", "literal"))
        rows, inner = list(self.shape[: self.outer]), list(self.shape[self.outer :])
        lanes = f", {self.lanes} lanes on axis {self.axis}" * (self.lanes > 1)
        return f"loops {rows}{inner or ''}{lanes}, {self.tasks} tasks: {work}"

    @property
    def turns(self) -> list[int]:
        """How often each loop goes round."""
        return [-(-n // self.lanes) if k == self.axis else n for k, n in enumerate(self.shape)]

    @property
    def stages(self) -> list[int]:
        """The first stage in which each step can run."""
        stages: list[int] = []
        for step in self.steps:
            ready = (stages[j] + (self.steps[j].op in REDUCTIONS) for j in step.args)
            stages.append(max(ready, default=0))
        return stages

    @property
    def carried(self) -> list[int]:
        """The steps whose results a later stage needs, and that wait for it in scratch memory."""
        stages, steps = self.stages, self.steps
        late = {j for k, step in enumerate(steps) for j in step.args if stages[j] < stages[k]}
        return sorted(
            j
            for j in late
            if steps[j].args and not steps[j].is_row and steps[j].op not in REDUCTIONS
        )

    @property
    def scratch(self) -> int:
        return len(self.carried) * math.prod(self.turns[self.outer :]) * self.lanes * 8

    def emit(self, code: Code) -> None:
        _Emitter(self, code).kernel()


def wide_enough(dtype: DType, terms: int) -> DType:
    """The type of a running sum. float32 would lose digits that NumPy's pairwise sum keeps."""
    return F64 if dtype == F32 and terms > 1024 else dtype


def _neutral(op: str, dtype: DType) -> float:
    if op == "sum":
        return 0
    if dtype.kind == "b":
        return op == "min"
    info = np.iinfo(dtype) if dtype.kind != "f" else None
    low, high = (info.min, info.max) if info else (-math.inf, math.inf)
    return low if op == "max" else high


class _Emitter:
    def __init__(self, loops: Loops, code: Code) -> None:
        self.loops, self.code, self.steps = loops, code, loops.steps
        self.stages, self.carried, self.turns = loops.stages, loops.carried, loops.turns
        self.across = loops.axis is not None and loops.axis < loops.outer
        code.has_loops = bool(loops.shape)
        self.arrays = pointers(code, loops.accesses)
        self.sums: dict[int, Variable] = {}  # totals of everything, which stay in registers

    def kernel(self) -> None:
        loops, code = self.loops, self.code
        start = Point(self.arrays, loops.accesses, ())
        for k, step in enumerate(self.steps):
            access = loops.accesses[step.detail] if step.op == "load" else None
            if access and loops.shape and not any(access.strides) and not access.indirect:
                start.value(self.steps, k, code)
            elif step.op == "total":
                self._start_total(k, step)

        lead = loops.shared
        with code.loop(*share(code, math.prod(self.turns[:lead]), loops.tasks)) as flat:
            for index, mask in self._nest(
                self._leading(unravel(flat, self.turns[:lead])), loops.outer
            ):
                self._row(index, mask, start.values)
        for k, total in self.sums.items():
            self.arrays[self.steps[k].detail[0]].store(total.get())

    def _leading(self, index: list[Int]) -> Position:
        axis, lanes = self.loops.axis, self.loops.lanes
        if axis is None or axis >= len(index):
            return index, None
        index[axis] *= lanes
        n = self.loops.shape[axis]
        return index, self.code.first(n - index[axis], lanes) if n % lanes else None

    def _nest(self, position: Position, depth: int) -> Iterator[Position]:
        """Open loops until `depth` axes have an index. The caller's loop body is emitted inside."""
        (index, mask), code, lanes = position, self.code, self.loops.lanes
        if len(index) == depth:
            yield position
            return
        n = self.loops.shape[len(index)]
        if len(index) != self.loops.axis:
            with code.loop(0, n) as i:
                yield from self._nest(([*index, i], mask), depth)
            return
        # The last vector may be short. Mask them all if that is free, or else emit it apart.
        whole = n - n % lanes
        together = code.target.has_masks and 0 < whole < n < 8 * lanes
        for low, high in [(0, n)] if together else [(0, whole), (whole, n)]:
            if low < high:
                with code.loop(low, high, lanes) as i:
                    mask = code.first(n - i, lanes) if high > whole else None
                    yield from self._nest(([*index, i], mask), depth)

    def _point(self, position: Position, vectors: bool, known: dict[int, Reg]) -> Point:
        (index, mask), loops = position, self.loops
        lanes = (loops.axis, loops.lanes, mask) if vectors else ()
        point = Point(self.arrays, loops.accesses, index, *lanes)
        point.values.update(known)
        return point

    def _row(self, index: list[Int], mask: Reg | None, known: dict[int, Reg]) -> None:
        row = self._point((index, mask), self.across, known)
        for stage in range(max(self.stages) + 1):
            now = [k for k, step in enumerate(self.steps) if self.stages[k] == stage and step.args]
            self._run(row, [k for k in now if self.steps[k].is_row])
            if inside := [k for k in now if not self.steps[k].is_row]:
                self._stage(row, inside)

    def _stage(self, row: Point, ks: list[int]) -> None:
        loops, code, steps = self.loops, self.code, self.steps
        terms = math.prod(self.turns[loops.outer :])
        running = {}
        for k in (k for k in ks if steps[k].op in REDUCTIONS):
            op, dtype = steps[k][:2]
            dtype = wide_enough(dtype, terms) if op == "sum" else dtype
            running[k] = Variable(code.constant(_neutral(op, dtype), dtype, loops.lanes))

        needed = {j for k in ks for j in steps[k].args}
        for position in self._nest((list(row.index), row.mask), len(loops.shape)):
            point = self._point(position, True, row.values)
            for j in self.carried:
                if j in needed and j not in ks:
                    point.values[j] = self._waiting(j, point).load(loops.lanes)
            self._run(point, [k for k in ks if k not in running])
            for j in set(self.carried).intersection(ks):
                self._waiting(j, point).store(point.values[j], loops.lanes)
            for k, total in running.items():
                term = point.value(steps, steps[k].args[0], code).astype(total.dtype)
                new = MAPS[REDUCTIONS[steps[k].op]][1](old := total.get(), term)
                total.set(point.mask.select(new, old) if point.mask and not self.across else new)

        for k, total in running.items():
            combine = MAPS[REDUCTIONS[steps[k].op]][1]
            result = total.get() if self.across else total.get().fold(combine)
            row.values[k] = result.astype(steps[k].dtype)

    def _waiting(self, k: int, point: Point) -> Pointer:
        """The place in scratch memory for this vector of a carried step."""
        loops, stride, strides = self.loops, self.loops.lanes, []
        for axis in reversed(range(loops.outer, len(loops.shape))):
            strides.append(1 if axis == loops.axis else stride)
            stride *= self.turns[axis]
        start = Pointer(self.code, "%scratch", BYTE) + self.carried.index(k) * stride * 8
        return start.of(self.steps[k].dtype).at(point.index[::-1], strides)

    def _run(self, point: Point, ks: Sequence[int]) -> None:
        """Writes come last, so that a result may take the place of an argument."""
        for k in sorted(ks, key=lambda k: self.steps[k].op in WRITES):
            if self.steps[k].op == "total":
                self._add_to_total(point, k)
            else:
                point.run(self.steps, k, self.code)

    # Each task adds up totals of its own, lane by lane, and a later kernel sums these.

    def _start_total(self, k: int, step: Step) -> None:
        (i, size, lanes), code = step.detail, self.code
        self.arrays[i] += Reg(code, "%task", I64, 1) * size
        if any(self.loops.accesses[i].strides):
            count = size * step.dtype.itemsize
            code.emit(f"call void @llvm.memset({self.arrays[i]}, i8 0, i64 {count}, i1 false)")
        else:
            self.sums[k] = Variable(code.constant(0, step.dtype, lanes))

    def _add_to_total(self, point: Point, k: int) -> None:
        step = self.steps[k]
        term = (
            point.value(self.steps, step.args[0], self.code).astype(step.dtype).spread(point.lanes)
        )
        term = point.mask.select(term, 0) if point.mask else term
        if k in self.sums:
            self.sums[k].set(self.sums[k].get() + term)
        else:
            place, _ = point.address(step.detail[0])
            place.store(place.load(point.lanes) + term)
