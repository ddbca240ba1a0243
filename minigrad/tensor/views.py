"""Views: `x[0]`, `x.T` and `x.reshape(...)` stay tied to `x`, as in NumPy.

Values are immutable, so a view shares no writable memory. It remembers its base and how it was cut
from it. It cuts again when the base has a new value, and turns a write into a write to the base.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from operator import attrgetter
from typing import Any

import numpy as np

from minigrad.core import Array, Arrays, Box, Level, Params, Primitive, apply, switch_mode
from minigrad.core import mode as current_mode
from minigrad.ops.indexing import join_index, take_at, take_copy
from minigrad.ops.shapes import permuted, reshaped
from minigrad.tensor.escape import carries_gradient
from minigrad.tensor.handle import Tensor, wrap


def _of_present(slot: str) -> Any:
    fetch = attrgetter(slot)

    def get(view: View) -> Any:
        if view.seen != view.root.version:
            view.refresh()
        return fetch(view.present)

    return property(get, lambda view, value: setattr(view.present, slot, value))


class View(Tensor):
    """`op(base, *places, **params)`, kept up to date.

    `places` are integers that are traced or batched. `root` is the tensor at the end of the bases.
    """

    __slots__ = ("base", "op", "params", "paused", "places", "present", "root", "seen")

    def __init__(
        self, base: Tensor, op: Primitive, params: Params, places: Arrays, present: Tensor
    ) -> None:
        self.base, self.op, self.params, self.present = base, op, params, present
        self.places = places
        self.root: Tensor = base.root if type(base) is View else base
        self.seen, self.version = self.root.version, 1
        self.paused = current_mode.get().paused

    value = _of_present("value")
    level = _of_present("level")
    node = _of_present("node")

    def lineage(self) -> list[View]:
        """The views that lead from the root to this one."""
        views = [self]
        while type(base := views[-1].base) is View:
            views.append(base)
        return views[::-1]

    def layout(self) -> Array:
        blank = self.root.layout()
        for view in self.lineage():
            blank = view.op.impl(blank, *[0] * len(view.places), **view.params)
        return blank

    def refresh(self) -> None:
        for view in self.lineage():
            if view.seen != self.root.version:
                with switch_mode(paused=view.paused):  # record as when it was first cut
                    view.present = apply(view.op, (view.base, *view.places), view.params)
                view.seen = self.root.version

    def update(self, change: Callable[[Tensor], Array]) -> None:
        level, is_parameter = self.root.level, self.root.is_parameter
        if self.paused >= level.rank and not is_parameter and carries_gradient(self.root):
            raise RuntimeError(
                "this view was made under no_grad, so a write through it would lose the gradient "
                "of what it overwrites; take the view again outside no_grad"
            )
        # A view of a parameter is updated as the parameter would be: from its value alone.
        self._write_back(change(self.detach() if is_parameter else self.snapshot()))

    def index_in(self, whole: Box) -> Any:
        is_piece = self.base is whole and self.paused == current_mode.get().paused
        return self.params.get("index") if is_piece and not self.places else None

    def outdated(self) -> Any:
        return self.present if self.seen != self.root.version else None

    def _is_sole_owner(self, args: Any) -> bool:
        return False

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        if self.places or not self.root.is_parameter:
            return self.copy("K")
        # Tied weights, such as `w.T` kept beside `w`, stay tied in the copy of a model.
        return self.op(deepcopy(self.base, memo), **self.params)  # type: ignore[no-any-return]

    def assign(self, value: Array) -> None:
        with switch_mode(paused=self.level.rank):
            self._write_back(value)

    def _store(self, value: Array, level: Level, node: Any) -> None:
        raise RuntimeError("a view cannot become a leaf; make one with mg.Tensor(view.data, True)")

    def _write_back(self, new: Array) -> None:
        base, new = self.base, new if isinstance(new, Box) else wrap(new)
        if self.op is take_at:
            base[join_index(self.params["index"], self.places)] = new
        elif self.op is reshaped or self.op is permuted:  # the transpose undoes a permutation
            base[...] = self.op.vjp(new, None, (base,), self.params, (True,), False)[0]
        else:
            raise ValueError(
                f"the result of {self.op.name} is read-only; assign to the tensor that it came "
                "from, or copy() it to leave that one alone"
            )


def cut(base: Tensor, op: Primitive, params: Params, *places: Array) -> Array:
    """`op(base)`: a view where NumPy gives one, and otherwise an independent tensor."""
    root = base.root if type(base) is View else base
    # A piece of an array that is being filled in lets go of it, or each write would copy it all.
    filling = op is take_at and root.version and not root.is_parameter
    if places:
        out = apply(op, (base, *places), params)
    else:
        out = base.level.process(take_copy if filling else op, (base,), params)
    if not isinstance(out, Tensor):
        return out
    if op is take_at:
        index = params["index"]
        if bool in map(type, index) or not (out.ndim or ... in index):  # a copy, or a number
            return out
    elif op is reshaped and not _reshapes_in_place(base, params["shape"]):
        return out
    if base.is_scalar():  # it has no views, but `x[...]` makes an array of it
        out.version = int(op is take_at)
        return out
    return View(base, op, params, places, out)


def _reshapes_in_place(base: Tensor, shape: tuple[int, ...]) -> bool:
    """NumPy copies unless strides can describe the new shape."""
    blank = base.layout()
    return bool(blank.flags.c_contiguous or np.may_share_memory(blank, blank.reshape(shape)))


class Alias(Tensor):
    """What `t.data` or `t.grad` is while it is traced or batched. Writes reach the tensor."""

    __slots__ = ("attribute", "owner")

    def __init__(self, box: Box, owner: Tensor, attribute: str) -> None:
        self.value, self.level, self.node, self.version = box.value, box.level, box.node, 1
        self.owner, self.attribute = owner, attribute

    def _is_sole_owner(self, args: Any) -> bool:
        return False

    def update(self, change: Callable[[Tensor], Array]) -> None:
        current = getattr(self.owner, self.attribute)
        is_current = isinstance(current, Box) and current.value is self.value
        super().update(change)
        if is_current:
            setattr(self.owner, self.attribute, self.snapshot())


Tensor.cut = cut  # type: ignore[assignment, method-assign]
Tensor.Alias = Alias
