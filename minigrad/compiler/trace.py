"""The lowest level: it computes with real values, and writes down what it did.

The traced call is therefore that call's real work. When something turns up that cannot be
replayed, the trace closes and the call simply goes on, uncompiled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import SMALL, Node, clock
from minigrad.compiler.program import Op, Var, constant
from minigrad.compiler.source import Place, users_line
from minigrad.compiler.standins import stand_in
from minigrad.core import Array, Box, Level, Params, Primitive, mode
from minigrad.ops.checks import expect
from minigrad.tensor.protocols import TO_NUMPY

Cell = tuple[Any, str]
"""A piece of state: (tensor, "value") or (leaf, "grad")."""


class Trace(Level):
    """Its boxes hold a real value, and the `Var` that stands for it as their node."""

    def __init__(self) -> None:
        super().__init__(rank=-1)
        self.ops: list[Op] = []
        self.reads: dict[Cell, Box | None] = {}  # what each held before the call
        self.writes: dict[Cell, Array] = {}  # likewise
        self.doubts: list[tuple[str, Place | None]] = []
        self.failure: tuple[str, Place | None] | None = None
        self.computing = False  # inside a primitive, which every replay will run anew
        self.start = next(clock)
        self.numbers: dict[tuple[type, str], Var] = {}

    @property
    def recording(self) -> bool:
        return self.open and mode.get().trace is self

    def owns(self, x: Any) -> bool:
        return isinstance(x, Box) and x.level is self

    def real(self, x: Any) -> Any:
        """What the uncompiled function would have in the place of `x`."""
        return unboxed(x)

    def input(self, value: Array) -> Box:
        return stand_in(value, self, Var(value.shape, value.dtype))

    def var(self, x: Array) -> Var:
        if self.owns(x):
            return x.node  # type: ignore[no-any-return]
        if isinstance(x := unboxed(x), np.ndarray):
            return constant(x)
        key = (type(x), repr(x))
        return self.numbers.get(key) or self.numbers.setdefault(key, constant(x))

    def process(self, op: Primitive, args: Sequence[Array], params: Params) -> Array:
        values = [unboxed(x) for x in args]
        if not self.recording:
            return op.impl(*values, **params)
        if op.transparent:
            return op.impl(*args, **params)

        self.computing = True
        try:
            out = op.impl(*values, **params)
        except Exception as error:  # if the function catches it, that is a branch on values
            self.abandon(f"a caught {type(error).__name__}")
            raise
        finally:
            self.computing = False
        if not isinstance(out, np.ndarray | np.generic):
            self.abandon(f"the primitive {op.name}, which reads a tensor or returns no array")
            return out

        if op is expect and not np.all(out):
            self.abandon("a caught error")
        if "raise" in np.geterr().values():
            self.abandon("floating-point errors that are set to raise")
        step = Op(op, tuple([self.var(x) for x in args]), params, Var(out.shape, out.dtype))
        if _folds(step):
            return stand_in(out, self, self.var(out))
        self.ops.append(step)
        return stand_in(out, self, step.out)

    def reveal(self, box: Box, purpose: str) -> Array:
        if self.recording and box.node.constant is None:
            # NumPy would get a copy, where uncompiled code has the array itself. So begin again.
            (self.doubt if purpose == TO_NUMPY else self.abandon)(purpose)
        return box.value

    # What the engine tells a tracer

    def constant(self, value: Array) -> Array:
        if not self.open or value is None or self.owns(value):
            return value
        return stand_in(unboxed(value), self, self.var(value))

    def read(self, owner: Any, slot: str) -> Array:
        value = getattr(owner, slot)
        if not self.open or not self._is_outside(owner, slot):
            return value
        if (owner, slot) not in self.reads:
            self.reads[owner, slot] = None if value is None else self.input(unboxed(value))
        return self.reads[owner, slot]

    def write(self, owner: Any, slot: str, value: Array) -> Array:
        if self.open and self._is_outside(owner, slot):
            self.writes[owner, slot] = unboxed(getattr(owner, slot))
        return self.constant(value)

    def _is_outside(self, owner: Any, slot: str) -> bool:
        """Does this cell still hold what it held before the call?"""
        if (owner, slot) in self.writes:
            return False
        if isinstance(owner, Node):
            return owner.number < self.start
        value = owner.value
        left_over = isinstance(value, Box) and value.level.rank < 0 and value.level is not self
        return owner.level.rank == 0 and (left_over or not isinstance(value, Box))

    def doubt(self, reason: str) -> None:
        """The call may have gone wrong because it is traced. Keep track of it, to undo it."""
        self.doubts.append((reason, users_line()))

    def abandon(self, reason: str, place: Place | None = None) -> None:
        if self.open:
            self.open, self.failure = False, (reason, place or users_line())


def unboxed(x: Array) -> Array:
    """The real value of a traced box; anything else as it is."""
    while isinstance(x, Box) and x.level.rank < 0:
        x = x.value
    return x


def _folds(op: Op) -> bool:
    """Is the result a constant, and one that takes no more memory than its arguments?"""
    if op.primitive.effectful or any(x.constant is None for x in op.args):
        return False
    uniform = all(x.number is not None for x in op.args)
    return uniform or op.out.size <= max(SMALL, *(x.size for x in op.args))
