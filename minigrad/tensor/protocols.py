"""Where a tensor meets NumPy and Python: dispatch, conversions and printing.

Whatever would turn a tensor into plain numbers is refused while a gradient could be lost by it.
"""

from __future__ import annotations

import operator
import sys
from types import FrameType
from typing import Any

import numpy as np

from minigrad.core import PLAIN, Box, concrete, innermost, mode, read
from minigrad.tensor.dispatch import call_function
from minigrad.tensor.escape import numbers, read_only

TO_NUMPY = "converting to a NumPy array"


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("minigrad.")


class Protocols(Box):
    """The hooks by which NumPy and Python call on a tensor."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that `series * tensor` comes to us

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # Code under a transform was written for NumPy, and builds vectors as `np.array([x, y])`.
        # As entries of an array of objects, those numbers stay whole and lose nothing.
        # Not so complex ones: NumPy takes the imaginary part of any array of objects to be zero.
        is_number = not self.level.shape(self) and self.dtype.kind == "f"
        if dtype is None and self.level.rank > 0 and is_number:
            holder = np.empty((), object)
            holder[()], self.level.scattered = self.snapshot(), True
            return holder
        advice = (
            "Use np.stack([...]) or mg.array([...]) to join tensors, np.zeros_like(t) or "
            "mg.zeros(...) for an array to fill in, mg.custom_vjp around a function that takes no "
            "tensors (as in scipy.stats or scipy.linalg), or t.data if no gradient is wanted"
        )
        value = numbers(self, TO_NUMPY, advice)
        return np.array(read_only(value), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        advice = "Export t.detach() if no gradient is wanted"
        if options.get("copy") is False:
            raise BufferError("a tensor's value never changes, so it is exported as a copy")
        return np.array(numbers(self, "exporting by DLPack", advice)).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def _number(self) -> Any:
        advice = (
            "Use NumPy's functions instead of math's, mg.zeros(...) for an array to fill in, "
            "or t.item() if no gradient is wanted"
        )
        return numbers(self, "converting to a Python number", advice).item()

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iub":  # older NumPy probes exponents so; do not stop a trace
            raise TypeError(f"only integers can be an index, not {self.dtype}")
        return operator.index(concrete(self, "using an array's value as a Python integer"))

    def __bool__(self) -> bool:
        return bool(concrete(self, "a branch on an array's value"))

    def __hash__(self) -> int:
        """A tensor is a handle, and keys a dict as one. But a label or an index is its number.

        To minigrad's own bookkeeping, all are handles.
        """
        is_array = type(self.value) is np.ndarray and self.level.rank <= 0  # the quickest to tell
        if is_array or _is_ours(sys._getframe(1)) or not self.is_scalar():
            return object.__hash__(self)
        if self.level.rank == 0 and self.node:  # a vertex of a graph, as in micrograd
            return object.__hash__(self)
        return hash(numbers(self, "use in a set or as a key", "Use t.item()"))

    def __format__(self, spec: str) -> str:
        return format(self._shown(), spec) if spec else str(self)

    def _shown(self) -> Any:
        """The numbers to print. Under vmap, those are the whole batch's."""
        x = self
        while isinstance(x, Box) and x.level.rank >= 0:
            x = read(x)
        return concrete(x, "printing an array")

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
        value = self.value if mode.get() is PLAIN else innermost(read(self))
        return value.dtype  # type: ignore[no-any-return]
