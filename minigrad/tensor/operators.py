"""Python's operators and NumPy's ufuncs. Each is a primitive.

On small arrays the way to `Reverse.process` would be all the cost, so the commonest calls take a
short cut that makes the same node.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from numbers import Number
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy import ndarray

import minigrad.ops
from minigrad.autodiff import Node
from minigrad.core import OVERRIDES, PLAIN, Array, Box, Elementwise, OpaqueError, Params, mode
from minigrad.ops import elementwise as ops
from minigrad.ops.kernels import LARGE
from minigrad.ops.products import matmul
from minigrad.tensor.augmented import in_place_of, is_private_sum
from minigrad.tensor.dispatch import call_ufunc
from minigrad.tensor.methods import Methods

if TYPE_CHECKING:
    from minigrad.tensor.handle import Tensor

Binary: TypeAlias = "Callable[[Operators, Any], Tensor]"
NO_PARAMS: Params = {}
_NUMBERS = frozenset({float, int, np.float64, np.float32})  # nobody can change these later


def _check_operand(op: Elementwise, x: Any, other: Any) -> None:
    """Refuse what NumPy would give another meaning."""
    if type(other) is ndarray:
        return
    if op is ops.multiply and (isinstance(other, np.matrix) or hasattr(other, "tocsr")):
        raise TypeError(
            f"`*` with a {type(other).__name__} may mean either product; write `@`, or convert it "
            "to an array"
        )
    while isinstance(other, complex) and isinstance(x, Operators):
        if x.level.scattered and x.level.open and not x.ndim:
            raise OpaqueError(
                "np.array([...]) of tensors gave an array of objects, whose .real and .imag would "
                "be wrong once its entries turn complex; build it with np.stack([...]) instead"
            )
        x = x.value


def _is_linear(op: Elementwise, other: Any) -> bool:
    return not op.saves or (op is ops.multiply and type(other) in _NUMBERS)


def _binary(op: Elementwise, compute: Callable[..., Array], reflected: bool = False) -> Any:
    """The method for `op`. On NumPy's scalars the operator `compute` is quicker than the ufunc."""

    def method(self: Any, other: Any) -> Any:
        level, parents = self.level, None
        if level.records and level.open and mode.get() is PLAIN:
            if type(other) in _NUMBERS:
                args, parents = (self.value, other), (self.node, None)
            elif isinstance(other, Box) and other.level is level:
                args, parents = (self.value, other.value), (self.node, other.node)
        if parents is None or not (parents[0] or parents[1]):
            _check_operand(op, self, other)
            return op(other, self) if reflected else op(self, other)
        if reflected:
            args, parents = args[::-1], parents[::-1]
        out = compute(*args)
        node = Node(op, args, NO_PARAMS, parents, out)
        if type(out) is ndarray and level.rank and out.size > LARGE and _is_linear(op, other):
            node.economize(drawn=False)
        return level.wrap(out, level, node)

    return method


def _both(op: Elementwise, compute: Callable[..., Array]) -> tuple[Binary, Binary]:
    return _binary(op, compute), _binary(op, compute, reflected=True)


def _reflected(op: Callable[..., Array]) -> Callable[..., Any]:
    return lambda self, other: op(other, self)


def _plain(op: Callable[..., Array]) -> Callable[..., Any]:
    return lambda *args: op(*args)


def _matmul(a: Any, b: Any) -> Array:
    if hasattr(a, "tocsr") or hasattr(b, "tocsr"):
        return minigrad.ops.sparse.matmul(a, b)
    return matmul(a, b)


def _comparison(op: Elementwise) -> Callable[..., Any]:
    def method(self: Operators, other: Any) -> Any:
        numeric = hasattr(other, "__array__") or isinstance(other, Number | list | tuple | range)
        return op(self, other) if numeric else NotImplemented

    return method


class Operators(Methods):
    """Arithmetic and comparisons."""

    __slots__ = ()

    def mapped(self, op: Elementwise) -> Any:
        level: Any = self.level
        node, x = self.node, self.value
        recorded = level.records and node and op.differentiable and level.open
        if (
            not recorded
            or mode.get() is not PLAIN
            or (type(x) is not ndarray and isinstance(x, Box))
        ):
            return level.process(op, (self,), {})
        out = op.impl(x)
        return level.wrap(out, level, Node(op, (x,), NO_PARAMS, (node,), out))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and method == "__call__":
            op = OVERRIDES.get(ufunc)
            if type(op) is Elementwise:
                return self.mapped(op)
        elif "out" in kwargs:
            references = sys.getrefcount(kwargs["out"][0])
            if is_private_sum(kwargs["out"][0], self, references, sys._getframe(1)):
                return in_place_of(ufunc(*args), args[0])
        return call_ufunc(ufunc, method, args, kwargs)

    __add__, __radd__ = _both(ops.add, operator.add)
    __sub__, __rsub__ = _both(ops.subtract, operator.sub)
    __mul__, __rmul__ = _both(ops.multiply, operator.mul)
    __truediv__, __rtruediv__ = _both(ops.divide, operator.truediv)
    __pow__, __rpow__ = _both(ops.power, operator.pow)

    def __neg__(self) -> Self:
        return self.mapped(ops.negative)  # type: ignore[no-any-return]

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return other // self, other % self

    def __round__(self, decimals: int | None = None) -> Any:
        return round(self.item()) if decimals is None else np.round(self, decimals)

    __pos__ = _plain(ops.positive)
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
    __hash__ = Methods.__hash__  # which defining __eq__ would take away
