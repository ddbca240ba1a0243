"""NumPy's ways to make an array, giving tensors: these can be filled in with other tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad import core
from minigrad.core import Array, Box, layout, mode, register
from minigrad.ops.indexing import set_at
from minigrad.tensor.handle import Tensor, as_tensor


def _creator(make: Callable[..., Array], name: str = "") -> Callable[..., Tensor]:
    def create(
        *args: Any, requires_grad: bool = False, name: str | None = None, **kwargs: Any
    ) -> Tensor:
        if make in (np.zeros, np.ones) and len(args) > 1 and type(args[1]) is int:
            raise TypeError(f"the shape is one tuple, as in NumPy: {create.__name__}({args})")
        return Tensor(make(*args, **kwargs), requires_grad, name)

    create.__name__ = create.__qualname__ = name or make.__name__
    create.__doc__ = f"`np.{create.__name__}` as a tensor; it takes `requires_grad` and `name` too."
    return create


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    value = core.asarray(fill_value)
    value = value if dtype is None else value.astype(dtype)
    return np.broadcast_to(value, shape).copy()


def _full_like(
    a: Array,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
) -> Array:
    a = core.asarray(a)
    fill_value, trace = core.operand(fill_value), mode.get().trace
    is_box = isinstance(fill_value, Box)
    filled = np.full_like(layout(a), 0 if is_box else fill_value, dtype, order, shape=shape)
    if is_box:
        return set_at(filled, fill_value.astype(filled.dtype), index=(...,))
    if not isinstance(a, Box):
        return filled
    # What jit traces in place of a plain array gives another such stand-in, and not a tensor.
    return trace.constant(filled) if trace and a.level.rank < 0 else Tensor(filled)


def _filled_like(function: Callable[..., Any], value: int) -> Callable[..., Tensor]:
    def like(a: Array, *args: Any, **kwargs: Any) -> Array:
        return _full_like(a, value, *args, **kwargs)

    return _creator(register(function.__name__, like, function), function.__name__)


def array(
    data: Any, dtype: Any = None, *, requires_grad: bool = False, name: str | None = None
) -> Tensor:
    """A new tensor of `data`. Tensors among nested lists keep their graph."""
    return Tensor(data, requires_grad, name, dtype)


def from_dlpack(x: Any) -> Tensor:
    """A tensor with a copy of another library's array."""
    return Tensor(np.from_dlpack(x))


def asarray(data: Any, dtype: Any = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype already, or else a new tensor."""
    t = as_tensor(data)
    return t if dtype is None else t.astype(dtype, copy=False)


zeros, ones, empty = _creator(np.zeros), _creator(np.ones), _creator(np.zeros, "empty")
eye, identity, full = _creator(np.eye), _creator(np.identity), _creator(_full, "full")
arange, linspace = _creator(np.arange), _creator(np.linspace)

zeros_like, ones_like = _filled_like(np.zeros_like, 0), _filled_like(np.ones_like, 1)
empty_like = _filled_like(np.empty_like, 0)
full_like = _creator(register("full_like", _full_like, np.full_like), "full_like")
