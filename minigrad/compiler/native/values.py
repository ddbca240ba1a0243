"""The graph that the native passes work on, and its few kinds of node.

leaves      "input", "constant", "literal"
views       "reshape", "transpose", "broadcast", "slice", "windows", "indexed"
maps        "cast", and each name in `maps.MAPS`; all arguments have the result's shape
reductions  "sum", "max", "min"
"contract"  a sum of products of two arrays
updates     "assign", "accumulate": a copy of a base, with a view of it overwritten or added to
"check"     fails the call unless its argument is true throughout
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from minigrad.compiler.native.ir import DType
from minigrad.core import Shape

LEAVES = frozenset({"input", "constant", "literal"})
VIEWS = frozenset({"reshape", "transpose", "broadcast", "slice", "windows", "indexed"})
UPDATES = frozenset({"assign", "accumulate"})

IN_ORDER = "in order"

numbers = itertools.count()


def squeezed(shape: Sequence[int]) -> Shape:
    return tuple([n for n in shape if n != 1])


def long_axes(shape: Sequence[int]) -> list[int]:
    return [k for k, n in enumerate(shape) if n != 1]


class Value:
    """One array. Loops ignore axes of length 1, so fusion speaks of the others only: its `dims`.

    A view's `root` is the value that holds its numbers. If the view only reorders and repeats the
    root's dims, `route` has the place of each among the view's, and the two can share a loop.
    """

    __slots__ = (
        *("op", "shape", "dims", "dtype", "args", "detail", "number", "base", "route"),
        *("group", "axes", "is_output"),
    )

    def __init__(
        self,
        op: str,
        shape: Sequence[int],
        dtype: DType,
        args: Sequence[Value] = (),
        detail: Any = None,
    ) -> None:
        self.op, self.args, self.detail = op, args, detail
        self.shape, self.dtype = tuple(shape), dtype
        self.dims, self.number = squeezed(shape), next(numbers)
        self.base: Value | None = args[0].root if op in VIEWS else None
        self.route = self._route() if op in VIEWS else tuple(range(len(self.dims)))
        self.is_output = False
        self.group: Any = None  # set by fusion, with the axis of that group for each dim
        self.axes: Shape = ()

    @property
    def root(self) -> Value:
        return self.base or self

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    def _route(self) -> Shape | None:
        x = self.args[0]
        if x.route is None or self.op in ("slice", "windows", "indexed"):
            return None
        if self.op == "reshape":
            return x.route if x.dims == self.dims else None
        extra = len(self.shape) - len(x.shape)
        place = self.detail.index if self.op == "transpose" else lambda k: k + extra
        mine = long_axes(self.shape)
        moved = [mine.index(place(k)) for k in long_axes(x.shape)]
        return tuple(moved[dim] for dim in x.route)

    def reads(self) -> Iterator[Value]:
        """The arguments, and the index arrays by which any of them is read or written."""
        for x in (*self.args, *([self.detail.target] if self.op in UPDATES else ())):
            yield from x.args[1:] if x.op == "indexed" else ()
        yield from self.args


class Update(NamedTuple):
    """The detail of an update, whose arguments are the new entries and, if it has one, the base."""

    target: Value  # the view of the result that is changed
    like: Shape | None  # for each axis of the result, a matching axis of the new entries


class Contraction(NamedTuple):
    """The detail of "contract": labels for the axes of a, b and the result."""

    labels: tuple[Sequence[Any], ...]
    absorbing: bool


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == tuple(shape) else Value("reshape", shape, x.dtype, (x,))


def transpose(x: Value, axes: Sequence[int]) -> Value:
    return Value("transpose", [x.shape[k] for k in axes], x.dtype, (x,), tuple(axes))


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    if len(x.shape) > len(shape):  # assignment lets the new entries have extra leading 1s
        x = reshape(x, x.shape[len(x.shape) - len(shape) :])
    return x if x.shape == tuple(shape) else Value("broadcast", shape, x.dtype, (x,))


def sliced(x: Value, index: Sequence[Any]) -> Value:
    """Basic indexing. The detail has an integer, a range or None for each place in the index."""
    items: list[Any] = list(index) if ... in index else [*index, ...]
    spare = len(x.shape) - sum(item is not None for item in items) + 1
    items[items.index(...) : items.index(...) + 1] = [slice(None)] * spare
    lengths = iter(x.shape)
    picks: list[Any] = [item if item is None else range(next(lengths))[item] for item in items]
    shape = [1 if pick is None else len(pick) for pick in picks if not isinstance(pick, int)]
    is_whole = tuple(shape) == x.shape and picks == [range(n) for n in shape]
    return x if is_whole else Value("slice", shape, x.dtype, (x,), picks)


def windows(x: Value, axis: int, count: int, size: int, step: int, dilation: int) -> Value:
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    return Value("windows", shape, x.dtype, (x,), (axis, step, dilation))


def copy(x: Value, dtype: DType | None = None) -> Value:
    return Value("cast", x.shape, x.dtype if dtype is None else dtype, (x,))


def in_order(x: Value) -> Value:
    """A copy that lies in the order of its axes, where any other would lie as `x` does."""
    return Value("cast", x.shape, x.dtype, (x,), IN_ORDER)


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else copy(x, dtype)


def elementwise(name: str, dtype: DType, shape: Sequence[int], *args: Value) -> Value:
    return Value(name, shape, dtype, [broadcast(x, shape) for x in args])


def reduce(name: str, x: Value, axes: Sequence[int]) -> Value:
    """The result keeps the reduced axes, with length 1. The detail has the reduced dims."""
    dims = tuple(dim for dim, k in enumerate(long_axes(x.shape)) if k in axes)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape)]
    return Value(name, shape, x.dtype, (x,), dims) if dims else x


def update(
    kind: str,
    out: Any,
    base: Value | None,
    entries: Value,
    choose: Callable[..., Value],
    like: tuple[int, ...] | None = None,
) -> Value:
    """`base`, with `entries` written or added to the view of it that `choose` picks.

    The result has the shape and dtype of `out`. With no base, the rest of it is undefined.
    """
    result = Value(kind, out.shape, out.dtype)
    target = choose(result)
    if like is None and len(target.shape) == len(out.shape):
        like = tuple(range(len(out.shape)))
    result.args = [broadcast(entries, target.shape), *([base] if base else [])]
    result.detail, result.number = Update(target, like), next(numbers)  # after its arguments
    return result
