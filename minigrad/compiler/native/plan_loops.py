"""Choose the loops of an elementwise or reducing kernel: their order, vectors and tasks."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

from minigrad.compiler.native.body import tasks_for, work
from minigrad.compiler.native.draft import Call, Draft, Placer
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

    floats = [step.dtype.itemsize for step in draft.steps if step.dtype.kind == "f"]
    widest = target.vector_bytes // max(floats, default=4)
    options = [run for run in reversed(runs) if not scattered or scattered.strides[run[-1]]]
    prices = [(_price(draft, inner, runs, run, widest, scattered), run) for run in [*options, []]]
    cycles, vector = min(prices, key=lambda price: price[0])

    order = sorted(runs, key=lambda run: run is vector)
    awkward = [
        i
        for i, x in enumerate(draft.arrays)
        if vector
        and isinstance(x, Strided)
        and _gathers(x, vector)
        and _turning_axis(draft, x, runs, scattered)
    ]
    if (
        len(awkward) == 1
        and is_plain_copy(draft)
        and draft.placed[1 - awkward[0]].strides[vector[-1]] == 1
    ):
        return [transposition(draft, order, *draft.placed)]
    written = {step.detail for step in draft.steps if step.op == "assign"}
    before = [turn(draft, i, order) for i in awkward if i not in written]
    after = [turn(draft, i, order, is_written=True) for i in awkward if i in written]
    runs = sorted(order, key=lambda run: run[0] in inner)
    loops = Loops(
        shape=tuple(map(draft.length, runs)),
        outer=sum(run[0] not in inner for run in runs),
        axis=runs.index(vector) if vector else None,
        lanes=_lanes(draft, vector, widest * _vectors_at_once(draft, vector, widest, cycles)),
    )
    loops = _shared_out(loops, cycles, loops.turns[: _independent(loops, runs, scattered)])
    finals = [_partial_sums(draft, loops, runs, total) for total in totals]
    accesses, arrays = draft.finish(runs, sorted(natural, key=lambda k: k in vector))
    call = Call(loops._replace(accesses=accesses, steps=tuple(draft.steps)), arrays, cycles)
    after += [call for final, summed in finals for call in plan_loops(final, target, summed)]
    return [*before, call, *after]


def _lanes(draft: Draft, run: Run, widest: int) -> int:
    return min(widest, 1 << (draft.length(run) - 1).bit_length())


def _vectors_at_once(draft: Draft, run: Run, widest: int, cycles: float) -> int:
    """A long chain of steps leaves the processor waiting, unless several vectors go through it."""
    waits = work(draft.steps) >= 20 or any(step.op in REDUCTIONS for step in draft.steps)
    n = draft.length(run)
    fitting = (k for k in (4, 2) if n % (k * widest) == 0 or n > 6 * k * widest)
    return next(fitting, 1) if waits and cycles > 5000 else 1


def _price(
    draft: Draft,
    inner: Collection[int],
    runs: list[Run],
    run: Run,
    widest: int,
    scattered: Strided | None,
) -> float:
    """Roughly the cycles that the kernel takes with its vectors along `run`."""
    size, n, lanes = math.prod(draft.dims), draft.length(run), _lanes(draft, run, widest)
    rows, filled = size // draft.length(list(inner)), n / -(-n // lanes)
    awkward = [x for x in draft.placed if run and _gathers(x, run)]
    turned = [x for x in awkward if _turning_axis(draft, x, runs, scattered)]
    one_by_one = sum(cost(step.op) for step in draft.steps if step.op in SCALAR_MAPS) * (lanes - 1)
    each_vector = (work(draft.steps) + one_by_one) / 2 + 1
    each_vector += (len(awkward) - len(turned)) * (2 * lanes + 8)
    each_row = sum(cost(step.op) for step in draft.steps if step.is_row) / 2
    if run and run[0] in inner:
        each_row = (each_row + 8 * sum(step.op in REDUCTIONS for step in draft.steps)) * filled
    turning = sum(0.6 * x.extent * lanes / filled for x in turned)
    return (size * each_vector + rows * each_row) / filled + turning


def _gathers(x: Strided, run: Run) -> bool:
    return x.strides[run[-1]] not in (0, 1) or any(
        index.strides[run[-1]] for index, _ in x.indirect
    )


def _turning_axis(
    draft: Draft, x: Strided, runs: list[Run], scattered: Strided | None
) -> Run | None:
    """The run along which `x` is contiguous, if a transposed copy would serve in its place."""
    if (
        x is scattered
        or x.indirect
        or x.buffer.dtype.itemsize < 4
        or not 256 <= x.extent <= x.buffer.size
    ):
        return None
    return next((run for run in runs if x.strides[run[-1]] == 1 and draft.length(run) >= 4), None)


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
