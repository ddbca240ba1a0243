"""Running an update rule on a large parameter a piece at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array

PIECE = 1 << 15
"""Entries at a time. A dozen such arrays fit in a core's own cache."""


def elementwise(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a rule that treats each entry by itself, and changes none of its arguments.

    Uncompiled, each operation of a rule is a pass over memory. Piece by piece, only the first and
    the last leave the cache.
    """

    @functools.wraps(rule)
    def update(self: Any, w: Array, g: Array, h: Any, **slots: Array) -> Any:
        if type(w) is not np.ndarray or w.size <= 2 * PIECE or type(g) is not np.ndarray:
            return rule(self, w, g, h, **slots)
        results = [np.empty(x.shape, x.dtype) for x in (w, *slots.values())]
        rows = max(1, PIECE * len(w) // w.size)
        for start in range(0, len(w), rows):
            piece = slice(start, start + rows)
            pieces = {name: x[piece] if x.shape else x for name, x in slots.items()}
            new = rule(self, w[piece], np.ascontiguousarray(g[piece]), h, **pieces)
            for result, x in zip(results, new if type(new) is tuple else (new,), strict=True):
                result[piece if result.shape else ()] = x
        return tuple(results)

    update.pure = True  # type: ignore[attr-defined]
    return update
