"""Choose the loops of an elementwise or reducing kernel: their order, vectors and tasks."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

from minigrad.compiler.native.body import tasks_for
from minigrad.compiler.native.draft import Call, Draft, Placer
from minigrad.compiler.native.layout import Buffer, Strided, merged, natural_order
from minigrad.compiler.native.llvm import Target
from minigrad.compiler.native.loops import Loops, wide_enough
from minigrad.compiler.native.maps import REDUCTIONS, SCALAR_MAPS, cost

Run = list[int]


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
    natural = [k for k in natural if draft.dims[k] > 1]
    roles = [(k in inner, *(k in total.kept for total in totals)) for k in range(len(draft.dims))]
    strides = [x.strides for x in draft.placed]
    runs = merged(draft.dims, sorted(natural, key=lambda k: k in inner), strides, roles)
    if scattered and scattered.indirect:  # the last write wins, so keep NumPy's order
        runs = merged(draft.dims, range(len(draft.dims)), strides, roles)

    floats = [step.dtype.itemsize for step in draft.steps if step.dtype.kind == "f"]
    widest = target.vector_bytes // max(floats, default=4)
    options = [
        (run, _lanes(draft.length(run), widest))
        for run in reversed(runs)
        if _may_vectorise(run, scattered)
    ]
    prices = [(_price(draft, inner, run, lanes), run, lanes) for run, lanes in [*options, ([], 1)]]
    cycles, vector, lanes = min(prices, key=lambda price: price[0])

    runs.sort(key=lambda run: (run[0] in inner, run is vector))
    outer = sum(run[0] not in inner for run in runs)
    shape, axis = tuple(map(draft.length, runs)), runs.index(vector) if vector else None
    loops = Loops(shape, outer, axis, lanes, 1, 0, (), ())
    turns = loops.turns[: _independent(loops, runs, scattered)]
    tasks = tasks_for(cycles, math.prod(turns))
    # Tasks share out as many leading axes as it takes to give each an even part.
    is_even = (
        n % tasks == 0 or n >= 8 * tasks
        for n in itertools.accumulate(turns, operator.mul, initial=1)
    )
    loops = loops._replace(
        tasks=tasks, shared=next((k for k, yes in enumerate(is_even) if yes), len(turns))
    )

    finals = [_partial_sums(draft, loops, runs, total) for total in totals]
    accesses, arrays = draft.finish(runs, sorted(natural, key=lambda k: k in vector))
    calls = [Call(loops._replace(accesses=accesses, steps=tuple(draft.steps)), arrays)]
    return calls + [call for final, summed in finals for call in plan_loops(final, target, summed)]


def _lanes(length: int, widest: int) -> int:
    return min(widest, 1 << (length - 1).bit_length())


def _may_vectorise(run: Run, scattered: Strided | None) -> bool:
    return not scattered or bool(scattered.strides[run[-1]])


def _price(draft: Draft, inner: Collection[int], run: Run, lanes: int) -> float:
    """Roughly the cycles that the kernel takes with its vectors along `run`."""
    size, n = math.prod(draft.dims), draft.length(run)
    rows = size // draft.length(list(inner))
    filled = n / -(-n // lanes)

    def gathers(x: Strided) -> bool:
        moving = [index.strides[run[-1]] for index, _ in x.indirect]
        return x.strides[run[-1]] not in (0, 1) or any(moving)

    slow = sum(map(gathers, draft.placed)) if run else 0
    one_by_one = sum(cost(step.op) for step in draft.steps if step.op in SCALAR_MAPS) * (lanes - 1)
    each_vector = (draft.work + one_by_one) / 2 + slow * (2 * lanes + 8) + 1
    each_row = sum(cost(step.op) for step in draft.steps if step.is_row) / 2
    if run and run[0] in inner:
        each_row += 8 * sum(step.op in REDUCTIONS for step in draft.steps)
        return size / filled * each_vector + rows * each_row
    return (size * each_vector + rows * each_row) / filled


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
