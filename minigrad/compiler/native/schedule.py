"""Scheduling: give each group's results their memory, and turn the group into calls of kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from minigrad.compiler.native.draft import Call, Draft, Placer
from minigrad.compiler.native.fuse import Group, fuse
from minigrad.compiler.native.ir import I64
from minigrad.compiler.native.layout import Buffer, Strided, natural_order, packed, viewed
from minigrad.compiler.native.llvm import Target
from minigrad.compiler.native.lower import Lowering
from minigrad.compiler.native.maps import REDUCTIONS
from minigrad.compiler.native.plan_loops import Total, plan_loops
from minigrad.compiler.native.plan_tiles import plan_tiles
from minigrad.compiler.native.values import IN_ORDER, UPDATES, VIEWS, Value, long_axes, squeezed
from minigrad.compiler.program import Program
from minigrad.core import Shape

Steps = dict[Value | Strided, int]
"""The number of the step that computes each value of a kernel, or loads each array."""


class Schedule:
    """The `calls` that run a program on the caller's `arrays`: its inputs, then its outputs.

    Args:
        donors: for each of the first outputs, which are state, the number of the input whose array
            it takes over, or None if it has one of its own. Neither changes before all checks pass.
    """

    def __init__(self, program: Program, donors: Sequence[int | None], target: Target) -> None:
        self.target, lowering = target, Lowering(program)
        self.calls: list[Call] = []
        self.arrays: list[Strided] = []
        self.flag = Buffer(1, I64)  # set by a check that fails
        self.where = {x: self._external(x) for x in lowering.inputs}
        outputs = [lowering.outputs[i] for i in range(len(program.outputs))]
        self.homes, self.state = {}, {}
        for i, x in enumerate(outputs):
            donor = donors[i] if i < len(donors) else None
            self.homes[x] = self._external(x) if donor is None else self.arrays[donor]
            if i < len(donors):
                self.state[x] = None if donor is None else lowering.inputs[donor]

        groups = fuse([*lowering.checks, *outputs])
        self.last_use = {
            arg.root: i
            for i, g in enumerate(groups)
            for x in g.members
            for arg in x.reads()
            if arg.root.group is not g
        }
        checking = {x.group for x in lowering.checks}
        self.last_check = max((i for i, g in enumerate(groups) if g in checking), default=-1)
        self.destinations = self._destinations(groups)
        for self.now, group in enumerate(groups):
            self._group(group)
        for x, home in self.homes.items():
            if self.where[x] is not home:
                self._copy(self.where[x], home)

    def _destinations(self, groups: Sequence[Group]) -> dict[Value, Strided]:
        """A chain of updates that ends in an output can be made in that output from its start."""
        readers = Counter(arg.root for g in groups for x in g.members for arg in x.reads())
        found = {}
        for x, home in self.homes.items():
            if x.op in UPDATES and x not in self.state:
                while (
                    (base := x.args[-1]).op in UPDATES
                    and x.args[1:]
                    and readers[base] == 1
                    and base not in self.homes
                ):
                    found[x], x = home, base
                found[x] = home
        return found

    def _external(self, x: Value) -> Strided:
        self.arrays.append(packed(Buffer(x.size, x.dtype, len(self.arrays)), x.shape))
        return self.arrays[-1]

    def find(self, x: Value) -> Strided:
        """Where a value lies. A reshape that strides cannot express is copied here and now."""
        views = []
        while x.op in VIEWS and x not in self.where:
            views.append(x)
            x = x.args[0]
        if x not in self.where:
            self.where[x] = packed(Buffer(x.size, x.dtype, data=x.detail), x.shape)
        place = self.where[x]
        for view in reversed(views):
            if not (found := viewed(view, place, *map(self.find, view.args[1:]))):
                found = packed(Buffer(view.size, view.dtype), view.shape)
                self._copy(place, packed(found.buffer, place.shape))
            self.where[view] = place = found
        return place

    def _copy(self, source: Strided, target: Strided) -> None:
        draft, dtype = Draft(squeezed(source.shape)), source.buffer.dtype
        source, target = (x.over(range(len(draft.dims)), draft.dims) for x in (source, target))
        entry = draft.step("load", dtype, detail=draft.array(source))
        draft.step("assign", dtype, [entry], draft.array(target))
        self.calls += plan_loops(draft, self.target)

    def _group(self, group: Group) -> None:
        draft, sides = self._start(group)
        steps: Steps = {group.members[0]: 0} if group.is_tiled else {}
        totals, scattered = [], None
        for x in group.members:
            axes = group.terms.get(x, x.axes)
            is_row = len(axes) < len(group.dims)
            given = () if x.op == "contract" else x.args[: 1 if x.op in UPDATES else None]
            args = [self._argument(arg, axes, group, draft, steps) for arg in given]
            if x.op in UPDATES:
                scattered = self._update(x, draft)
                draft.step(x.op, x.dtype, args, draft.array(scattered))
            elif x.op == "check":
                flag = packed(self.flag, ()).over((), draft.dims)
                draft.step(x.op, x.dtype, args, draft.array(flag), is_row)
            elif x in group.totals:
                step = draft.step("total", x.dtype, args, None, is_row)
                totals.append(Total(step, x.axes, self._placer(x, draft)))
            elif args:
                steps[x] = draft.step(x.op, x.dtype, args, None, is_row)
        self._store(group, draft, steps)
        if group.is_tiled:
            absorbing = group.members[0].detail.absorbing
            self.calls += plan_tiles(draft, self.target, len(group.dims), sides, absorbing)
        else:
            self.calls += plan_loops(draft, self.target, group.inner or (), totals, scattered)

    def _argument(self, x: Value, axes: Shape, group: Group, draft: Draft, steps: Steps) -> int:
        """The step that gives `x`: one of the group's own, a literal, or a load."""
        root = x.root
        if root.op == "literal" and root not in steps:
            steps[root] = draft.step("literal", x.dtype, detail=root.detail.tobytes())
        if root.op == "literal" or root.group is group:
            return steps[root]
        if (place := self.find(x).over(axes, draft.dims)) not in steps:
            steps[place] = draft.step("load", x.dtype, detail=draft.array(place))
        return steps[place]

    def _store(self, group: Group, draft: Draft, steps: Steps) -> None:
        """Write down the results that a later kernel or the caller needs."""
        for x in group.members:
            if x in steps and (x in self.last_use or x in self.homes):
                result = draft.array(self._home(x, draft) or self._placer(x, draft))
                draft.step("assign", x.dtype, [steps[x]], result, len(x.axes) < len(group.dims))

    def _start(self, group: Group) -> tuple[Draft, list[set[int]]]:
        """A product's kernel has further axes to sum over, and starts with its arguments."""
        if not group.is_tiled:
            return Draft(group.dims), []
        product = group.members[0]
        labels, length = product.detail.labels, dict[object, int]()
        for own, x in zip(labels[::-1], (product, *product.args[::-1])):
            length |= {label: n for label, n in zip(own, x.shape) if n > 1}
        draft = Draft(tuple(length.values()))
        sides = [
            [list(length).index(label) for label in own if label in length] for own in labels[:2]
        ]
        for x, axes in zip(product.args, sides):
            draft.array(self.find(x).over(axes, draft.dims))
        draft.step("product", product.dtype)
        return draft, [set(axes) for axes in sides]

    def _placer(self, x: Value, draft: Draft) -> Placer:
        def place(order: Sequence[int]) -> Strided:
            mine = long_axes(x.shape)
            self._allocate(x, [mine[x.axes.index(axis)] for axis in order if axis in x.axes])
            return self.where[x].over(x.axes, draft.dims)

        return place

    def _allocate(self, x: Value, order: Iterable[int] | None) -> None:
        self.where[x] = packed(Buffer(x.size, x.dtype), x.shape, order)

    def _home(self, x: Value, draft: Draft) -> Strided | None:
        """An output's own array, unless it is too early to write there."""
        if x.detail is IN_ORDER:
            self._allocate(x, None)
            return self.where[x].over(x.axes, draft.dims)
        if x not in self.homes or (x in self.state and self.now <= self.last_check):
            return None
        home = self.homes[x].over(x.axes, draft.dims)
        if old := self.state.get(x):
            # The old value may be read by this kernel only at the entry about to be overwritten.
            loaded = [y for y in draft.placed if y.buffer is home.buffer]
            factors = draft.placed[:2] if x.group.is_tiled else []
            has_stages = any(step.op in REDUCTIONS for step in draft.steps)
            clashes = any(y != home or has_stages or y in factors for y in loaded)
            if clashes or self.last_use.get(old, -1) > self.now:
                return None
        self.where[x] = self.homes[x]
        return home

    def _update(self, x: Value, draft: Draft) -> Strided:
        """Find memory that holds the base, and return the part of it that the update writes."""
        base, (target, like) = x.args[1] if x.args[1:] else None, x.detail
        old = self.find(base) if base else None
        if x in self.destinations:
            self.where[x] = self.destinations[x]
        elif base and old and self._is_spent(base, old, draft):
            self.where[x] = old
        else:
            self._allocate(x, self._order(x, like, draft))
        if old and old is not self.where[x]:
            self._copy(old, self.where[x])
        return self.find(target).over(x.axes, draft.dims)

    def _is_spent(self, x: Value, place: Strided, draft: Draft) -> bool:
        """Is this a temporary that neither the present kernel nor any later one reads?"""
        if x.op in VIEWS or place.buffer.slot is not None or place.buffer.data is not None:
            return False
        is_read = any(y.buffer is place.buffer for y in draft.placed)
        return self.last_use[x] == self.now and x not in self.homes and not is_read

    def _order(self, x: Value, like: Sequence[int] | None, draft: Draft) -> list[int] | None:
        """Lay an updated array out as its new entries lie, so that both are walked in order."""
        entries = long_axes(x.args[0].shape)
        if not like or not all(like[k] in entries for k in long_axes(x.shape)):
            return None
        order = [entries[axis] for axis in natural_order(draft.dims, draft.placed)]
        return sorted(long_axes(x.shape), key=lambda k: order.index(like[k]))
