"""Python's operators. Each is a primitive, with a short cut for the commonest case."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

import minigrad.ops
from minigrad.core import Array, Elementwise
from minigrad.ops import elementwise as ops
from minigrad.ops.products import matmul
from minigrad.tensor.methods import Methods


def _in_place(op: Callable[..., Array]) -> Callable[..., Any]:
    def method(self: Operators, other: Any) -> Any:
        return self.augment(op, other)

    return method


def _reflected(op: Callable[..., Array]) -> Callable[..., Any]:
    return lambda self, other: op(other, self)


def _plain(op: Callable[..., Array]) -> Callable[..., Any]:
    return lambda *args: op(*args)


def _matmul(a: Any, b: Any) -> Array:
    if hasattr(a, "tocsr") or hasattr(b, "tocsr"):
        return minigrad.ops.sparse.matmul(a, b)
    return matmul(a, b)


def _comparison(op: Elementwise) -> Callable[..., Any]:
    return lambda self, other: NotImplemented if isinstance(other, str | None) else op(self, other)


class Operators(Methods):
    """Arithmetic, comparisons and their augmented forms."""

    __slots__ = ()

    def combine(self, op: Elementwise, compute: Callable[..., Array], a: Any, b: Any) -> Self:
        """`op(a, b)`, where one of them is this tensor and `compute` is `op` for payloads."""
        raise NotImplementedError

    def augment(self, op: Callable[..., Array], other: Any) -> Self:
        """`self = op(self, other)`, in place wherever NumPy's would be."""
        raise NotImplementedError

    def __add__(self, other: Any) -> Self:
        return self.combine(ops.add, operator.add, self, other)

    def __radd__(self, other: Any) -> Self:
        return self.combine(ops.add, operator.add, other, self)

    def __sub__(self, other: Any) -> Self:
        return self.combine(ops.subtract, operator.sub, self, other)

    def __rsub__(self, other: Any) -> Self:
        return self.combine(ops.subtract, operator.sub, other, self)

    def __mul__(self, other: Any) -> Self:
        return self.combine(ops.multiply, operator.mul, self, other)

    def __rmul__(self, other: Any) -> Self:
        return self.combine(ops.multiply, operator.mul, other, self)

    def __truediv__(self, other: Any) -> Self:
        return self.combine(ops.divide, operator.truediv, self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return self.combine(ops.divide, operator.truediv, other, self)

    def __pow__(self, other: Any) -> Self:
        return self.combine(ops.power, operator.pow, self, other)

    def __rpow__(self, other: Any) -> Self:
        return self.combine(ops.power, operator.pow, other, self)

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __round__(self, decimals: int = 0) -> Any:
        return np.round(self, decimals)

    __neg__, __pos__ = _plain(ops.negative), _plain(ops.positive)
    __abs__, __invert__ = _plain(ops.absolute), _plain(ops.invert)

    __matmul__, __rmatmul__ = _plain(_matmul), _reflected(_matmul)
    __floordiv__, __rfloordiv__ = _plain(ops.floor_divide), _reflected(ops.floor_divide)
    __mod__, __rmod__ = _plain(ops.remainder), _reflected(ops.remainder)
    __and__, __rand__ = _plain(ops.bitwise_and), _reflected(ops.bitwise_and)
    __or__, __ror__ = _plain(ops.bitwise_or), _reflected(ops.bitwise_or)
    __xor__, __rxor__ = _plain(ops.bitwise_xor), _reflected(ops.bitwise_xor)
    __lshift__, __rlshift__ = _plain(ops.left_shift), _reflected(ops.left_shift)
    __rshift__, __rrshift__ = _plain(ops.right_shift), _reflected(ops.right_shift)

    __eq__, __ne__ = _comparison(ops.equal), _comparison(ops.not_equal)
    __lt__, __le__ = _plain(ops.less), _plain(ops.less_equal)
    __gt__, __ge__ = _plain(ops.greater), _plain(ops.greater_equal)
    __hash__ = object.__hash__  # a tensor is a handle, and can key a dict as one

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__ = _in_place(operator.xor)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)
