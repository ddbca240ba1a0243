"""Where a tensor meets NumPy and Python: dispatch, conversions and printing.

Whatever would turn a tensor into plain numbers in silence is refused while a gradient could be lost.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import OVERRIDES, Array, Box, concrete, innermost, read


def carries_gradient(x: Array) -> bool:
    """Would a gradient be lost, at any level, if `x` were replaced by its numbers?"""
    while isinstance(x, Box):
        if x.level.carries_gradient(x):
            return True
        x = x.value
    return False


def read_only(value: Array) -> Array:
    """A view through which a value cannot be changed."""
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view


def _numbers(x: Array, purpose: str, advice: str) -> Array:
    if carries_gradient(x):
        raise TypeError(f"{purpose} would cut this tensor from its gradient. {advice}")
    return concrete(x, purpose)


def _without_gradient(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Run what minigrad cannot differentiate on plain numbers, if no gradient is at stake."""
    advice = (
        "minigrad has no derivative for it: give it one with mg.custom_vjp, or call it on t.data "
        "if no gradient is wanted"
    )

    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        return read_only(_numbers(x, name, advice)) if isinstance(x, Box) else x

    return function(*plain(args), **{key: plain(value) for key, value in kwargs.items()})


def _unsupported_argument(function: Callable[..., Any], args: Any, kwargs: Any) -> str | None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return None


class Protocols(Box):
    """The hooks by which NumPy and Python call on a tensor."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that `series * tensor` comes to us

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = getattr(ufunc, method)
        operation = OVERRIDES.get(ufunc if method == "__call__" else function)
        if operation and not kwargs:
            return operation(*args)
        name = f"np.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
        if "out" in kwargs and any(map(carries_gradient, args)):
            raise TypeError(
                f"{name} cannot write a tensor into an existing array and keep its gradient; "
                "write `a = a + t` for `a += t`, or start from np.zeros_like(t) or mg.zeros(...)"
            )
        given = f" with {', '.join(kwargs)}=" if kwargs else ""
        return _without_gradient(name + given, function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        reason = ""
        if operation := OVERRIDES.get(function):
            try:
                return operation(*args, **kwargs)
            except TypeError:
                if not (argument := _unsupported_argument(operation, args, kwargs)):
                    raise
                reason = f" ({argument})"
        name = f"{function.__module__}.{function.__name__}{reason}"
        return _without_gradient(name, function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        advice = (
            "Use np.stack([...]) or mg.array([...]) to join tensors, np.zeros_like(t) or "
            "mg.zeros(...) for an array to fill in, or t.data if no gradient is wanted"
        )
        value = _numbers(self, "converting to a NumPy array", advice)
        return np.array(read_only(value), dtype, copy=copy)

    def _number(self) -> Any:
        advice = (
            "Use NumPy's functions instead of math's, mg.zeros(...) for an array to fill in, "
            "or t.item() if no gradient is wanted"
        )
        return _numbers(self, "converting to a Python number", advice).item()

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(concrete(self, "using an array's value as a Python integer"))

    def __bool__(self) -> bool:
        return bool(concrete(self, "a branch on an array's value"))

    def __format__(self, spec: str) -> str:
        return format(concrete(self, "formatting an array"), spec) if spec else str(self)

    def item(self, *position: int) -> Any:
        """The one entry, or the entry at a position, as a Python number with no gradient."""
        return concrete(self, "item()").item(*position)

    def tolist(self) -> Any:
        """The entries as nested lists of Python numbers, with no gradient."""
        return concrete(self, "tolist()").tolist()

    def numpy(self) -> np.ndarray[Any, Any]:
        """The entries as a read-only NumPy array, with no gradient."""
        return read_only(concrete(self, "numpy()"))  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return innermost(read(self)).dtype  # type: ignore[no-any-return]
