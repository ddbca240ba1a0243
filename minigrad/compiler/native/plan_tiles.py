"""Choose the tiles of a contraction, by estimating the cycles that each choice would take."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from minigrad.compiler.native.body import tasks_for
from minigrad.compiler.native.draft import Call, Draft
from minigrad.compiler.native.layout import Strided, merged
from minigrad.compiler.native.llvm import Target
from minigrad.compiler.native.tiles import A, B, Tiles

CACHE = 512 * 1024  # bytes that any recent core keeps close at hand
Run = list[int]


class Choice(NamedTuple):
    cycles: float
    swapped: bool  # the vectors come from the first argument
    columns: Run
    row_axis: Run
    rows: int
    vectors: int
    packs: bool


def plan_tiles(
    draft: Draft, target: Target, free: int, sides: Sequence[set[int]], absorbing: bool
) -> Call:
    """The first `free` axes are the result's; `sides` has the axes of each argument."""
    a, b = draft.placed[:2]
    roles = [(k < free, k in sides[A], k in sides[B]) for k in range(len(draft.dims))]

    def rank(k: int) -> tuple[object, ...]:
        return roles[k], -abs(
            (a if k in sides[A] and (k < free or a.buffer.size >= b.buffer.size) else b).strides[k]
        )

    order = sorted((k for k, n in enumerate(draft.dims) if n > 1), key=rank)
    runs = merged(draft.dims, order, [x.strides for x in draft.placed], roles)
    summed, kept = (
        [run for run in runs if run[0] >= free],
        sorted(run for run in runs if run[0] < free),
    )
    lanes = target.vector_bytes // a.buffer.dtype.itemsize
    best = min(
        _choices(draft, target, kept, summed, sides, lanes), key=lambda choice: choice.cycles
    )

    if best.swapped:
        draft.arrays[:2], sides = (b, a), sides[::-1]
    others = [run for run in kept if run not in (best.columns, best.row_axis)]
    batch, stacked = (
        [run for run in others if (run[0] in sides[B]) == side] for side in (True, False)
    )
    runs = [*batch, best.columns, *stacked, best.row_axis, *summed]
    layout = sorted(
        kept,
        key=lambda run: (
            run is best.columns,
            run[0] not in sides[A] or run[0] not in sides[B],
            run[0] not in sides[A],
        ),
    )
    accesses, arrays = draft.finish(runs, [k for run in layout for k in run])

    shape = tuple(map(draft.length, runs))
    panels = math.prod(shape[: len(batch)]) * -(-shape[len(batch)] // (best.vectors * lanes))
    strips = math.prod(map(draft.length, stacked)) * -(-draft.length(best.row_axis) // best.rows)
    sizes = [
        x.dtype.itemsize * math.prod(n for n, s in zip(shape, x.strides) if s) for x in accesses
    ]
    spans = [
        min(size, buffer.size * buffer.dtype.itemsize) for size, (buffer, _) in zip(sizes, arrays)
    ]
    distant = [
        i for i, x in enumerate(accesses) if spans[i] > 4 * CACHE and x.strides[len(batch)] == 1
    ]
    tasks = _tasks(best, panels, strips, by_rows=spans[A] >= spans[B] and not batch)
    kernel = Tiles(
        *(shape, len(batch), len(kept) - 1, best.rows, best.vectors, lanes, best.packs),
        *((B if best.swapped else A) if absorbing else None, tuple(distant), *tasks),
        *(accesses, tuple(draft.steps)),
    )
    return Call(kernel, arrays)


def _tasks(choice: Choice, panels: int, strips: int, by_rows: bool) -> tuple[int, int]:
    """The tasks along the rows and along the panels. Each that shares a panel must pack it anew."""
    tasks = tasks_for(choice.cycles, panels * strips)
    most = max(1, strips * choice.rows // 256) if choice.packs else strips
    row_tasks = 1 << (min(tasks, most).bit_length() - 1) if by_rows else 1
    panel_tasks = min(panels, tasks // row_tasks)
    if tasks > 1 and row_tasks * panel_tasks % 2 and row_tasks * panel_tasks < 8:
        row_tasks = min(2, strips)  # an odd few would leave one of two cores idle at the end
    return row_tasks, panel_tasks


def _choices(
    draft: Draft,
    target: Target,
    kept: list[Run],
    summed: list[Run],
    sides: Sequence[set[int]],
    lanes: int,
) -> Iterator[Choice]:
    size, terms = (math.prod(map(draft.length, runs)) for runs in (kept, summed))
    for swapped in (False, True):
        a, b = draft.placed[1::-1] if swapped else draft.placed[:2]
        own = [
            [run for run in kept if run[0] not in side]
            for side in (sides[::-1] if swapped else sides)
        ]
        reuse = math.prod(map(draft.length, own[1]))  # of each entry of B
        for columns in own[0]:
            n = draft.length(columns)
            packs, packing = _packing(b, columns, summed, terms, reuse, lanes)
            scattered = sum(x.strides[columns[-1]] not in (0, 1) for x in draft.placed[2:])
            finishing = draft.work / 2 + 2 + scattered * 3 * lanes
            for row_axis in own[1]:
                m = draft.length(row_axis)
                for rows, vectors in _shapes(m, -(-n // lanes), target):
                    tiles = size // (m * n) * -(-m // rows) * -(-n // (vectors * lanes))
                    term = _term(rows, vectors, a, row_axis, summed, terms)
                    edges = 12 * (terms // draft.length(summed[-1]) if summed else 1) ** 0.75
                    each = terms * term + edges + rows * vectors * finishing
                    packed = size // (reuse * n) * -(-n // lanes) * terms * packing
                    yield Choice(
                        tiles * each + packed, swapped, columns, row_axis, rows, vectors, packs
                    )


def _shapes(m: int, vectors_in_all: int, target: Target) -> Iterator[tuple[int, int]]:
    """Tiles that fit the registers, beside one vector of B for each column and one number of A."""
    for vectors in range(1, min(vectors_in_all, 7) + 1):
        most = min(m, 16, (target.registers - 2 - vectors) // vectors)
        for rows in {-(-m // -(-m // limit)) for limit in range(max(1, most - 2), most + 1)}:
            yield rows, vectors


def _term(
    rows: int, vectors: int, a: Strided, row_axis: Run, summed: list[Run], terms: int
) -> float:
    """Cycles for one term: two multiply-adds or loads a cycle, and four cycles for each to finish."""
    cycles = max(rows * vectors / 2, (rows + vectors) / 2 * 1.25, 4) + 0.25 * vectors + 0.1 * rows
    size = a.buffer.dtype.itemsize
    step, row_step = (
        abs(a.strides[summed[-1][-1]]) * size if summed else 0,
        a.strides[row_axis[-1]] * size,
    )
    if step >= 1024 and terms * step > 2 * CACHE:  # a new line of memory, from afar, for each term
        cycles += 4
    if row_step % 4096 == 0 and rows > 8:  # more rows than ways in one set of the cache
        cycles *= 2
    return cycles


def _packing(
    b: Strided, columns: Run, summed: list[Run], terms: int, reuse: int, lanes: int
) -> tuple[bool, float]:
    """Whether B is copied to panels, and the cycles for each vector of that."""
    step = abs(b.strides[summed[-1][-1]]) if summed else 0
    is_distant = b.buffer.size * b.buffer.dtype.itemsize > 2 * CACHE
    if b.strides[columns[-1]] != 1:
        return True, (6 if step == 1 else 2 * lanes) + 8 * is_distant
    # Rows far apart crowd into a few sets of the cache, and a tile that comes back finds them gone.
    bytes_apart = step * b.buffer.dtype.itemsize
    crowded = bytes_apart >= 1024 and bytes_apart % 512 == 0 and terms * bytes_apart > 32 * 1024
    packs = reuse >= 48 and (
        crowded
        or (is_distant and terms * bytes_apart > CACHE)
        or (step % lanes != 0 and reuse >= 256 and len(summed) == 1)
    )
    return packs, 2 * packs + 8 * is_distant
