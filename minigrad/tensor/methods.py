"""ndarray's attributes and methods. Each method is the NumPy function of the same name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from minigrad.core import OVERRIDES
from minigrad.ops import elementwise, indexing, shapes
from minigrad.tensor.protocols import Protocols


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Methods, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__doc__ = OVERRIDES.get(function, function).__doc__
    return method


def _packed(items: tuple[Any, ...]) -> Any:
    """ndarray takes both `reshape(2, 3)` and `reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


class Methods(Protocols):
    """The part of a tensor that mirrors `np.ndarray`."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.level.shape(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return shapes.swapaxes(self, -1, -2)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(np.equal(self, value)))

    def __getitem__(self, index: Any) -> Self:
        return indexing.getitem(self, index)  # type: ignore[no-any-return]

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        """The same entries in another shape."""
        return shapes.reshape(self, _packed(shape), order)  # type: ignore[no-any-return]

    def transpose(self, *axes: Any) -> Self:
        """Permute the axes; by default, reverse them."""
        return shapes.transpose(self, _packed(axes) if axes else None)  # type: ignore[no-any-return]

    def flatten(self, order: str = "C") -> Self:
        """A copy with the entries along one axis."""
        return shapes.ravel(self, order).snapshot()  # type: ignore[no-any-return]

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        """Convert to another dtype. Integers and booleans carry no gradient."""
        return elementwise.astype(self, dtype, copy=copy)  # type: ignore[no-any-return]

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    clip = _method(np.clip)
    copy = _method(np.copy)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    var = _method(np.var)


# These look at the shape alone, so they need no numbers and lose no gradient.
OVERRIDES[np.shape] = lambda a: a.shape
OVERRIDES[np.ndim] = lambda a: a.ndim
OVERRIDES[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
