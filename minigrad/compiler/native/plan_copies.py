"""Transposed copies, for a kernel that would otherwise walk an array across its grain."""

from __future__ import annotations

import math

from minigrad.compiler.native.body import tasks_for
from minigrad.compiler.native.draft import Call, Draft
from minigrad.compiler.native.layout import Buffer, Run, Strided, packed
from minigrad.compiler.native.transposer import Transposition


def turn(draft: Draft, i: int, order: list[Run], is_written: bool = False) -> Call:
    """Swap array `i` for a copy that lies in `order`. The call goes before the kernel, or after."""
    x = draft.arrays[i]
    assert isinstance(x, Strided)
    axes = [k for run in order for k in run if x.strides[k]]
    draft.arrays[i] = copy = packed(Buffer(x.extent, x.buffer.dtype), draft.dims, axes)
    return transposition(draft, order, *((copy, x) if is_written else (x, copy)))


def is_plain_copy(draft: Draft) -> bool:
    """Does the kernel only move each entry of one array to its place in another?"""
    moves = [step.op for step in draft.steps if step.op != "cast"] == ["load", "assign"]
    whole = [x.extent for x in draft.placed] == [math.prod(draft.dims)] * 2
    return moves and whole and len({step.dtype for step in draft.steps}) == 1


def transposition(draft: Draft, runs: list[Run], source: Strided, target: Strided) -> Call:
    """A copy between two arrays that are contiguous along different runs."""
    runs = [run for run in runs if target.strides[run[-1]]]
    rows, columns = (next(r for r in runs[::-1] if x.strides[r[-1]] == 1) for x in (target, source))
    runs = [*(run for run in runs if run not in (rows, columns)), rows, columns]
    pair = Draft(draft.dims)
    pair.arrays = [source, target]
    accesses, arrays = pair.finish(runs, ())
    kernel = Transposition(tuple(map(draft.length, runs)), 1, accesses)
    tasks = tasks_for(source.extent / 2, math.prod(kernel.units))
    return Call(kernel._replace(tasks=tasks), arrays, source.extent / 2)
