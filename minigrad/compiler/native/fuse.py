"""Fusion: gather values into groups, each of which becomes one kernel.

A group is a nest of loops over `dims`. Its members span all of its axes or, once a reduction has
named some of them `inner`, the others: one number a row. A softmax is thus one group. So is a
matrix product with the elementwise work that follows it.

A map *floats* until something else needs it. It then lands, with the floating maps that feed it, in
the latest group that it reads from if it fits there, and in a new group if not.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from minigrad.compiler.native.maps import REDUCTIONS
from minigrad.compiler.native.values import LEAVES, UPDATES, VIEWS, Value
from minigrad.core import Shape

# A Python loop unrolls into a long chain. Cut at the same point of each turn, and the pieces are
# equal kernels, which are compiled once.
LENGTH = 64


class Group:
    def __init__(self, dims: Shape, position: tuple[int, int]) -> None:
        self.dims, self.position = dims, position
        self.members: list[Value] = []
        self.inner: frozenset[int] | None = None
        self.terms: dict[Value, Shape] = {}  # the axes of what each reduction reduces
        self.totals: set[Value] = set()  # sums across rows, which are whole only after the kernel

    @property
    def is_tiled(self) -> bool:
        return bool(self.members) and self.members[0].op == "contract"

    def add(self, x: Value, axes: Iterable[int]) -> None:
        x.group, x.axes = self, tuple(axes)
        self.members.append(x)


def fuse(results: Sequence[Value]) -> list[Group]:
    """The groups that compute `results`, in the order in which they must run."""
    fuser = _Fuser()
    for x in _needed(results):
        fuser.add(x)
    return sorted(fuser.groups, key=lambda group: group.position)


def _needed(results: Sequence[Value]) -> list[Value]:
    found, stack = set(results), list(results)
    while stack:
        for x in stack.pop().reads():
            if x.root not in found:
                found.add(x.root)
                stack.append(x.root)
    return sorted((x for x in found if x.op not in LEAVES | VIEWS), key=lambda x: x.number)


def _floats(x: Value) -> bool:
    return x.group is None and x.op not in LEAVES


def _is_aligned(x: Value) -> bool:
    """Is this view its root, give or take axes of length 1?"""
    return x.route == tuple(range(len(x.dims)))


class _Fuser:
    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.floating: dict[Shape, dict[Value, None]] = {}
        self.clock = itertools.count()

    def add(self, x: Value) -> None:
        if x.op == "contract":
            self._land_arguments(x, ())
            self._open(x.dims).add(x, range(len(x.dims)))
        elif x.op in UPDATES:
            self._update(x)
        elif x.op in REDUCTIONS or x.op == "check":
            self._reduction(x)
        else:
            self._map(x)

    def _open(self, dims: Shape, after: Group | None = None, early: bool = False) -> Group:
        """A new group: the last so far or, if `early`, the first that can follow `after`."""
        tick = next(self.clock)
        major = (after.position[0] if after else -1) if early else tick
        self.groups.append(Group(dims, (major, tick)))
        return self.groups[-1]

    def _land_arguments(self, x: Value, may_float: Sequence[Value]) -> None:
        for arg in x.reads():
            if _floats(arg.root) and arg not in may_float:
                # Small things go early, so that they keep no reader from joining an earlier group.
                self._land(arg.root, early=arg.root.size < x.size and x.op != "contract")

    def _map(self, x: Value) -> None:
        waiting = self.floating.setdefault(x.dims, {})
        is_turn = len(waiting) >= LENGTH and next(iter(waiting)).op == x.op
        if is_turn or len(waiting) >= 2 * LENGTH:
            self._put(list(waiting), self._open(x.dims), range(len(x.dims)))
        self._land_arguments(x, [arg for arg in x.args if _is_aligned(arg)])
        waiting[x] = None
        if x.is_output:
            self._land(x, early=not x.dims)
        elif x.op == "add" and all(self._is_running_sum(arg.root) for arg in x.args):
            self._land(x)  # or each of its terms would wait in memory

    def _is_running_sum(self, x: Value) -> bool:
        return x.op in ("contract", "add") and bool(x.group) and x.group.is_tiled

    def _reduction(self, x: Value) -> None:
        self._land_arguments(x, [arg for arg in x.args if _is_aligned(arg)])
        dims, maps = x.args[0].dims, _chain(x)
        group, axes = _fit([*maps, x], dims)
        if not group or axes is None or not _can_reduce(group, axes, x, maps):
            group, axes = self._open(dims), tuple(range(len(dims)))
        self._put(maps, group, axes)
        if x.op == "check":
            return group.add(x, axes)
        group.terms[x] = axes
        if _is_total(group, axes, x):
            group.totals.add(x)
        else:
            group.inner = frozenset(axes[dim] for dim in x.detail)
        return group.add(x, (axis for dim, axis in enumerate(axes) if dim not in x.detail))

    def _update(self, x: Value) -> None:
        """Whatever still reads the base goes first, so that the update can be made in place."""
        base = x.args[-1].root if x.args[1:] else None
        for waiting in list(self.floating.values()) if base and base.op not in LEAVES else ():
            for reader in list(waiting):
                if _floats(reader) and any(arg.root is base for arg in reader.args):
                    self._land(reader)
        entries, target = x.args[0], x.detail.target
        fuses = entries.root is not base and len(entries.route or ()) == len(entries.dims)
        self._land_arguments(x, [entries] * (fuses and entries.route is not None))
        if entries.op == "contract" and target.op == "broadcast":  # the slabs of a long product
            return entries.group.add(x, entries.axes)  # type: ignore[no-any-return]
        group = self._open(entries.dims)
        self._put(_chain(x), group, entries.route or ())
        group.add(x, range(len(group.dims)))

    def _land(self, x: Value, early: bool = False) -> None:
        maps = [*_chain(x), x]
        group, axes = _fit(maps, x.dims)
        if not group or axes is None:
            group, axes = self._open(x.dims, group, early), tuple(range(len(x.dims)))
        self._put(maps, group, axes)

    def _put(self, maps: Iterable[Value], group: Group, axes: Iterable[int]) -> None:
        for x in maps:
            del self.floating[x.dims][x]
            group.add(x, axes)


def _chain(x: Value) -> list[Value]:
    """The floating maps that `x` depends on, in order. All have the same dims."""
    found: set[Value] = set()
    stack = [x]
    while stack:
        fresh = {arg.root for arg in stack.pop().args if _floats(arg.root)} - found
        found |= fresh
        stack += fresh
    return sorted(found, key=lambda value: value.number)


def _fit(values: Sequence[Value], dims: Shape) -> tuple[Group | None, Shape | None]:
    """The latest group that these values read from and, if they fit in, its axis for each dim."""
    reads = [arg for x in values for arg in x.reads() if arg.root.group]
    group = max((arg.root.group for arg in reads), key=lambda g: g.position, default=None)
    # An update may overwrite its base, in an order of its own, so nothing follows it in its group.
    is_closed = group and group.members[-1].op in UPDATES
    if not group or is_closed or len(group.members) + len(values) > 2 * LENGTH:
        return group, None
    indices = {i for x in values for arg in x.args if arg.op == "indexed" for i in arg.args[1:]}
    known: dict[int, int] = {}
    for arg in reads:
        root = arg.root
        if root.group is not group:
            continue
        if arg.route is None or root in group.totals or arg in indices:
            return group, None
        if any(known.setdefault(dim, axis) != axis for dim, axis in zip(arg.route, root.axes)):
            return group, None

    every = range(len(group.dims))
    span = every if len(dims) == len(every) else [k for k in every if k not in (group.inner or ())]
    spare = (axis for axis in span if axis not in known.values())
    axes = tuple(known[dim] if dim in known else next(spare, -1) for dim in range(len(dims)))
    if sorted(axes) != list(span) or tuple(group.dims[axis] for axis in axes) != dims:
        return group, None
    if group.is_tiled and (indices or _scrambles_tiles(values, axes)):
        return group, None
    return group, axes


def _scrambles_tiles(values: Sequence[Value], axes: Shape) -> bool:
    """Would arrays in another order of many axes keep a product from merging its own?"""
    outside = (arg.root for x in values for arg in x.args if arg.root.op == "input")
    binds = any(x.is_output for x in values) or any(len(x.dims) > 2 for x in outside)
    return len(axes) > 2 and list(axes) != sorted(axes) and binds


def _crosses_grain(values: Sequence[Value], axes: Shape) -> bool:
    """Would a large array be walked out of its order, as the second matrix of A f(B x) would?"""
    outside = (arg for x in values for arg in x.args if arg.root.op in LEAVES)
    return list(axes) != sorted(axes) and any(x.root.size == x.size >= 256 for x in outside)


def _is_total(group: Group, axes: Shape, x: Value) -> bool:
    """Is this sum better added up across the rows of the group than within each?"""
    reduced, size = {axes[dim] for dim in x.detail}, x.args[0].size
    if x.op != "sum" or x.size * 8 > size:
        return False
    if len(axes) < len(group.dims) or group.inner not in (None, reduced):
        return x.size <= 4096
    return (
        group.inner is None
        and 0 in x.detail
        and size >= (4096 if x.dims else 16384)
        and x.size * 32 <= size
    )


def _can_reduce(group: Group, axes: Shape, x: Value, maps: Sequence[Value]) -> bool:
    if group.is_tiled or _crosses_grain([*maps, x], axes):
        return False
    if x.op == "check" or _is_total(group, axes, x):
        return True
    reduced = {axes[dim] for dim in x.detail}
    rows = math.prod(group.dims) // math.prod(group.dims[axis] for axis in reduced)
    # A group that adds up totals is large, and needs rows to share among threads.
    return (
        len(axes) == len(group.dims)
        and group.inner in (None, reduced)
        and (rows > 1 or not group.totals)
    )
