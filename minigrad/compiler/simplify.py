"""Remove repeated, needless and dead work. No rewrite may move a NaN or an infinity."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from minigrad.compiler.program import COPIES, Op, Program, Var
from minigrad.core import Primitive, absorb
from minigrad.ops import elementwise, shapes
from minigrad.ops.checks import expect

_RESHAPES = {shapes.reshaped, shapes.broadcast}


def simplify(program: Program) -> Program:
    rewriter = _Rewriter()
    for op in _alive(program.ops, program.outputs):
        args = tuple([rewriter.renamed.get(x, x) for x in op.args])
        rewriter.renamed[op.out] = rewriter.add(op._replace(args=args))
    outputs = [rewriter.renamed.get(x, x) for x in program.outputs]
    return Program(program.inputs, _alive(list(rewriter.made.values()), outputs), outputs)


def _alive(ops: list[Op], outputs: list[Var]) -> list[Op]:
    needed, kept = set(outputs), []
    for op in reversed(ops):
        if op.out in needed or op.primitive is expect or op.primitive.effectful or _may_raise(op):
            needed.update(op.args)
            kept.append(op)
    return kept[::-1]


def _may_raise(op: Op) -> bool:
    """An index out of range is an error even if nobody uses the result."""
    return "index" in op.params and any(
        x.dtype.kind in "iu" and x.constant is None for x in op.args
    )


class _Rewriter:
    def __init__(self) -> None:
        self.renamed: dict[Var, Var] = {}
        self.made: dict[Var, Op] = {}
        self.known: dict[Hashable, Var] = {}

    def add(self, op: Op) -> Var:
        """The variable that holds the result of `op`, which is emitted only if need be."""
        if shortcut := self._shortcut(op):
            return shortcut
        key = (op.primitive, op.args, *map(_frozen, op.params.items()))
        if op.primitive.effectful or key not in self.known:
            self.known[key], self.made[op.out] = op.out, op
        return self.known[key]

    def _shortcut(self, op: Op) -> Var | None:
        primitive, args, _, out = op
        arrays = [x for x in args if x.number is None]
        alike = [x for x in arrays if (x.shape, x.dtype) == (out.shape, out.dtype)]
        if not alike:
            return None
        x, other = alike[0], args[-1] if alike[0] is args[0] else args[0]
        if primitive in COPIES or primitive in _RESHAPES:
            return x
        if out.dtype.kind != "f":
            return None
        if primitive is elementwise.multiply and other.number == 1:
            return x
        if primitive is elementwise.power and x is args[0] and other.number in (1, 2, 3, 4):
            return self._power(x, int(other.number))
        if primitive is elementwise.power and x is args[0] and other.number in (0.5, -1):
            return self._new(elementwise.sqrt if other.number > 0 else elementwise.reciprocal, x)
        if primitive is absorb and args[1] in alike and self._cannot_hide(*args):
            return args[1]
        return None

    def _power(self, x: Var, n: int) -> Var:
        if n == 1:
            return x
        return self._new(elementwise.multiply, self._power(x, n // 2), self._power(x, n - n // 2))

    def _new(self, primitive: Primitive, x: Var, *others: Var) -> Var:
        return self.add(Op(primitive, (x, *others), {}, Var(x.shape, x.dtype)))

    def _cannot_hide(self, g: Var, product: Var) -> bool:
        """Is it certain that no zero of `g` has met an infinity or a NaN in `product`?"""
        if g.constant is not None and np.all(g.constant if g.number is None else g.number):
            return True
        while product is not g and (op := self.made.get(product)):
            scales = op.primitive in (elementwise.multiply, elementwise.divide)
            if op.primitive is not elementwise.negative and not (scales and _is_tame(op.args[1])):
                return False
            product = op.args[0]
        return product is g


def _is_tame(x: Var) -> bool:
    """A number that is neither 0 nor infinite, even in float32."""
    return x.number is not None and 1e-30 < abs(complex(x.number)) < 1e30


def _frozen(x: Any) -> Hashable:
    """A key that is equal only for parameters that act alike."""
    if type(x) in (tuple, list):
        return tuple(map(_frozen, x))
    if isinstance(x, slice | float | bool | np.generic):
        return repr(x)
    return x if isinstance(x, int | str | np.dtype) else id(x)
