"""Limiting the size of gradients."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import Array, Box, mode
from minigrad.optim.groups import as_parameters
from minigrad.tensor import Tensor

Gradients: TypeAlias = dict[Tensor, Array]
"""The payload of the gradient of each parameter that has one."""

POOLED_BY: list[weakref.ref[Any]] = []
"""The optimizers that average gradients over several processes, in the order of their making."""


def gradients_of(parameters: Iterable[Tensor]) -> Gradients:
    """What `backward()` has left in some parameters. Frozen and unused ones have nothing."""
    trace, found = mode.get().trace, {}
    for w in parameters:
        if (leaf := w.node) and (g := trace.read(leaf, "grad") if trace else leaf.grad) is not None:
            found[w] = g
    return found


def norm(arrays: Iterable[Array], p: float = 2.0) -> Array:
    """The p-norm of all entries together, in float64, where float32's squares cannot overflow."""
    total: Array = np.float64(0)
    for x in arrays:
        if p == 2 and type(x) is np.ndarray and 1e-20 < (squares := _squares(x)) < np.inf:
            total = total + squares
        elif x.size:
            x = (np.abs(x) if p != 2 or x.dtype.kind == "c" else x).astype(np.float64)
            total = np.maximum(total, np.max(x)) if p == np.inf else total + np.sum(x**p)
    return total if p == np.inf else np.sqrt(total) if p == 2 else total ** (1 / p)


def _squares(x: Array) -> float:
    """Σ |x|² in one pass. That is in the precision of `x`, so the caller must check its range."""
    flat = x.ravel("K")
    return float(np.vdot(flat, flat).real) if x.itemsize >= 4 else np.nan


def shortened(gradients: Gradients, length: Array, limit: float) -> Gradients:
    """Gradients of a given norm, scaled to a norm of at most `limit`."""
    factor = np.minimum(limit / (length + 1e-6), 1.0)
    if not isinstance(factor, Box) and factor == 1:
        return gradients
    return {w: g * factor.astype(g.dtype) for w, g in gradients.items()}


def check_limit(name: str, limit: float) -> None:
    """A negative limit would turn descent into ascent."""
    if not isinstance(limit, Box) and not limit > 0:
        raise ValueError(f"{name} must be positive, got {limit!r}")


def _whole_batch(parameters: list[Tensor]) -> Gradients:
    """A limit is meant for the gradient of the whole batch, and not of one process's share."""
    gradients, wanted = gradients_of(parameters), set(parameters)
    for optimizer in [ref() for ref in reversed(POOLED_BY)]:
        if optimizer and (mine := wanted.intersection(optimizer.parameters)):
            gradients |= {
                w: g
                for w, g in optimizer.pool(0.0, optimizer.weight()).gradients.items()
                if w in mine
            }
            wanted -= mine
    return gradients


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Array:
    """Scale all gradients by one factor, to a norm of at most `max_norm`. Returns the old norm."""
    check_limit("max_norm", max_norm)
    check_limit("norm_type", float(norm_type))
    parameters = as_parameters(parameters)
    length = norm(_whole_batch(parameters).values(), float(norm_type))
    gradients = gradients_of(parameters)
    for w, g in shortened(gradients, length, max_norm).items():
        if g is not gradients[w]:
            w.grad = g
    return length


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each entry of each gradient to ±`clip_value`."""
    check_limit("clip_value", clip_value)
    for w, g in _whole_batch(as_parameters(parameters)).items():
        w.grad = np.clip(g, -clip_value, clip_value)
