"""The tensors that stand for arrays and floats in a traced call, and act so to the user."""

from __future__ import annotations

import sys
from typing import Any

from minigrad.compiler.source import is_users
from minigrad.tensor import Tensor


def _hidden(name: str) -> property:
    """What an array lacks, so that `getattr` and `except AttributeError` go the same way."""

    def get(self: Tensor) -> Any:
        if is_users(sys._getframe(1)):
            raise AttributeError(f"an array has no attribute {name!r}")
        return getattr(Tensor, name).__get__(self)

    return property(get, getattr(getattr(Tensor, name), "fset", None))


class StandIn(Tensor):
    __slots__ = ()

    backward, detach, numpy = map(_hidden, ("backward", "detach", "numpy"))
    grad, name, requires_grad = map(_hidden, ("grad", "name", "requires_grad"))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        is_asked = self.level.rank < 0 and is_users(sys._getframe(1))
        return type(self.level.real(self) if is_asked else self)  # type: ignore[attr-defined]


def _as_float(name: str) -> Any:
    def method(self: Any, *args: Any) -> Any:
        numbers = all(isinstance(x, int | float | FloatStandIn) for x in args)
        if not (numbers and is_users(sys._getframe(1))):
            return getattr(Tensor, name)(self, *args)
        return getattr(float(self), name)(*map(float, args))

    return method


class FloatStandIn(StandIn):
    """Where Python's floats and NumPy's differ, it becomes its number, which ends the trace."""

    __slots__ = ()

    __hash__ = Tensor.__hash__
    __repr__, __str__ = map(_as_float, ("__repr__", "__str__"))
    __eq__, __ne__ = map(_as_float, ("__eq__", "__ne__"))
    __lt__, __le__, __gt__, __ge__ = map(_as_float, ("__lt__", "__le__", "__gt__", "__ge__"))


def stand_in(value: Any, level: Any, var: Any, kind: type[StandIn] = StandIn) -> StandIn:
    x = object.__new__(kind)
    x.value, x.level, x.node, x.version = value, level, var, 0
    return x
