"""ndarray's attributes and methods. Each method is the NumPy function of the same name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from minigrad.core import OVERRIDES, PLAIN, hints, mode
from minigrad.ops import activations, elementwise, indexing, shapes
from minigrad.tensor.protocols import Protocols


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Methods, *args: Any, **kwargs: Any) -> Any:
        if kwargs and ("dim" in kwargs or "keepdim" in kwargs):
            raise TypeError(f"{function.__name__} takes axis= and keepdims=, as in NumPy")
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"`np.{function.__name__}` of this tensor."
    return method


_real, _imag = _method(np.real), _method(np.imag)


def _packed(items: tuple[Any, ...]) -> Any:
    """ndarray takes both `reshape(2, 3)` and `reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


@hints.hinting("a tensor", hints.TENSOR)
class Methods(Protocols):
    """The part of a tensor that mirrors `np.ndarray`."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        level = self.level
        return self.value.shape if level.records and mode.get() is PLAIN else level.shape(self)

    @property
    def ndim(self) -> int:
        level = self.level
        return self.value.ndim if level.records and mode.get() is PLAIN else len(level.shape(self))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        return shapes.swapaxes(self, -1, -2)  # type: ignore[no-any-return]

    @property
    def real(self) -> Any:
        return _real(self)

    @real.setter
    def real(self, new: Any) -> None:
        self[...] = new + 1j * self.imag if self.dtype.kind == "c" else new

    @property
    def imag(self) -> Any:
        return _imag(self)

    @imag.setter
    def imag(self, new: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("a real tensor has no imaginary part to set")
        self[...] = self.real + 1j * new

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, new: Any) -> None:
        self.flat[:] = new

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(np.equal(self, value)))

    def __getitem__(self, index: Any) -> Self:
        items = index if type(index) is tuple else (index,)
        if indexing.is_fixed(items):
            return self.cut(indexing.take_at, {"index": items})  # type: ignore[no-any-return]
        return indexing.getitem(self, index)  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, values: Any) -> None:
        raise NotImplementedError

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        """The same entries in another shape."""
        return shapes.reshape(self, _packed(shape), order)  # type: ignore[no-any-return]

    def transpose(self, *axes: Any) -> Self:
        """Permute the axes; by default, reverse them."""
        if len(axes) == 2 != self.ndim:
            raise ValueError(f"transpose takes all {self.ndim} axes; swapaxes exchanges two")
        return shapes.transpose(self, _packed(axes) if axes else None)  # type: ignore[no-any-return]

    def flatten(self, order: str = "C") -> Self:
        """A copy with the entries along one axis."""
        if not isinstance(order, str):
            raise TypeError("flatten joins all axes; to keep the first, use t.reshape(len(t), -1)")
        return shapes.ravel(self, order).unaliased()  # type: ignore[no-any-return]

    def astype(self, dtype: Any, *, copy: bool = True) -> Self:
        """Convert to another dtype. Integers and booleans carry no gradient."""
        return elementwise.astype(self, dtype, copy=copy)  # type: ignore[no-any-return]

    def copy(self, order: str = "C") -> Self:
        """An independent tensor with the same values, through which gradients flow."""
        return elementwise.copy(self, order) if self.shape else self.astype(self.dtype)

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        """The slices along an axis where the condition holds."""
        return np.compress(condition, self, axis)

    def conj(self) -> Any:
        """The complex conjugate. As in NumPy, a real tensor gives itself."""
        return np.conjugate(self) if self.dtype.kind == "c" else self

    def fill(self, value: Any) -> None:
        """Set every entry to one value."""
        self[...] = value

    def put(self, indices: Any, values: Any) -> None:
        """Set the entries at positions in the flattened tensor."""
        self.flat[indices] = values

    def sort(self, axis: int = -1, **options: Any) -> None:
        """Sort in place."""
        self[...] = np.sort(self, axis, **options)

    def partition(self, kth: Any, axis: int = -1) -> None:
        """Partition in place around the k-th smallest entry."""
        self[...] = np.partition(self, kth, axis)

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    clip = _method(np.clip)
    conjugate = conj
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)

    # Not ndarray's, but on an array of objects `np.exp` calls each object's `exp`, and so on.
    exp, expm1, sqrt = _method(np.exp), _method(np.expm1), _method(np.sqrt)
    log, log1p = _method(np.log), _method(np.log1p)
    log2, log10 = _method(np.log2), _method(np.log10)
    sin, cos, tan = _method(np.sin), _method(np.cos), _method(np.tan)
    sinh, cosh, tanh = _method(np.sinh), _method(np.cosh), _method(np.tanh)
    arcsin, arccos, arctan = _method(np.arcsin), _method(np.arccos), _method(np.arctan)
    arctan2, hypot = _method(np.arctan2), _method(np.hypot)

    # As in micrograd and PyTorch.
    abs = _method(np.abs)

    def relu(self) -> Self:
        """`mg.relu` of this tensor."""
        return activations.relu(self)  # type: ignore[no-any-return]

    def sigmoid(self) -> Self:
        """`mg.sigmoid` of this tensor."""
        return activations.sigmoid(self)  # type: ignore[no-any-return]


class Flat:
    """What `t.flat` gives: the entries by their position in C order, to read or to write."""

    def __init__(self, tensor: Methods) -> None:
        self.tensor = tensor

    def __len__(self) -> int:
        return self.tensor.size

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def _places(self, index: Any) -> Any:
        size, shape = self.tensor.size, self.tensor.shape
        chosen = range(size)[index] if isinstance(index, int) else np.arange(size)[index]
        return np.unravel_index(chosen, shape)

    def __getitem__(self, index: Any) -> Any:
        return self.tensor[self._places(index)]

    def __setitem__(self, index: Any, values: Any) -> None:
        places, values = self._places(index), shapes.ravel(values)
        count = np.arange(places[0].size).reshape(places[0].shape) if places else 0
        self.tensor[places] = values[count % values.size]  # too few values are repeated


# These look at the shape alone, so they need no numbers and lose no gradient.
OVERRIDES[np.shape] = lambda a: a.shape
OVERRIDES[np.ndim] = lambda a: a.ndim
OVERRIDES[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
