"""Choose the tiles of a contraction, by estimating the cycles that each choice would take."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from minigrad.compiler.native.body import tasks_for, work
from minigrad.compiler.native.draft import Call, Draft
from minigrad.compiler.native.layout import Run, Strided, merged
from minigrad.compiler.native.llvm import Target
from minigrad.compiler.native.plan_copies import turn
from minigrad.compiler.native.tiles import A, B, Tiles, Tiling

CACHE = 512 * 1024  # bytes that any recent core keeps close at hand


class Choice(NamedTuple):
    cycles: float
    swapped: bool  # the vectors come from the first argument
    columns: Run
    rows: Run
    tiling: Tiling
    turns_a: bool  # A is first copied, so that it lies along the sum


def plan_tiles(
    draft: Draft, target: Target, free: int, sides: list[set[int]], absorbing: bool
) -> list[Call]:
    """The first `free` axes are the result's; `sides` has the axes of each argument."""
    kept, summed = _runs(draft, free, sides)
    best = min(_choices(draft, target, kept, summed, sides, absorbing), key=lambda c: c.cycles)
    if best.swapped:
        draft.arrays[:2], sides = draft.arrays[1::-1], sides[::-1]
    before = [turn(draft, A, [*kept, *summed])] if best.turns_a else []
    others = [run for run in kept if run not in (best.columns, best.rows)]
    batch, stacked = ([run for run in others if (run[0] in sides[B]) == b] for b in (True, False))
    runs = [*batch, best.columns, *stacked, best.rows, *summed]
    layout = sorted(kept, key=lambda run: run is best.columns)
    accesses, arrays = draft.finish(runs, [k for run in layout for k in run])

    shape, tiling = tuple(map(draft.length, runs)), best.tiling
    panels = math.prod(shape[: len(batch)]) * -(-draft.length(best.columns) // tiling.width)
    strips = math.prod(map(draft.length, stacked)) * -(-draft.length(best.rows) // tiling.rows)
    sizes = [
        x.dtype.itemsize * min(buffer.size, math.prod(n for n, s in zip(shape, x.strides) if s))
        for x, (buffer, _) in zip(accesses, arrays)
    ]
    streams = [i for i, x in enumerate(accesses) if i <= B or x.strides[len(batch)] == 1]
    shares = _shares(best, panels, strips, by_rows=max(sizes) > sizes[B] and not batch)
    if draft.steps[-1].op == "accumulate":  # slabs: only the first axis keeps their sums apart
        shares = 1, shape[0]
    kernel = Tiles(
        shape=shape,
        column_axis=len(batch),
        row_axis=len(kept) - 1,
        tiling=tiling,
        absorbing=(B if best.swapped else A) if absorbing else None,
        distant=tuple(i for i in streams if sizes[i] > 4 * CACHE),
        shares=shares,
        together=1 if batch else _together(tiling, math.prod(map(draft.length, summed)), sizes),
        accesses=accesses,
        steps=tuple(draft.steps),
    )
    return [*before, Call(kernel, arrays, best.cycles)]


def _runs(draft: Draft, free: int, sides: Sequence[set[int]]) -> tuple[list[Run], list[Run]]:
    """The loops that the result's axes and the summed axes merge into."""
    a, b = draft.placed[:2]
    roles = [(k < free, k in sides[A], k in sides[B]) for k in range(len(draft.dims))]

    def rank(k: int) -> tuple[object, ...]:
        follows_a = k in sides[A] and (k < free or a.buffer.size >= b.buffer.size)
        return roles[k], -abs((a if follows_a else b).strides[k])

    order = sorted((k for k, n in enumerate(draft.dims) if n > 1), key=rank)
    runs = merged(draft.dims, order, [x.strides for x in draft.placed], roles)
    return sorted(run for run in runs if run[0] < free), [run for run in runs if run[0] >= free]


def _shares(choice: Choice, panels: int, strips: int, by_rows: bool) -> tuple[int, int]:
    """The tasks along the rows and along the panels. Each that shares a panel must pack it anew."""
    tasks = tasks_for(choice.cycles, panels * strips)
    worth_packing = 256 if panels < 8 else 1024  # rows
    rows = strips * choice.tiling.rows
    # Two at least, where there are rows enough: each core then keeps its half of A to itself.
    most = max(1 + (rows >= 96), rows // worth_packing) if choice.tiling.packs else strips
    row_tasks = 1 << (min(tasks, most).bit_length() - 1) if by_rows else 1
    panel_tasks = min(panels, tasks // row_tasks)
    if tasks > 1 and row_tasks == 1 and panel_tasks % 2 and panel_tasks < 8:
        row_tasks = min(2, strips)  # an odd few would leave one of two cores idle at the end
    return row_tasks, panel_tasks


def _together(tiling: Tiling, terms: int, sizes: Sequence[int]) -> int:
    """Large results are best written row by row, if enough panels fit in the cache for that."""
    panel = terms * tiling.vectors * 64
    return max(1, CACHE // 2 // panel) if sum(sizes[2:]) >= CACHE and not tiling.dots else 1


def _choices(
    draft: Draft,
    target: Target,
    kept: list[Run],
    summed: list[Run],
    sides: Sequence[set[int]],
    absorbing: bool,
) -> Iterator[Choice]:
    for swapped in (False, True):
        a, b = draft.placed[1::-1] if swapped else draft.placed[:2]
        only_b, only_a = ([run for run in kept if run[0] not in sides[k ^ swapped]] for k in (A, B))
        for columns in only_b:
            for rows in only_a:
                model = _Model(draft, target, a, b, columns, rows, kept, summed, only_a)
                for tiling in [*model.outer_tilings(), *model.dot_tilings() * (not absorbing)]:
                    yield Choice(
                        model.cycles(tiling), swapped, columns, rows, tiling, model.turns_a
                    )


class _Model:
    """A processor that starts two multiply-adds or loads a cycle, and takes four to finish one."""

    def __init__(
        self,
        draft: Draft,
        target: Target,
        a: Strided,
        b: Strided,
        columns: Run,
        rows: Run,
        kept: list[Run],
        summed: list[Run],
        only_a: list[Run],
    ) -> None:
        self.registers, self.item = target.registers, a.buffer.dtype.itemsize
        self.lanes = target.vector_bytes // self.item
        self.m, self.n, self.sums = draft.length(rows), draft.length(columns), len(summed)
        self.size, self.terms, self.reuse = (
            math.prod(map(draft.length, x)) for x in (kept, summed, only_a)
        )
        self.turns = self.terms // draft.length(summed[-1]) if summed else 1
        self.a_term, self.b_term = (abs(x.strides[summed[-1][-1]]) if summed else 0 for x in (a, b))
        self.a_row, self.b_column = a.strides[rows[-1]], b.strides[columns[-1]]
        self.b_bytes = b.buffer.size * self.item
        # Where A lies across the sum, each term needs a line of its own, and uses little of it.
        apart = self.a_term * self.item
        self.misses = (apart >= 1024) * (
            2 * (self.terms * apart > CACHE / 2) + 10 * (self.terms * apart > 2 * CACHE)
        )
        self.turning = a.extent * (2 if a.extent * self.item > 4 * CACHE else 0.7)
        may_turn = self.a_row == 1 and self.sums == 1 and a.extent <= a.buffer.size and self.m >= 4
        self.turns_a = (
            may_turn and self.misses * self.size * self.terms / (24 * self.lanes) > self.turning
        )
        self.remote_bytes = sum(n for x in (a, b) if (n := x.extent * self.item) > 16 * CACHE)
        self.work = work(draft.steps)
        self.scattered = sum(x.strides[columns[-1]] not in (0, 1) for x in draft.placed[2:])
        # The result lies with its columns last. Readers of many axes expect their own last one.
        self.surprises = sum(map(len, kept)) > 2 and max(map(max, kept)) not in columns

    def outer_tilings(self) -> Iterator[Tiling]:
        """Those that fit the registers, beside a vector of B for each column and a number of A."""
        for vectors in range(1, min(-(-self.n // self.lanes), 7) + 1):
            most = min(self.m, 16, (self.registers - 2 - vectors) // vectors)
            for rows in {-(-self.m // -(-self.m // k)) for k in range(max(1, most - 2), most + 1)}:
                yield Tiling(rows, vectors, self.lanes, self._packs())

    def dot_tilings(self) -> list[Tiling]:
        if (self.sums, self.a_term, self.b_term) != (1, 1, 1) or self.terms < 4 * self.lanes:
            return []
        shapes = [(r, (self.registers - 2 - r) // r) for r in range(1, min(self.m, 6) + 1)]
        return [
            Tiling(rows, vectors, self.lanes, dots=dots)
            for rows, most in shapes
            for vectors in (1, 2)
            for dots in range(2, min(most, self.n, self.lanes, 8) + 1)
        ]

    def _packs(self) -> bool:
        if self.b_column != 1:
            return True
        # Rows far apart crowd into a few sets of the cache, and the next tile finds them gone.
        apart = self.b_term * self.item
        crowded = apart >= 1024 and apart % 512 == 0 and self.terms * apart > 32 * 1024
        remote = self.b_bytes > 2 * CACHE and self.terms * apart > CACHE
        unaligned = self.b_term % self.lanes != 0 and self.reuse >= 256 and self.sums == 1
        return self.reuse >= 48 and (crowded or remote or unaligned)

    def cycles(self, tiling: Tiling) -> float:
        rows, vectors, lanes, packs, dots = tiling
        tiles = self.size // (self.m * self.n) * -(-self.m // rows) * -(-self.n // tiling.width)
        if dots:
            each = self._term(rows, dots) * -(-self.terms // lanes) + 3 * rows * dots + 20
            summing = each * -(-min(self.n, tiling.width) // dots)
            summing += self.remote_bytes / 8 / tiles  # their many streams are hard to prefetch
        else:
            each = self._term(rows, vectors) + self.misses * (not self.turns_a)
            panel_spills = self.terms * tiling.width * self.item > 1.25 * CACHE
            summing = (self.terms * each + 12 * self.turns**0.75) * (1 + 0.25 * panel_spills)
        stalls = (1, 2, 1.3, 2)[vectors % 4] if self.work > 12 else 1
        finishing = self.work / 2 * stalls + 2 + lanes * (3 * self.scattered + self.surprises * 2)
        # What moving one vector of B costs: in registers, entry by entry, or as it is.
        packing = packs * (2 if self.b_column == 1 else 5 if self.b_term == 1 else 2 * lanes)
        moved = self.size // (self.reuse * self.n) * -(-self.n // lanes) * self.terms
        distant = 8 * (self.b_bytes > 2 * CACHE)
        return (
            tiles * (summing + rows * vectors * finishing)
            + moved * (packing + distant)
            + self.turning * self.turns_a
        )

    def _term(self, rows: int, columns: int) -> float:
        cycles = max(rows * columns / 2, (rows + columns) * 0.625, 4) + 0.15 * columns + 0.15 * rows
        crowded = self.a_row * self.item % 4096 == 0 and rows > 8  # more than one set's ways
        return cycles * (1 + crowded)
