"""The kernel for contractions: matrix products, their batches, and convolutions.

It keeps a tile of the result in registers, `rows` by `vectors`, while it runs through the sum. Each
term takes whole vectors from array B and single numbers from array A, which may therefore lie in
any order. B is first copied to a tidy panel where it has to be or where that pays. The elementwise
steps that follow the product are then done on the tile, before anything is stored.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from minigrad.compiler.native.body import WRITES, Access, Point, Step, pointers, share
from minigrad.compiler.native.ir import I64, Code, DType, Int, Pointer, Reg, Variable, dot, unravel
from minigrad.compiler.native.maps import MAPS
from minigrad.compiler.native.transposer import transpose

A, B = 0, 1
LINE = 64


class Tiles(NamedTuple):
    """The axes are, in order: those along which B changes, the columns, those along which it does
    not, the rows, and those that are summed over. Step 0 is the product itself.
    """

    shape: tuple[int, ...]
    column_axis: int
    row_axis: int
    rows: int
    vectors: int
    lanes: int
    packs: bool
    absorbing: int | None  # the array whose zeros cancel infinities and NaNs
    prefetches: tuple[int, ...]  # arrays that come from beyond the cache
    row_tasks: int
    panel_tasks: int
    accesses: tuple[Access, ...]
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        work = " ".join(step.op for step in self.steps if step.op not in ("load", "literal"))
        cut = self.row_axis + 1
        tile = f"{self.rows}×{self.width} tiles{', packed' * self.packs}, {self.tasks} tasks"
        return f"product {list(self.shape[:cut])} over {list(self.shape[cut:])}, {tile}: {work}"

    @property
    def dtype(self) -> DType:
        return self.steps[0].dtype

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    @property
    def summed(self) -> tuple[int, ...]:
        return self.shape[self.row_axis + 1 :]

    @property
    def tasks(self) -> int:
        return self.row_tasks * self.panel_tasks

    @property
    def scratch(self) -> int:
        return (self.rows + self.packs * math.prod(self.summed)) * self.width * self.dtype.itemsize

    def emit(self, code: Code) -> None:
        _Emitter(self, code).kernel()


@contextmanager
def _nest(code: Code, lengths: Sequence[int]) -> Iterator[list[Int]]:
    with ExitStack() as stack:
        yield [stack.enter_context(code.loop(0, n)) for n in lengths]


def _least(x: Int, limit: int) -> Int:
    return x.call("smin", limit) if isinstance(x, Reg) else min(x, limit)


class _Emitter:
    def __init__(self, tiles: Tiles, code: Code) -> None:
        self.tiles, self.code = tiles, code
        self.arrays = pointers(code, tiles.accesses)
        self.tile = Pointer(code, "%scratch", tiles.dtype)
        self.panel = self.tile + tiles.rows * tiles.width
        self.columns = tiles.shape[tiles.column_axis]
        self.used = min(self.columns, tiles.width)  # of a tile's columns
        self.a_steps, self.b_steps = (x.strides[tiles.row_axis + 1 :] for x in tiles.accesses[:2])
        self.panel_steps = [
            tiles.width * math.prod(tiles.summed[k + 1 :]) for k in range(len(tiles.summed))
        ]

    def kernel(self) -> None:
        """At an edge, the last tile moves back to overlap its neighbour, and finishes only the rest."""
        tiles, code, shape = self.tiles, self.code, self.tiles.shape
        panels = [*shape[: tiles.column_axis], -(-self.columns // tiles.width)]
        strips = [
            *shape[tiles.column_axis + 1 : tiles.row_axis],
            -(-shape[tiles.row_axis] // tiles.rows),
        ]
        row_task, panel_task = unravel(
            Reg(code, "%task", I64, 1), [tiles.row_tasks, tiles.panel_tasks]
        )
        my_strips = share(code, math.prod(strips), tiles.row_tasks, row_task)

        with code.loop(*share(code, math.prod(panels), tiles.panel_tasks, panel_task)) as p:
            *batch, block = unravel(p, panels)
            new_column = block * tiles.width if panels[-1] > 1 else 0
            column = (
                _least(new_column, self.columns - self.used)
                if self.columns % tiles.width
                else new_column
            )
            b = self.arrays[B] + dot([*batch, column], tiles.accesses[B].strides)
            if tiles.packs:
                self._pack(b)
            with code.loop(*my_strips) as s:
                *others, strip = unravel(s, strips)
                new_row = strip * tiles.rows if strips[-1] > 1 else 0
                row = _least(new_row, shape[tiles.row_axis] - tiles.rows)
                corner = [*batch, column, *others, row]
                self._prefetch(corner)
                self._multiply(self.arrays[A] + dot(corner, tiles.accesses[A].strides), b)
                first_column = new_column - column if self.columns % tiles.width else 0
                self._finish(
                    corner, new_row - row if shape[tiles.row_axis] % tiles.rows else 0, first_column
                )

    def _vectors_of_b(self, b: Pointer, stride: int = 1) -> list[Reg]:
        lanes = self.tiles.lanes
        return [
            (b + j * stride).load(lanes, stride, self.code.first(self.used - j, lanes))
            for j in range(0, self.used, lanes)
        ]

    def _pack(self, b: Pointer) -> None:
        tiles, code = self.tiles, self.code
        stride = tiles.accesses[B].strides[tiles.column_axis]
        by_blocks = stride != 1 and self.b_steps[-1] == 1 and tiles.summed[-1] >= 4
        with _nest(code, tiles.summed[: -1 if by_blocks else None]) as k:
            source, target = b + dot(k, self.b_steps), self.panel + dot(k, self.panel_steps)
            if by_blocks:
                return transpose(source, stride, target, tiles.width, self.used, tiles.summed[-1])
            self._prefetch_next_panel(source)
            for j, vector in enumerate(self._vectors_of_b(source, stride)):
                (target + j * tiles.lanes).store(vector, tiles.lanes)

    def _prefetch_next_panel(self, b: Pointer) -> None:
        tiles = self.tiles
        if B in tiles.prefetches and tiles.accesses[B].strides[tiles.column_axis] == 1:
            for j in range(tiles.width, 2 * tiles.width, LINE // tiles.dtype.itemsize):
                (b + j).prefetch()

    def _prefetch(self, corner: list[Int]) -> None:
        """Send for what the steps will read and write, to arrive while the product is computed."""
        tiles = self.tiles
        if wanted := [i for i in tiles.prefetches if i > B]:
            with self.code.loop(0, tiles.rows) as r:
                for i in wanted:
                    access = tiles.accesses[i]
                    start = self.arrays[i] + dot([*corner[:-1], corner[-1] + r], access.strides)
                    for j in range(0, self.used, LINE // access.dtype.itemsize):
                        (start + j).prefetch()

    def _multiply(self, a: Pointer, b: Pointer) -> None:
        """Leave the product in `self.tile`."""
        tiles, code = self.tiles, self.code
        row_stride, zero = (
            tiles.accesses[A].strides[tiles.row_axis],
            code.constant(0, tiles.dtype, tiles.lanes),
        )
        starts = range(0, self.used, tiles.lanes)
        sums = {(r, j): Variable(zero) for r in range(tiles.rows) for j in starts}
        with _nest(code, tiles.summed) as k:
            if tiles.packs:
                place = self.panel + dot(k, self.panel_steps)
                vectors = [(place + j).load(tiles.lanes) for j in starts]
            else:
                vectors = self._vectors_of_b(place := b + dot(k, self.b_steps))
                self._prefetch_next_panel(place)
            numbers = a + dot(k, self.a_steps)
            for r in range(tiles.rows):
                number = (numbers + r * row_stride).load().spread(tiles.lanes)
                for j, vector in zip(starts, vectors):
                    sums[r, j].set(number.times_plus(vector, sums[r, j].get()))

        results = [total.get() for total in sums.values()]
        for (r, j), result in zip(sums, results):
            (self.tile + r * tiles.width + j).store(result)
        if tiles.absorbing is not None:
            found = [x.either_is_nan(y) for x, y in zip(results[::2], [*results[1::2], results[0]])]
            while len(found) > 1:
                found = [*found[2:], found[0] | found[1]]
            with code.when(found[0].any(), rarely=True):
                self._multiply_with_care(a, b)

    def _multiply_with_care(self, a: Pointer, b: Pointer) -> None:
        """Again, entry by entry, so that a zero gradient hides whatever it meets."""
        tiles, code = self.tiles, self.code
        with _nest(code, [tiles.rows, self.used]) as (r, j):
            total = Variable(code.constant(0, tiles.dtype))
            with _nest(code, tiles.summed) as k:
                x = a + dot([r, *k], tiles.accesses[A].strides[tiles.row_axis :])
                y = b + dot([j, *k], [tiles.accesses[B].strides[tiles.column_axis], *self.b_steps])
                pair = x.load(), y.load()
                total.set(
                    total.get() + MAPS["absorb"][1](pair[tiles.absorbing or A], pair[A] * pair[B])
                )
            (self.tile + dot([r, j], [tiles.width, 1])).store(total.get())

    def _finish(self, corner: list[Int], first_row: Int, first_column: Int) -> None:
        tiles, code = self.tiles, self.code
        order = sorted(range(len(tiles.steps)), key=lambda k: tiles.steps[k].op in WRITES)
        starts = range(0, self.used, tiles.lanes)
        # Short steps are unrolled across the tile, where the loop would cost as much as they do.
        unrolled = len(tiles.steps) <= 12

        def finish(r: Int, j: Int, mask: Reg | None) -> None:
            index = [*corner[:-1], corner[-1] + r]
            index[tiles.column_axis] = corner[tiles.column_axis] + j
            point = Point(self.arrays, tiles.accesses, index, tiles.column_axis, tiles.lanes, mask)
            point.values[0] = (self.tile + dot([r, j], [tiles.width, 1])).load(tiles.lanes)
            for k in order:
                if tiles.steps[k].args:
                    point.run(tiles.steps, k, code)

        def mask(j: Int) -> Reg | None:
            if isinstance(
                first_column, Reg
            ):  # then the tile is whole, and only its start is spared
                spared = first_column - j
                if self.columns % tiles.lanes or unrolled:
                    return ~code.first(spared, tiles.lanes)  # type: ignore[operator]
            return code.first(self.used - j, tiles.lanes) if self.used % tiles.lanes else None

        with code.loop(first_row, tiles.rows) as r:
            if unrolled:
                for j in starts:
                    finish(r, j, mask(j))
            else:
                with code.loop(
                    first_column // tiles.lanes * tiles.lanes, self.used, tiles.lanes
                ) as j:
                    finish(r, j, mask(j))
