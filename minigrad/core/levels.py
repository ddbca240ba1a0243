"""Boxes, the levels that give them meaning, and the mode of the current thread or task.

A box wraps a payload: a NumPy array, or a box of a lower level. Each `grad`, `jvp` or `vmap` call
opens a level above all earlier ones. An operation is handled by the highest level among its
arguments, which unwraps its own boxes and passes the operation down, until it reaches NumPy.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or scalar, a Python number, or a box around one. Rules work on all alike."""

Arrays: TypeAlias = Sequence[Array]
Shape: TypeAlias = tuple[int, ...]

_ranks = itertools.count(1)


class OpaqueError(TypeError):
    """Code asked for plain numbers where a gradient or a batch would be lost."""


class Level:
    """One way to interpret operations: differentiate, batch or trace them."""

    differentiates = False
    records = False  # does it build a graph for a backward pass?
    scattered = False  # have some of its boxes become entries of NumPy's arrays of objects?

    def __init__(self, rank: int | None = None) -> None:
        self.rank = next(_ranks) if rank is None else rank
        self.open = True

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.open = False
        if self.scattered and isinstance(error, TypeError | AttributeError):
            error.add_note(
                "np.array([...]) of tensors gave an array of objects, which much of NumPy cannot "
                "take. If that is the cause, build it with mg.array([...])."
            )

    def process(self, op: Any, args: Sequence[Array], params: dict[str, Any]) -> Array:
        """Apply a primitive to arguments, none of which has a higher level than this."""
        raise NotImplementedError

    def shape(self, box: Box) -> Shape:
        """The shape that the box shows, which at most levels is its payload's."""
        return read(box).shape  # type: ignore[no-any-return]

    def carries_gradient(self, box: Box) -> bool:
        """Would a gradient be lost if this box were replaced by its payload?"""
        return False

    def reveal(self, box: Box, purpose: str) -> Array:
        """The payload of a box whose numbers Python is about to look at."""
        return read(box)


class Box:
    """A payload, its level, and what that level knows of it (for `backward()`, a graph node)."""

    __slots__ = ("level", "node", "value")

    value: Array
    level: Level
    node: Any

    def snapshot(self) -> Any:
        """A box of the present value, which later assignments to this one leave alone."""
        raise NotImplementedError

    def unaliased(self) -> Any:
        """A snapshot fit for a user, who will take it for a new array and may assign to it."""
        raise NotImplementedError

    def layout(self) -> Array:
        """An array with the strides that NumPy would have given this one. Its numbers are junk."""
        raise NotImplementedError

    def mapped(self, op: Any) -> Array:
        """Apply an elementwise primitive that takes nothing else."""
        raise NotImplementedError

    def cut(self, op: Any, params: dict[str, Any], *places: Array) -> Array:
        """Apply a rearranging primitive, and keep the result tied to this box as NumPy would."""
        raise NotImplementedError

    def is_scalar(self) -> bool:
        """Would NumPy have a scalar here, which is a number and not an array with no axes?"""
        raise NotImplementedError


class Spec(NamedTuple):
    """What remains of an array whose numbers are not needed."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Tracer(Protocol):
    """What the engine tells the compiler while a function is being traced."""

    def read(self, owner: Any, slot: str) -> Array:
        """State is read: a tensor's "value" or a leaf's "grad". Returns it boxed."""

    def write(self, owner: Any, slot: str, value: Array) -> Array:
        """State is about to be assigned. Returns what to store."""

    def constant(self, value: Array) -> Array:
        """A new tensor's payload, boxed."""

    def abandon(self, reason: str) -> None:
        """Something happened that cannot be replayed."""


class Watcher:
    """An observer of each operation, in both directions. This one does nothing."""

    def forward(self, op: Any, args: Sequence[Array], out: Array, node: Any) -> None:
        """An operation gave `out`; `node` is its record, or None."""

    def backward(self, node: Any, g: Array, parts: Sequence[Array]) -> None:
        """A node turned its gradient `g` into one part for each parent (None for constants)."""


class Mode(NamedTuple):
    """How operations run here and now."""

    paused: int = -1  # levels up to this rank record no gradients
    trace: Tracer | None = None
    watcher: Watcher | None = None


PLAIN = Mode()
mode: ContextVar[Mode] = ContextVar("minigrad.mode", default=PLAIN)


@contextmanager
def switch_mode(**changes: Any) -> Iterator[None]:
    """Change fields of the mode for one block."""
    token = mode.set(mode.get()._replace(**changes))
    try:
        yield
    finally:
        mode.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """A block, or a decorated function, whose operations record no gradients.

    A `grad` call inside it opens a higher level, and so still works.
    """
    with switch_mode(paused=next(_ranks)):
        yield


def read(owner: Any, slot: str = "value") -> Array:
    """A tensor's payload or a leaf's gradient, fetched so that `jit` knows of it."""
    trace = mode.get().trace
    return getattr(owner, slot) if trace is None else trace.read(owner, slot)


def innermost(x: Array) -> Array:
    """The NumPy value under all boxes, for looking at its type or layout but not its numbers."""
    while type(x) is not np.ndarray and isinstance(x, Box):
        x = x.value
    return x


def layout(x: Array) -> Array:
    """An array laid out as `x` is. That decides whether NumPy gives a view or a copy of it."""
    return x.layout() if isinstance(x, Box) else x


def concrete(x: Array, purpose: str) -> Array:
    """The NumPy value under all boxes, for Python to act on. `jit` and `vmap` cannot follow."""
    while isinstance(x, Box):
        x = x.level.reveal(x, purpose)
    return x


_ARRAYS = (Box, np.generic)
_READY = (Box, float, int, complex, np.generic)


def operand(x: Any) -> Array:
    """Like `asarray`, but Python numbers stay as they are, so that they promote no dtype."""
    return x if isinstance(x, _READY) else asarray(x)


def asarray(x: Any) -> Array:
    """A box or a plain array of `x`. Nested lists of boxes are stacked and keep their graph."""
    if isinstance(x, _ARRAYS) or (type(x) is np.ndarray and not x.dtype.hasobject):
        return x
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask here; use np.where, or x.filled(...)")
    if isinstance(x, np.ndarray) and x.dtype.hasobject:
        x = x.tolist()
    if holds_box(x):
        return x if isinstance(x, Box) else np.stack([asarray(item) for item in x])
    if (array := np.asarray(x)).dtype.hasobject:
        advice = "; for a module's gradients, use backward()" * hasattr(x, "parameters")
        raise TypeError(f"expected an array of numbers, but got {type(x).__name__}{advice}")
    return array


def holds_box(x: Any) -> bool:
    """Is this a box, or are there any in these nested lists, tuples or arrays of objects?"""
    x = x.tolist() if isinstance(x, np.ndarray) and x.dtype.hasobject else x
    return any(map(holds_box, x)) if isinstance(x, list | tuple) else isinstance(x, Box)
