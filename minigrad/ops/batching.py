"""Rules by which `vmap` applies a primitive to a whole batch at once.

A rule is `(op, args, mapped, **params)`. The arguments marked in `mapped` have the batch as an
extra axis in front, and so must the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.core import Array, Primitive, apply


def batch_size(args: Sequence[Array], mapped: Sequence[bool]) -> int:
    """The length of the batch axis."""
    return next(len(x) for x, is_mapped in zip(args, mapped) if is_mapped)


def with_rank(x: Array, ndim: int) -> Array:
    """A batch whose members have `ndim` axes, so that they broadcast as they would alone."""
    missing = ndim + 1 - x.ndim
    return x.reshape(x.shape[:1] + (1,) * missing + x.shape[1:]) if missing > 0 else x


def stacked(op: Primitive, args: Sequence[Array], mapped: Sequence[bool], **params: Any) -> Array:
    """For an operation that already treats leading axes as a stack of problems."""
    size = batch_size(args, mapped)
    full = [x if m else np.broadcast_to(x, (size, *np.shape(x))) for x, m in zip(args, mapped)]
    return apply(op, full, params)


def along_axes(
    op: Primitive, args: Sequence[Array], mapped: Sequence[bool], **params: Any
) -> Array:
    """For an operation that acts along `axis` or `axes`, and treats all other axes alike."""
    for key in params.keys() & {"axis", "axes"}:
        old = params[key]
        params[key] = _next(old) if isinstance(old, int) else tuple(map(_next, old))
    return stacked(op, args, mapped, **params)


def _next(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis
