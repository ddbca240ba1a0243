"""A traced function: a flat list of primitives on variables of known shape and dtype."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.copies import shared_copy
from minigrad.core import Params, Primitive
from minigrad.ops import elementwise

LINE = 64  # bytes in a line of the cache. Native code overwrites only arrays that start on one
COPIES = {elementwise.cast, elementwise.positive, elementwise.stop_gradient}


class Var:
    """An input, a result, or a `constant`: an array, or a Python number that promotes no dtype."""

    __slots__ = ("constant", "dtype", "shape")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], constant: Any = None) -> None:
        self.shape, self.dtype, self.constant = shape, dtype, constant

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_weak(self) -> bool:
        return type(self.constant) in (int, float, complex)

    @property
    def number(self) -> Any:
        """The one number that fills this constant, or None."""
        if not isinstance(self.constant, np.ndarray):
            return self.constant
        return self.constant.flat[0] if self.size and not any(self.constant.strides) else None


def constant(value: Any) -> Var:
    """A constant that holds a copy of `value`, as small a one as its repeats allow."""
    if not isinstance(value, np.ndarray):
        return Var((), np.asarray(value).dtype, value)
    core = value[(*(slice(None if stride else 1) for stride in value.strides), ...)]
    if core.size > 1 and core.itemsize <= 8 and core.dtype.kind in "biuf":
        bits = core.view(f"u{core.itemsize}")  # so that 0 and -0 differ, and NaN equals NaN
        if bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all():
            core = core[(slice(1),) * core.ndim]
    core = shared_copy(core, "C").reshape(core.shape if core.size != 1 else ())
    return Var(value.shape, value.dtype, np.broadcast_to(core, value.shape))


class Op(NamedTuple):
    """`out = primitive(*args, **params)`."""

    primitive: Primitive
    args: tuple[Var, ...]
    params: Params
    out: Var


@dataclass
class Program:
    inputs: list[Var]
    ops: list[Op]
    outputs: list[Var]

    def lines(self) -> Iterator[str]:
        names = {var: f"in{i}" for i, var in enumerate(self.inputs)}

        def show(var: Var) -> str:
            if var in names:
                return names[var]
            return f"constant {kind(var)}" if var.number is None else str(var.number)

        yield from (f"{names[var]}: {kind(var)}" for var in self.inputs)
        for i, op in enumerate(self.ops):
            names[op.out] = f"v{i}"
            arguments = [*map(show, op.args), *(f"{k}={v}" for k, v in op.params.items())]
            yield f"v{i}: {kind(op.out)} = {op.primitive.name}({', '.join(arguments)})"
        yield f"return {', '.join(map(show, self.outputs))}"

    def __str__(self) -> str:
        return "\n".join(self.lines())


def kind(x: Any) -> str:
    """A shape and dtype in short: float32[10, 784]."""
    return f"{x.dtype}{list(x.shape)}"
