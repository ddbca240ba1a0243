"""Checks of values that hold under `jit` and `vmap` too."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minigrad.core import Array, Primitive, innermost
from minigrad.ops.batching import stacked

expect = Primitive("expect", lambda ok: ok, batch=stacked)
"""Marks a boolean as true. Where compiled code finds it false, the function runs uncompiled."""


def require(ok: Array, error: Callable[[], Exception]) -> None:
    """Raise `error()` unless all of `ok` is true. Unlike an `if`, this can be compiled."""
    expect(ok)
    if not np.all(innermost(ok)):
        raise error()
