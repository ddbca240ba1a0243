"""The arrays that `t.data` and `t.grad` hand out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array, hints
from minigrad.tensor.escape import read_only


def _augmented(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Exposed, other: Any) -> Any:
        if self.flags.writeable or self.source is None:  # a copy, or a slice: NumPy's business
            return ufunc(self, other, out=np.asarray(self))
        owner, name, value = self.source
        new = ufunc(self, other, out=np.empty_like(self, subok=False))
        now = getattr(getattr(owner, name), "source", None)
        if now is None or now[2] is not value:
            return new  # the tensor has moved on, and this array is only a past value
        setattr(owner, name, new)
        return getattr(owner, name)

    return method


@hints.hinting("t.data or t.grad, a NumPy array,", hints.ARRAY)
class Exposed(np.ndarray[Any, Any]):
    """A read-only NumPy array whose `-=` and its kin give the owning tensor a new value.

    The memory is shared with graphs built earlier, so it must never be written.
    """

    source: tuple[Any, str, Array] | None = None

    __iadd__ = _augmented(np.add)
    __isub__ = _augmented(np.subtract)
    __imul__ = _augmented(np.multiply)
    __itruediv__ = _augmented(np.divide)
    __ipow__ = _augmented(np.power)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "a tensor's .data and .grad are read-only; write `t[index] = value`, or assign a "
                "whole new array to t.data or t.grad"
            )
        super().__setitem__(index, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        return np.array(self).__reduce__()

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, order=order)


def expose(value: Array, owner: Any, name: str) -> Exposed:
    """`value`, as the attribute `name` of the tensor `owner`."""
    exposed: Exposed = read_only(value).view(Exposed)
    exposed.source = (owner, name, value)
    return exposed
