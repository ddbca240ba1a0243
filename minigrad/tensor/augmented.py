"""`a += t` and its kin, where `a` may be a plain array."""

from __future__ import annotations

import dis
import functools
import sys
from types import FrameType
from typing import Any

import numpy as np

from minigrad.core import Array, Box
from minigrad.ops.elementwise import astype
from minigrad.tensor.escape import carries_gradient


def in_place_of(new: Array, old: Array) -> Array:
    """The result of `+=` or its kin, which keeps the shape and dtype that were there."""
    if new.shape != old.shape or not np.can_cast(new.dtype, old.dtype, "same_kind"):
        raise ValueError(
            f"a result of shape {new.shape} and dtype {new.dtype} does not fit in place "
            f"of shape {old.shape} and dtype {old.dtype}"
        )
    return astype(new, old.dtype, copy=False)


def is_private_sum(out: Array, t: Box, references: int, caller: FrameType) -> bool:
    """Is the caller running `a += t` on an array `a` that nothing but that one name can see?

    An array cannot take a gradient in. But if no alias would miss the write, the name may as well
    move on to a new tensor, and Python binds it to whatever we return. A name that outlives the
    call stays an array if it can.
    """
    if type(out) is not np.ndarray or not (out.flags.owndata and out.flags.writeable):
        return False
    codes = caller.f_code.co_code[caller.f_lasti :: 2]
    instructions = (dis.opname[code] for code in codes if dis.opname[code] != "CACHE")
    now, then = next(instructions), next(instructions, "")
    needed = then.startswith("STORE_FAST") or t.level.rank > 0 or carries_gradient(t)
    return now == "BINARY_OP" and needed and references == _references_of_one_name()


@functools.cache
def _references_of_one_name() -> int:
    """How many references the interpreter and NumPy hold during `+=` depends on their versions."""

    class Probe:
        def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> int:
            return sys.getrefcount(kwargs["out"][0])

    a: Any = np.zeros(1)
    a += Probe()
    return int(a)
