"""The kernel for contractions: matrix products, their batches, and convolutions.

It keeps a tile of the result in registers, `rows` by `vectors`, while it runs through the sum. Each
term takes whole vectors from array B and single numbers from array A, which may therefore lie in
any order. B is first copied to a tidy panel where it has to be or where that pays. The elementwise
steps that follow the product are then done on the tile, before anything is stored.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from minigrad.compiler.native.body import WRITES, Access, Point, Step, pointers, share, work
from minigrad.compiler.native.ir import I64, Code, DType, Int, Pointer, Reg, Variable, dot, unravel
from minigrad.compiler.native.maps import MAPS
from minigrad.compiler.native.transposer import transpose
from minigrad.compiler.program import LINE

A, B = 0, 1
AHEAD = 12  # rows of B that are on their way while one is packed


class Tiling(NamedTuple):
    rows: int
    vectors: int
    lanes: int
    packs: bool = False
    dots: int = 0  # if set, the vectors run along the sum instead, for this many columns at a time

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def __str__(self) -> str:
        how = ", packed" * self.packs + f", by {self.dots} dot products" * bool(self.dots)
        return f"{self.rows}×{self.width} tiles{how}"


class Tiles(NamedTuple):
    """The axes are, in order: those along which B changes, the columns, those along which it does
    not, the rows, and those that are summed over. Step 0 is the product itself.
    """

    shape: tuple[int, ...]
    column_axis: int
    row_axis: int
    tiling: Tiling
    absorbing: int | None  # the array whose zeros cancel infinities and NaNs
    distant: tuple[int, ...]  # arrays that come from beyond the cache, and are sent for early
    shares: tuple[int, int]  # tasks along the rows, and along the panels
    together: int  # panels that each strip of rows goes through in turn
    accesses: tuple[Access, ...]
    steps: tuple[Step, ...]

    def __str__(self) -> str:
        names = " ".join(step.op for step in self.steps[1:] if step.args)
        kept, summed = list(self.shape[: self.row_axis + 1]), list(self.summed)
        return f"product {kept} over {summed}, {self.tiling}, {self.tasks} tasks: {names}"

    @property
    def summed(self) -> tuple[int, ...]:
        return self.shape[self.row_axis + 1 :]

    @property
    def dtype(self) -> DType:
        return self.steps[0].dtype

    @property
    def tasks(self) -> int:
        return math.prod(self.shares)

    @property
    def scratch(self) -> int:
        rows = self.tiling.rows + self.tiling.packs * self.together * math.prod(self.summed)
        return rows * self.tiling.width * self.dtype.itemsize

    def emit(self, code: Code) -> None:
        _Emitter(self, code).kernel()


@contextmanager
def _nest(code: Code, lengths: Sequence[int]) -> Iterator[list[Int]]:
    with ExitStack() as stack:
        yield [stack.enter_context(code.loop(0, n)) for n in lengths]


def _fitted(block: Int, size: int, length: int) -> tuple[Int, Int]:
    """Where a block starts, and how much of it its neighbour has: the last moves back to fit."""
    if length <= size:
        return 0, 0
    if length % size == 0:
        return block * size, 0
    start = (block * size).call("smin", length - size)
    return start, block * size - start


class _Emitter:
    def __init__(self, tiles: Tiles, code: Code) -> None:
        self.tiles, self.code, self.summed = tiles, code, tiles.summed
        self.rows, _, self.lanes, self.packs, self.dots = tiles.tiling
        self.width = tiles.tiling.width
        self.used = min(tiles.shape[tiles.column_axis], self.width)  # of a tile's columns
        self.starts = range(0, self.used, self.lanes)
        self.arrays = pointers(code, tiles.accesses)
        self.tile = Pointer(code, "%scratch", tiles.dtype)
        a, b = (access.strides for access in tiles.accesses[:2])
        self.a_row, *self.a_terms = a[tiles.row_axis :]
        self.b_column, self.b_terms = b[tiles.column_axis], b[tiles.row_axis + 1 :]
        self.panel_terms = [
            self.width * math.prod(self.summed[k + 1 :]) for k in range(len(self.summed))
        ]

    def kernel(self) -> None:
        tiles, code, shape = self.tiles, self.code, self.tiles.shape
        self.panels = [*shape[: tiles.column_axis], -(-shape[tiles.column_axis] // self.width)]
        m = shape[tiles.row_axis]
        strips = self.strips = [*shape[tiles.column_axis + 1 : tiles.row_axis], -(-m // self.rows)]
        row_task, panel_task = unravel(Reg(code, "%task", I64, 1), tiles.shares)
        my_strips = share(code, math.prod(strips), tiles.shares[0], row_task)
        start, stop = share(code, math.prod(self.panels), tiles.shares[1], panel_task)

        with code.loop(start, stop, tiles.together) as first:
            if self.packs:
                with self._each_panel(first, stop) as (_, b):
                    self._pack(b)
            with code.loop(*my_strips) as self.strip:
                *others, strip = unravel(self.strip, strips)
                row, self.rows_done = _fitted(strip, self.rows, m)
                with self._each_panel(first, stop) as (index, b):
                    self.corner = [*index, *others, row]
                    self._tile(self.arrays[A].at(self.corner, tiles.accesses[A].strides), b)

    @contextmanager
    def _each_panel(self, first: Int, stop: Int) -> Iterator[tuple[list[Int], Pointer]]:
        """Loop over the panels that are worked on together, giving the index and place of each."""
        tiles, code = self.tiles, self.code
        count = code.integer(stop - first).call("smin", tiles.together) if tiles.together > 1 else 1
        with code.loop(0, count) as k:
            *batch, self.block = unravel(first + k, self.panels)
            column, self.columns_done = _fitted(
                self.block, self.width, tiles.shape[tiles.column_axis]
            )
            self.panel = self.tile + (self.rows + k * math.prod(self.summed)) * self.width
            yield (
                [*batch, column],
                self.arrays[B].at([*batch, column], tiles.accesses[B].strides),
            )

    def _tile(self, a: Pointer, b: Pointer) -> None:
        if self.dots:
            self._dot_products(a, b)
            return self._finish_from_memory()
        sums = self._multiply(a, b)
        # After a short sum, a trip through memory would cost as much as the sum did.
        if math.prod(self.summed) <= 96 and work(self.tiles.steps) <= 12:
            return self._finish_from_registers(sums)
        for (r, j), total in sums.items():
            self._place(r, j).store(total.get())
        return self._finish_from_memory()

    def _place(self, r: Int, j: Int) -> Pointer:
        return self.tile.at([r, j], [self.width, 1])

    # The panel

    def _vectors_of_b(self, b: Pointer) -> list[Reg]:
        masks = [self.code.first(self.used - j, self.lanes) for j in self.starts]
        stride = self.b_column
        return [(b + j * stride).load(self.lanes, stride, m) for j, m in zip(self.starts, masks)]

    def _pack(self, b: Pointer) -> None:
        by_squares = self.b_column != 1 and self.b_terms[-1:] == (1,) and self.summed[-1] >= 4
        with _nest(self.code, self.summed[: -1 if by_squares else None]) as k:
            source, target = b.at(k, self.b_terms), self.panel.at(k, self.panel_terms)
            if by_squares:
                room = len(self.starts) * self.lanes
                transpose(
                    source, target, self.b_column, self.width, self.used, self.summed[-1], room
                )
            else:
                for j in self._lines(B) if B in self.tiles.distant and self.b_column == 1 else ():
                    (source + (AHEAD * self.b_terms[-1] + j)).prefetch()
                for j, vector in zip(self.starts, self._vectors_of_b(source)):
                    (target + j).store(vector, self.lanes)

    # The sum

    def _multiply(self, a: Pointer, b: Pointer) -> dict[tuple[int, int], Variable]:
        code, lanes = self.code, self.lanes
        zero = code.constant(0, self.tiles.dtype, lanes)
        sums = {(r, j): Variable(zero) for r in range(self.rows) for j in self.starts}
        with self._terms() as k:
            self._prefetch_factors(a, b, k)
            if self.packs:
                place = self.panel.at(k, self.panel_terms)
                vectors = [(place + j).load(lanes) for j in self.starts]
            else:
                vectors = self._vectors_of_b(b.at(k, self.b_terms))
            numbers = a.at(k, self.a_terms)
            for r in range(self.rows):
                number = (numbers + r * self.a_row).load().spread(lanes)
                for j, vector in zip(self.starts, vectors):
                    sums[r, j].set(number.times_plus(vector, sums[r, j].get()))

        if self.tiles.absorbing is not None:
            with code.when(_has_nan([total.get() for total in sums.values()]), rarely=True):
                self._multiply_with_care(a, b)
                for (r, j), total in sums.items():
                    total.set(self._place(r, j).load(lanes))
        return sums

    def _dot_products(self, a: Pointer, b: Pointer) -> None:
        """Where both arrays lie along the sum and B is little used, packing it would not pay."""
        code, lanes, (terms,) = self.code, self.lanes, self.summed
        zero, whole = code.constant(0, self.tiles.dtype, lanes), terms - terms % lanes
        pairs = [(r, c) for c in range(self.dots) for r in range(self.rows)]

        def add_terms(k: Int, mask: Reg | None) -> None:
            xs = [(a + k + r * self.a_row).load(lanes, 1, mask) for r in range(self.rows)]
            ys: dict[int, Reg] = {}
            for r in range(self.rows) if A in self.tiles.distant else ():
                (a + k + (r + self.rows) * self.a_row).prefetch()
            for c in range(self.dots) if B in self.tiles.distant else ():
                (first + k + (c + self.dots) * self.b_column).prefetch()
            for r, c in pairs:
                ys[c] = ys.get(c) or (first + k + c * self.b_column).load(lanes, 1, mask)
                sums[r, c].set(xs[r].times_plus(ys[c], sums[r, c].get()))

        with code.loop(0, -(-self.used // self.dots)) as block:
            j, _ = _fitted(block, self.dots, self.used)
            first, sums = b + j * self.b_column, {pair: Variable(zero) for pair in pairs}
            with code.loop(0, whole, lanes) as k:
                add_terms(k, None)
            if whole < terms:
                add_terms(whole, code.first(terms - whole, lanes))
            for r in range(self.rows):
                totals = _sum_each([sums[r, c].get() for c in range(self.dots)])
                self._place(r, j).store(totals, mask=code.first(self.dots, totals.lanes))

    def _multiply_with_care(self, a: Pointer, b: Pointer) -> None:
        """Again, entry by entry, so that a zero gradient hides whatever it meets."""
        code = self.code
        with _nest(code, [self.rows, self.used]) as (r, j):
            total = Variable(code.constant(0, self.tiles.dtype))
            with _nest(code, self.summed) as k:
                x = (a.at([r, *k], [self.a_row, *self.a_terms])).load()
                y = (b.at([j, *k], [self.b_column, *self.b_terms])).load()
                total.set(total.get() + MAPS["absorb"][1](y if self.tiles.absorbing else x, x * y))
            self._place(r, j).store(total.get())

    # Memory from beyond the cache is sent for a little at a time, while the sum goes on.

    def _lines(self, i: int) -> range:
        return range(0, self.used, LINE // self.arrays[i].dtype.itemsize)

    @contextmanager
    def _terms(self) -> Iterator[list[Int]]:
        """The loops over the sum, which pause once for each row to ask for what its steps need."""
        code, wanted = self.code, [i for i in self.tiles.distant if i > B]
        if not wanted or not self.summed or self.summed[0] < self.rows:
            with _nest(code, self.summed) as k:
                yield k
            return
        arrays = self._at_corner()
        with code.loop(0, self.rows) as r:
            for i in wanted:
                start = arrays[i].at(self._within(r, 0), self.tiles.accesses[i].strides)
                for j in self._lines(i):
                    (start + j).prefetch()
            part = share(code, self.summed[0], self.rows, r)
            with code.loop(*part) as first, _nest(code, self.summed[1:]) as rest:
                yield [first, *rest]

    def _prefetch_factors(self, a: Pointer, b: Pointer, k: list[Int]) -> None:
        """About one line a term: of the next slab, strip of A or panel of B."""
        tiles, per_line = self.tiles, LINE // a.dtype.itemsize
        if tiles.steps[-1].op == "accumulate":
            for i in {A, B}.intersection(tiles.distant):
                self._prefetch_slab(i, k[0] if k else 0)
            return
        if A in tiles.distant and self.a_terms == [1]:
            row = k[0] & ((1 << (self.rows - 1).bit_length()) - 1)
            (a + ((row + self.rows) * self.a_row + k[0])).prefetch()
        if B in tiles.distant and not self.packs and self.b_column == 1 and tiles.together == 1:
            line = self.strip % len(self._lines(B)) * per_line
            (b.at(k, self.b_terms) + (line + self.width)).prefetch()

    def _prefetch_slab(self, i: int, term: Int) -> None:
        """In the order of memory, which the processor's own prefetcher then follows."""
        strides, per_line = self.tiles.accesses[i].strides, LINE // self.tiles.dtype.itemsize
        terms, strips = math.prod(self.summed), math.prod(self.strips)
        step = -(-strides[1] // (self.panels[-1] * strips * terms))
        turn = dot([self.block, self.strip, term], [strips * terms, terms, 1])
        place = self.arrays[i].at([self.corner[0], self.corner[1] + 1, turn], [*strides[:2], step])
        for j in range(0, min(step, 4 * per_line), per_line):
            (place + j).prefetch()

    # The steps

    def _finish(self, arrays: Sequence[Pointer], index: list[Int], j: Int, product: Reg) -> None:
        tiles, code, lanes = self.tiles, self.code, product.lanes
        mask = code.first(self.used - j, lanes) if self.used % lanes else None
        if isinstance(self.columns_done, Reg):
            mask = ~code.first(self.columns_done - j, lanes)  # type: ignore[operator]
        point = Point(arrays, tiles.accesses, index, tiles.column_axis, lanes, mask)
        point.values[0] = product
        for k in sorted(range(len(tiles.steps)), key=lambda k: tiles.steps[k].op in WRITES):
            if tiles.steps[k].args:
                point.run(tiles.steps, k, code)

    def _at_corner(self) -> list[Pointer]:
        return [x.at(self.corner, y.strides) for x, y in zip(self.arrays, self.tiles.accesses)]

    def _finish_from_registers(self, sums: dict[tuple[int, int], Variable]) -> None:
        arrays, m = self._at_corner(), self.tiles.shape[self.tiles.row_axis]
        for r in range(self.rows):
            may_be_done = r < -m % self.rows
            with self.code.when(self.rows_done <= r) if may_be_done else nullcontext():
                for j in self.starts:
                    self._finish(arrays, self._within(r, j), j, sums[r, j].get())

    def _finish_from_memory(self) -> None:
        # Several vectors at once keep the processor busy through a long chain of steps.
        count = len(self.starts)
        lanes = self.lanes * next(n for n in (4, 2, 1) if count % n == 0)
        arrays = self._at_corner()
        with (
            self.code.loop(self.rows_done, self.rows) as r,
            self.code.loop(0, self.used, lanes) as j,
        ):
            self._finish(arrays, self._within(r, j), j, self._place(r, j).load(lanes))

    def _within(self, r: Int, j: Int) -> list[Int]:
        index: list[Int] = [0] * len(self.corner)
        index[-1], index[self.tiles.column_axis] = r, j
        return index


def _has_nan(vectors: list[Reg]) -> Reg:
    found = [x.either_is_nan(y) for x, y in zip(vectors[::2], [*vectors[1::2], vectors[0]])]
    while len(found) > 1:
        found = [*found[2:], found[0] | found[1]]
    return found[0].any()


def _sum_each(vectors: list[Reg]) -> Reg:
    """A vector of the sums of these vectors. Each round adds neighbouring lanes of two at once."""
    count = 1 << (len(vectors) - 1).bit_length()
    while len(vectors) > 1 or vectors[0].lanes > count:
        span = vectors[0].lanes * min(2, len(vectors))
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
        vectors = [
            x.shuffle(range(0, span, 2), y) + x.shuffle(range(1, span, 2), y) for x, y in pairs
        ]
    return vectors[0]
