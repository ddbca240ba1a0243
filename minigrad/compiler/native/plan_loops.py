"""Choose the loops of an elementwise or reducing kernel: their order, vectors and tasks."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

from minigrad.compiler.native.body import tasks_for, work
from minigrad.compiler.native.draft import Call, Draft, Placer
from minigrad.compiler.native.ir import is_near
from minigrad.compiler.native.layout import Buffer, Run, Strided, merged, natural_order
from minigrad.compiler.native.llvm import Target
from minigrad.compiler.native.loops import Loops, wide_enough
from minigrad.compiler.native.maps import REDUCTIONS, SCALAR_MAPS, cost
from minigrad.compiler.native.plan_copies import is_plain_copy, transposition, turn


class Total(NamedTuple):
    """A sum across rows: its step, the axes that it keeps, and where its result goes."""

    step: int
    kept: Collection[int]
    result: Placer


def plan_loops(
    draft: Draft,
    target: Target,
    inner: Collection[int] = (),
    totals: Sequence[Total] = (),
    scattered: Strided | None = None,
) -> list[Call]:
    """`scattered` is the array that an update writes, where two points may hit one entry."""
    natural = natural_order(draft.dims, [x for x in draft.placed if x is not scattered])
    if scattered and scattered.indirect:  # the last write wins, so keep NumPy's order
        natural.sort()
    natural = [k for k in natural if draft.dims[k] > 1]
    roles = [(k in inner, *(k in total.kept for total in totals)) for k in range(len(draft.dims))]
    strides = [x.strides for x in draft.placed]
    runs = merged(draft.dims, sorted(natural, key=lambda k: k in inner), strides, roles)

    model = _Model(draft, target, inner, runs, natural, scattered)
    options = [run for run in reversed(runs) if not scattered or scattered.strides[run[-1]]]
    cycles, vector = min(((model.cycles(run), run) for run in [*options, []]), key=lambda c: c[0])
    order, turned = sorted(runs, key=lambda run: run is vector), model.turned(vector)
    if (
        len(turned) == 1
        and is_plain_copy(draft)
        and draft.placed[1 - turned[0]].strides[vector[-1]] == 1
    ):
        return [transposition(draft, order, *draft.placed)]
    written = {step.detail for step in draft.steps if step.op == "assign"}
    before = [turn(draft, i, order) for i in turned if i not in written]
    after = [turn(draft, i, order, is_written=True) for i in turned if i in written]

    runs = sorted(order, key=lambda run: run[0] in inner)
    loops = Loops(
        shape=tuple(map(draft.length, runs)),
        outer=sum(run[0] not in inner for run in runs),
        axis=runs.index(vector) if vector else None,
        lanes=model.lanes(vector) * model.vectors_at_once(vector, cycles),
    )
    loops = _shared_out(loops, cycles, loops.turns[: _independent(loops, runs, scattered)])
    finals = [_partial_sums(draft, loops, runs, total) for total in totals]
    accesses, arrays = draft.finish(runs, sorted(natural, key=lambda k: k in vector))
    call = Call(loops._replace(accesses=accesses, steps=tuple(draft.steps)), arrays, cycles)
    after += [call for final, summed in finals for call in plan_loops(final, target, summed)]
    return [*before, call, *after]


class _Model(NamedTuple):
    """What the kernel would cost with its vectors along a given run, or with none: []."""

    draft: Draft
    target: Target
    inner: Collection[int]
    runs: list[Run]
    natural: list[int]
    scattered: Strided | None

    def lanes(self, run: Run) -> int:
        floats = [step.dtype.itemsize for step in self.draft.steps if step.dtype.kind == "f"]
        widest = self.target.vector_bytes // max(floats, default=4)
        return min(widest, 1 << (self.draft.length(run) - 1).bit_length())

    def vectors_at_once(self, run: Run, cycles: float) -> int:
        """A long chain of steps leaves the processor waiting, unless several vectors go through."""
        steps, n, lanes = self.draft.steps, self.draft.length(run), self.lanes(run)
        waits = work(steps) >= 20 or any(step.op in REDUCTIONS for step in steps)
        fitting = (k for k in (4, 2) if n % (k * lanes) == 0 or n > 6 * k * lanes)
        return next(fitting, 1) if waits and cycles > 5000 else 1

    def cycles(self, run: Run) -> float:
        draft, steps, lanes = self.draft, self.draft.steps, self.lanes(run)
        size, n, turned = math.prod(draft.dims), draft.length(run), self.turned(run)
        filled = n / -(-n // lanes)  # lanes in use, on average
        placed = [(i, x) for i, x in enumerate(draft.arrays) if isinstance(x, Strided)]
        one_by_one = sum(cost(step.op) for step in steps if step.op in SCALAR_MAPS) * (lanes - 1)
        each_vector = (work(steps) + one_by_one) / 2 + 1
        each_vector += sum(self._moving(x, run) for i, x in placed if i not in turned)
        each_row = sum(cost(step.op) for step in steps if step.is_row) / 2
        if run and run[0] in self.inner:
            each_row = (each_row + 8 * sum(step.op in REDUCTIONS for step in steps)) * filled

        entries_turned: float = sum(x.extent for i, x in placed if i in turned)
        if run and self.natural[-1] not in run:  # a new array will lie crosswise to its next reader
            results = (s for s in steps if s.op == "assign" and not s.is_row)
            entries_turned += size * sum(callable(draft.arrays[s.detail]) for s in results) / 2
        rows = size // draft.length(list(self.inner))
        return (size * each_vector + rows * each_row + 0.6 * lanes * entries_turned) / filled

    def _moving(self, x: Strided, run: Run) -> int:
        """The extra cycles for one vector of an array that is not contiguous along it."""
        stride = x.strides[run[-1]] if run else 0
        if run and any(index.strides[run[-1]] for index, _ in x.indirect):
            return 2 * self.lanes(run) + 8
        if stride in (0, 1):
            return 0
        return 2 * abs(stride) if is_near(stride, self.target) else 2 * self.lanes(run) + 8

    def turned(self, run: Run) -> list[int]:
        """The arrays for which a transposed copy is better than gathering their entries."""
        return [
            i
            for i, x in enumerate(self.draft.arrays)
            if isinstance(x, Strided) and self._moving(x, run) > 8 and self._can_turn(x)
        ]

    def _can_turn(self, x: Strided) -> bool:
        is_plain = x is not self.scattered and not x.indirect and x.buffer.dtype.itemsize >= 4
        has_grain = any(x.strides[r[-1]] == 1 and self.draft.length(r) >= 4 for r in self.runs)
        return is_plain and has_grain and 256 <= x.extent <= x.buffer.size


def _shared_out(loops: Loops, cycles: float, turns: list[int]) -> Loops:
    """Tasks share out as many leading axes as it takes to give each an even part."""
    tasks = tasks_for(cycles, math.prod(turns))
    counts = itertools.accumulate(turns, operator.mul, initial=1)
    even = (k for k, n in enumerate(counts) if n % tasks == 0 or n >= 8 * tasks)
    return loops._replace(tasks=tasks, shared=next(even, len(turns)))


def _independent(loops: Loops, runs: Sequence[Run], scattered: Strided | None) -> int:
    """How many leading axes can be shared among tasks, with no two of them writing one entry?"""
    if not scattered or scattered.indirect:
        return 0 if scattered else loops.outer
    strides = [abs(scattered.strides[run[-1]]) for run in runs]
    reach = [stride * (n - 1) for stride, n in zip(strides, loops.shape)]
    return next((k for k, stride in enumerate(strides) if stride <= sum(reach[k + 1 :])), len(runs))


def _partial_sums(
    draft: Draft, loops: Loops, runs: Sequence[Run], total: Total
) -> tuple[Draft, list[int]]:
    """Give a total memory for each task's sums, and draft the kernel that adds those up."""
    step, kept = draft.steps[total.step], sorted(total.kept)
    vector = runs[loops.axis] if loops.axis is not None else []
    lanes = 1 if step.is_row and (loops.axis or 0) >= loops.outer else loops.lanes
    spare = 1 if vector and vector[0] in kept else lanes  # lanes that hold parts of the same sum

    strides, size = [0] * len(draft.dims), spare
    for run in sorted(runs, key=lambda run: run is vector)[::-1]:
        for k in reversed(run) if run[0] in kept else ():
            strides[k], size = size, size * draft.dims[k]
        size += -size % lanes
    size += -size % 16  # no two tasks share a line of the cache
    spanned = math.prod(loops.shape[: loops.outer if step.is_row else None])
    dtype = wide_enough(step.dtype, spanned // (loops.tasks * spare * draft.length(kept)))
    buffer = Buffer(loops.tasks * size, dtype)
    i = draft.array(Strided(buffer, 0, draft.dims, tuple(strides)))
    draft.steps[total.step] = step._replace(dtype=dtype, detail=(i, size, lanes))

    result = total.result([k for run in sorted(runs, key=lambda run: run is vector) for k in run])
    result = result._replace(strides=(0, *result.strides, 0))
    dims = (loops.tasks, *(n if k in kept else 1 for k, n in enumerate(draft.dims)), spare)
    final, summed = Draft(dims), [0, len(dims) - 1]
    part = final.step(
        "load", dtype, detail=final.array(Strided(buffer, 0, dims, (size, *strides, 1)))
    )
    whole = final.step("cast", step.dtype, [final.step("sum", dtype, [part])], is_row=True)
    final.step("assign", step.dtype, [whole], final.array(result), is_row=True)
    return final, summed
