"""Python floats that change from call to call, such as a learning rate passed as an argument."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.compiler.program import Var
from minigrad.compiler.standins import FloatStandIn, stand_in
from minigrad.compiler.trace import Trace, unboxed
from minigrad.core import Array, Box, Elementwise, Params, Primitive
from minigrad.ops import elementwise as ops
from minigrad.ops.checks import expect

_MAY_RAISE = {ops.divide, ops.power, ops.floor_divide, ops.remainder}
_OPERATORS = {*_MAY_RAISE, ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute}


class FloatTrace(Trace):
    """They are float64 inputs that, like Python's floats, adopt the dtype of what they meet."""

    def __init__(self) -> None:
        super().__init__()
        self.floats: set[Var] = set()

    def float_input(self, x: float) -> Box:
        return self._float(self.input(np.float64(x)))

    def _float(self, box: Box) -> Box:
        self.floats.add(box.node)
        return stand_in(box.value, self, box.node, FloatStandIn)

    def is_float(self, x: Any) -> bool:
        return self.owns(x) and x.node in self.floats

    def real(self, x: Any) -> Any:
        return float(x.value) if self.is_float(x) else unboxed(x)

    def process(self, op: Primitive, args: Sequence[Array], params: Params) -> Array:
        if not isinstance(op, Elementwise) or op is ops.cast or not any(map(self.is_float, args)):
            return super().process(op, args, params)
        given = [self.real(x) for x in args]
        if op in _OPERATORS and all(type(x) in (int, float) for x in given):
            return self._arithmetic(op, args)
        dtype = np.result_type(*given)
        args = [ops.cast(x, dtype=dtype) if self.is_float(x) else x for x in args]
        return super().process(op, args, params)

    def _arithmetic(self, op: Primitive, args: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            out = super().process(op, args, {})
        if not self.owns(out):
            return float(out)
        if op in _MAY_RAISE:  # where NumPy gives ∞ or NaN, Python has other ideas
            finite = np.isfinite(out)
            expect(finite) if unboxed(finite) else self.doubt("a Python float's arithmetic")
        return self._float(out)
