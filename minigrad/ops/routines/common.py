"""What the routines share: how they are registered, and a few steps that many of them take."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from minigrad.core import Array, Box, asarray, concrete, innermost, register
from minigrad.ops.checks import expect
from minigrad.ops.indexing import add_at, assignment, split_index
from minigrad.ops.shapes import as_axes

F = TypeVar("F", bound=Callable[..., Any])


def in_numpy(path: str) -> Any:
    """The function at a path such as "linalg.solve", or None if this NumPy is without it."""
    *modules, name = path.split(".")
    return vars(functools.reduce(getattr, modules, np)).get(name)


def routine(*paths: str, view: bool = False) -> Callable[[F], F]:
    """Register a function under its own name, or under these paths within NumPy.

    A path that ends in a dot is completed by the name. `view` says that NumPy's result aliases
    its argument; any other result is made independent.
    """

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def independent(*args: Any, **kwargs: Any) -> Any:
            return _independent(function(*args, **kwargs))

        public = function if view else cast(F, independent)
        for path in paths or [""]:
            path += function.__name__ if path[-1:] in ("", ".") else ""
            register(path, public, *filter(None, [in_numpy(path)]))
        return public

    return decorate


def _independent(out: Any) -> Any:
    if isinstance(out, Box):
        return out.unaliased()
    if isinstance(out, tuple):
        return getattr(out, "_make", tuple)(map(_independent, out))
    return out.copy() if isinstance(out, np.ndarray) and out.base is not None else out


def unsupported(what: str) -> TypeError:
    """The error for an argument that has no derivative here."""
    return TypeError(f"minigrad has no derivative for {what}; give it one with mg.custom_vjp")


def holds(condition: Array) -> bool:
    """Is all of `condition` true? For where NumPy lets values choose a dtype.

    A batch is judged as a whole, as NumPy judges a stack, and compiled code checks the verdict.
    """
    everywhere = np.all(condition)
    verdict = bool(np.all(innermost(everywhere)))
    expect(everywhere if verdict else ~everywhere)
    return verdict


def numbers(x: Any) -> Any:
    """The plain values of an argument that decides a result's shape."""
    if isinstance(x, list | tuple):
        return type(x)(map(numbers, x))
    return concrete(x, "a shape that depends on values")


def part(x: Array, axis: int, *ends: int | None) -> Array:
    """`x[start:stop:step]` along one axis."""
    return x[(slice(None),) * as_axes(axis, x.ndim)[0] + (slice(*ends),)]


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A vector, shaped to broadcast along one axis of an array."""
    return vector.reshape([vector.size if k == axis % ndim else 1 for k in range(ndim)])


def filled(like: Array, axis: int, length: int, value: Array = 0) -> Array:
    """An array of one value that can be joined to `like` along an axis."""
    shape = list(like.shape)
    shape[axis] = length
    return np.broadcast_to(asarray(value).astype(like.dtype), shape)


def assigned(x: Array, index: Any, values: Array) -> Array:
    """A copy of `x` after `x[index] = values`."""
    op, args, params = assignment(x, index, values)
    return op(x, *args, **params)


def added(x: Array, index: Any, values: Array) -> Array:
    """A copy of `x` after `np.add.at(x, index, values)`."""
    template, arrays = split_index(index)
    return add_at(x, asarray(values).astype(x.dtype), *arrays, index=template)
