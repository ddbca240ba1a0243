"""A few large slices added into one array, as the gradient of any stencil is, in a single pass.

Done one after another, each update would read and write the whole array. But their edges cut it
into cells, and within a cell the result is plain elementwise work.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from minigrad.compiler.native import values as v
from minigrad.compiler.native.maps import MAPS, cost
from minigrad.compiler.native.values import Value

Box = tuple[range, ...]
LARGE = 512  # entries; below this, the passes cost less than further kernels take to compile
MOST_CELLS = 9
CHEAP = 40  # instructions that are better repeated than read from memory


class Patchwork(NamedTuple):
    base: Value
    patches: tuple[tuple[Box, Value], ...] = ()

    def plus(self, target: Value, entries: Value) -> Patchwork | None:
        """With `entries` added to `target`, a view of the whole; None if that would not pay."""
        picks = [pick for pick in target.detail if pick is not None] if target.op == "slice" else []
        box = tuple(range(pick, pick + 1) if isinstance(pick, int) else pick for pick in picks)
        is_blank = self.base.root.op == "literal"
        is_large = target.size >= LARGE and (is_blank or 2 * target.size >= self.base.size)
        if not box or not is_large or any(side.step != 1 for side in box):
            return None
        entries = v.reshape(v.broadcast(entries, target.shape), [len(side) for side in box])
        new = Patchwork(self.base, (*self.patches, (box, entries)))
        is_simple = len(new.patches) <= 6 and math.prod(map(len, new.cuts())) <= MOST_CELLS
        return new if is_simple else None

    def cuts(self) -> list[list[range]]:
        """For each axis, the pieces into which the patches' edges cut it."""
        edges = [
            {0, n, *(end for box, _ in self.patches for end in (box[k].start, box[k].stop))}
            for k, n in enumerate(self.base.shape)
        ]
        return [[range(*ends) for ends in itertools.pairwise(sorted(e))] for e in edges]

    def cells(self) -> Iterator[tuple[tuple[slice, ...], Value]]:
        """The index of each cell, and its value."""
        whole = tuple(map(range, self.base.shape))
        # The largest goes first, and so decides how the array lies in memory.
        for cell in sorted(itertools.product(*self.cuts()), key=lambda c: -math.prod(map(len, c))):
            terms = [
                _part(x, _within(cell, box))
                for box, x in ((whole, self.base), *self.patches)
                if all(piece.start in side for piece, side in zip(cell, box))
            ]
            total = terms[0]
            for term in terms[1:]:
                total = v.elementwise("add", total.dtype, total.shape, total, term)
            yield _within(cell, whole), total


def _within(cell: Box, box: Box) -> tuple[slice, ...]:
    return tuple(slice(c.start - b.start, c.stop - b.start) for c, b in zip(cell, box))


def _part(x: Value, index: Sequence[slice]) -> Value:
    """`x[index]`. If `x` is cheap, it is computed anew from the same part of its arguments."""
    maps, stack, spent = set(), [x], 0
    while stack and spent <= CHEAP:
        if (y := stack.pop()).op in MAPS and y not in maps:
            maps.add(y)
            stack += y.args
            spent += cost(y.op)
    parts: dict[Value, Value] = {}
    for y in sorted(maps, key=lambda y: y.number) if spent <= CHEAP else ():
        args = [parts.get(arg) or v.sliced(arg, index) for arg in y.args]
        parts[y] = Value(y.op, args[0].shape, y.dtype, args)
    return parts.get(x) or v.sliced(x, index)
