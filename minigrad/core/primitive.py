"""Primitives: the operations that have a derivative rule of their own.

A rule `(g, out, *args, **params)` turns the gradient `g` of the result `out` into the gradient of
one argument. It is written in ordinary array operations, so the same rule runs on NumPy arrays, is
differentiated again, batched or compiled, according to the payloads that it is given. It may leave
its result in the broadcast shape and the promoted dtype; the backward pass fits it to the argument.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from minigrad.core.levels import Array, Arrays, Box, Level, operand

Params: TypeAlias = dict[str, Any]
Rule: TypeAlias = Callable[..., Array]
Wanted: TypeAlias = Sequence[object]
"""For each argument, something true if its gradient is needed."""


def apply(op: Primitive, args: Sequence[Array], params: Params) -> Array:
    """Hand an operation to the highest level among its arguments, or else to NumPy."""
    top: Level | None = None
    for x in args:
        if type(x) is not ndarray and isinstance(x, Box):  # the first test is the quicker
            level = x.level
            if top is None or level.rank > top.rank:
                top = level
    return op.impl(*args, **params) if top is None else top.process(op, args, params)


class Primitive:
    """An operation on arrays (positional) with fixed, hashable parameters (by keyword).

    Args:
        name: what drawings and errors call it.
        impl: computes the value from NumPy arrays.
        rules: one for each argument; None, or none at all, where it is piecewise constant.
        joint: in place of `rules`, one rule that returns the gradients of all arguments.
        transparent: `impl` is written in array operations, so the compiler can look inside.
        batch: `(op, args, mapped, **params)` applies it to a batch. The arguments marked in
            `mapped`, and the result, have an extra axis in front.
    """

    saves = True  # do the rules need the numbers of the arguments, or only their shapes?
    effectful = False  # does it act on the world, so that it must run even if its result is unused?
    differentiable = False  # unless it has rules, or its class has a `vjp` of its own and says so

    def __init__(
        self,
        name: str,
        impl: Callable[..., Array],
        *rules: Rule | None,
        joint: Rule | None = None,
        transparent: bool = False,
        batch: Callable[..., Array] | None = None,
    ) -> None:
        self.name = name
        self.impl = impl
        self.rules = rules
        self.joint = joint
        self.transparent = transparent
        self.batch = batch
        self.differentiable = self.differentiable or joint is not None or any(rules)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __call__(self, *args: Array, **params: Any) -> Array:
        return apply(self, args, params)

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        """The gradient of each wanted argument; None stands for zero.

        When `careful`, a zero in `g` contributes zero even against an infinite or NaN partial.
        """
        if self.joint is not None:
            return self.joint(g, out, *args, **params)  # type: ignore[no-any-return]
        parts = []
        for rule, want in zip(self.rules, wanted):
            parts.append(rule(g, out, *args, **params) if want and rule else None)
        return parts


class Elementwise(Primitive):
    """A broadcasting operation. Each rule is `g` times a partial derivative.

    The Jacobian is diagonal, so it equals its transpose and the rules serve forward mode as well.
    `bounded` says that the partials are always finite, and never need care.
    """

    def __init__(self, *args: Any, bounded: bool = False, **options: Any) -> None:
        super().__init__(*args, **options)
        self.bounded = bounded
        self.arity = self.impl.nin if isinstance(self.impl, np.ufunc) else None

    def __call__(self, *args: Array, **params: Any) -> Array:
        if self.arity and (params or len(args) != self.arity):
            return self.impl(*args, **params)  # options such as `out`: by way of NumPy's dispatch
        if len(args) == 1 and not params and isinstance(args[0], Box):
            return args[0].mapped(self)
        return apply(self, [operand(x) for x in args], params)

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        parts: Sequence[Array]
        rules = self.rules
        # The commonest cases are written out, since a loop would double their cost.
        if len(rules) == 1 == len(args) and not params:
            parts = (rules[0](g, out, args[0]) if wanted[0] and rules[0] else None,)
        elif len(rules) == 2 and not params:
            (first, second), (x, y) = rules, args
            parts = (
                first(g, out, x, y) if wanted[0] and first else None,
                second(g, out, x, y) if wanted[1] and second else None,
            )
        else:
            parts = Primitive.vjp(self, g, out, args, params, wanted, careful)
        if not careful or self.bounded:
            return parts
        return [None if part is None else absorb(g, part) for part in parts]


class Linear(Primitive):
    """An operation that is linear in its floating arguments. Each rule is the transpose."""

    saves = False


class Rearranging(Linear):
    """A linear operation that only presents its one argument differently: NumPy's views."""

    def __call__(self, *args: Array, **params: Any) -> Array:
        x = args[0]
        if isinstance(x, Box) and len(args) == 1:
            return x.cut(self, params)
        return apply(self, args, params)


def may_have_nan(*arrays: Array) -> bool:
    """False only if there is surely no NaN. The numbers in a box cannot be inspected."""
    for x in arrays:
        if type(x) is ndarray:
            flat = x.ravel("K")
            x = np.vdot(flat, flat)  # the quickest way through an array
        elif isinstance(x, Box):
            return True
        if x != x:
            return True
    return False


def _absorb(g: Array, product: Array) -> Array:
    if not may_have_nan(product):
        return product
    return np.where((product != product) & (g == 0), 0, product)[()]


absorb = Elementwise(
    "absorb",
    _absorb,
    None,
    lambda h, out, g, product: np.where((product != product) & (g == 0), 0, h),
    bounded=True,
)
"""`product`, which is `g` times something, with 0 where 0 · ∞ or 0 · NaN made a NaN.

Only those entries are replaced. To zero all entries with g = 0 would lose the second derivative
wherever a residual happens to vanish.
"""


def times(g: Array, partial: Array, careful: bool = True) -> Array:
    """g · partial. When `careful`, a zero in g wins against ∞ and NaN."""
    return absorb(g, g * partial) if careful else g * partial
