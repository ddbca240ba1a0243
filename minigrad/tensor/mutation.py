"""What NumPy does in place: `x[i] = v` and `x += d`. Each gives the handle a new value."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import SMALL
from minigrad.core import Array, Box, innermost, layout, mode
from minigrad.ops.indexing import assignment, has_box, set_at, set_in_place
from minigrad.tensor.augmented import in_place_of
from minigrad.tensor.operators import Operators


def _in_place(op: Callable[..., Array]) -> Callable[[Any, Any], Any]:
    def method(self: Mutation, other: Any) -> Any:
        if self.is_scalar():
            return op(self, other)  # as with NumPy's scalars, other names keep the old number
        self.update(lambda old: _laid_out(in_place_of(op(old, other), old), old))
        return self

    return method


def _laid_out(new: Array, old: Array) -> Array:
    """Memory order decides whether a later reshape is a view, so a write must preserve it."""
    if layout(old).flags.c_contiguous and layout(new).flags.c_contiguous:
        return new
    return set_at(old, new, index=(...,))


class Mutation(Operators):
    """Assignments to a tensor, all by way of `update`."""

    __slots__ = ("moved", "version")

    version: int  # counts assignments, so that views know when to look again
    moved: Any  # the version that the last `x[i] = x[j]` gave, with i and j

    @property
    def is_parameter(self) -> bool:
        raise NotImplementedError

    def update(self, change: Callable[[Any], Array]) -> None:
        raise NotImplementedError

    def layout(self) -> Array:
        value = innermost(self)
        if (batch_axes := value.ndim - self.ndim) and value.size:
            value = value[(0,) * batch_axes + (...,)]
        return (
            value if value.flags.forc and not batch_axes else np.empty_like(value, shape=self.shape)
        )

    def index_in(self, whole: Box) -> Any:
        """The index for which this is the view `whole[index]`, if there is one."""
        return None

    def outdated(self) -> Any:
        """What this view showed when it was last read, if its base has been written to since."""
        return None

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__ = _in_place(operator.xor)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)

    def is_scalar(self) -> bool:
        if self.version or self.shape or self.is_parameter:
            return False
        value = innermost(self)
        return type(value) is not np.ndarray or bool(value.shape)  # the axes of a batch

    def __setitem__(self, index: Any, values: Any) -> None:
        source = values.index_in(self) if isinstance(values, Mutation) else None
        outdated = None if source is None else values.outdated()
        op, args, params = assignment(self, index, values)
        if op is not set_at:
            return self.update(lambda old: _laid_out(op(old, *args), old))
        if source == (target := params["index"]):
            return None  # the second half of `x[i] += d`, whose first half has done the work
        if outdated is not None and getattr(self, "moved", None) == (self.version, source, target):
            self[source] = outdated  # undo the first half of the swap
            raise ValueError(
                "`x[i], x[j] = x[j], x[i]`, as in a shuffle, loses a row, because rows are views; "
                "write x[[i, j]] = x[[j, i]], or x = x[np.random.permutation(len(x))]"
            )
        if self._is_sole_owner(args):
            op = set_in_place
        self.update(lambda old: op(old, *args, **params))
        self.moved = (self.version, target, source)

    def _is_sole_owner(self, args: Sequence[Array]) -> bool:
        """May the payload be overwritten, because nothing else could ever see the difference?"""
        _, trace, watcher = mode.get()
        if not self.level.records or trace or watcher or self.is_parameter:
            return False
        payloads = [x.value if isinstance(x, Box) and x.level.records else x for x in args]
        return (
            type(self.value) is np.ndarray
            and self.value.size > SMALL
            and self.value.flags.owndata
            and sys.getrefcount(self.value) == 2  # this handle's, and the call's own
            and not has_box(*payloads)
        )
