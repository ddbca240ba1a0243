"""`vmap`: run a function written for one example on a whole batch, with no loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.autodiff import fit
from minigrad.core import (
    Array,
    Arrays,
    Box,
    Elementwise,
    Level,
    OpaqueError,
    Params,
    Primitive,
    Wanted,
    apply,
    asarray,
    mode,
)
from minigrad.ops import batched_indexing  # noqa: F401 (it gives the indexing primitives their rules)
from minigrad.ops.batching import batch_size, with_rank
from minigrad.ops.indexing import dense
from minigrad.ops.products import Product, contract
from minigrad.tensor import wrap
from minigrad.transforms.boundary import enter, has_tensors, leave, lowered
from minigrad.transforms.inherit import inherits_jit
from minigrad.transforms.trees import flatten, leaves_like, unflatten

Flags = tuple[bool, ...]


class Batch(Level):
    """A box of this level shows one member of a batch. Its payload has them all, along axis 0."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def process(self, op: Primitive, args: Arrays, params: Params) -> Array:
        if not self.open:
            raise RuntimeError(
                "this tensor holds a whole batch, and escaped from vmap by an assignment; "
                "return it from the mapped function instead"
            )
        mapped = tuple([isinstance(x, Box) and x.level is self for x in args])
        values = [x.value if m else lowered(x) for x, m in zip(args, mapped)]
        rule = op.batch
        out = rule(op, values, mapped, **params) if rule else batch(op, values, mapped, params)
        if watcher := mode.get().watcher:
            watcher.forward(op, values, out, None)
        return wrap(out, self)

    def shape(self, box: Box) -> tuple[int, ...]:
        return box.value.shape[1:]  # type: ignore[no-any-return]

    def reveal(self, box: Box, purpose: str) -> Array:
        raise OpaqueError(
            f"{purpose} needs one value, but under vmap there is one for each member of the "
            "batch; use np.where to choose, or a Python loop in place of vmap"
        )

    def members(self, args: Arrays, mapped: Flags) -> list[Array]:
        """The arguments as one member of the batch sees them."""
        return [wrap(x, self) if m else x for x, m in zip(args, mapped)]

    def whole(self, y: Any) -> Array:
        """A result for all members. What does not depend on the member is repeated."""
        y = asarray(y)
        if isinstance(y, Box) and y.level is self:
            return y.value
        return np.broadcast_to(lowered(y), (self.size, *y.shape))


@functools.singledispatch
def batch(op: Primitive, args: Arrays, mapped: Flags, params: Params) -> Array:
    """Apply a primitive that has no batching rule of its own."""
    if op.transparent:
        return apply(_batched(op, mapped), args, params)
    members = range(batch_size(args, mapped))
    return np.stack(
        [apply(op, [x[i] if m else x for x, m in zip(args, mapped)], params) for i in members]
    )


@batch.register
def _(op: Elementwise, args: Arrays, mapped: Flags, params: Params) -> Array:
    """Broadcasting does it, once the batch axis is in front of all others."""
    ndim = max(getattr(x, "ndim", 0) - m for x, m in zip(args, mapped))
    return apply(op, [with_rank(x, ndim) if m else x for x, m in zip(args, mapped)], params)


@batch.register
def _(op: Product, args: Arrays, mapped: Flags, params: Params) -> Array:
    """The batch axis is one more label."""
    labels = op.labels(*[x.shape[m:] for x, m in zip(args, mapped)], **params)
    fresh = (("batch", sum(map(len, labels))),)  # a nested vmap sees more labels, so picks another
    la, lb, lz = (fresh * m + tuple(own) for own, m in zip(labels, (*mapped, True)))
    return contract(*args, labels=(la, lb, lz), absorbing=params.get("absorbing", False))


class Batched(Primitive):
    """A transparent primitive on a batch: its formula is batched, and so is its own rule."""

    def __init__(self, op: Primitive, mapped: Flags) -> None:
        super().__init__(op.name, self._formula, transparent=True)
        self.op, self.mapped, self.differentiable = op, mapped, op.differentiable

    def _formula(self, *args: Array, **params: Any) -> Array:
        with Batch(batch_size(args, self.mapped)) as level:
            return level.whole(self.op.impl(*level.members(args, self.mapped), **params))

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        with Batch(len(g)) as level:
            g, out, *members = level.members([g, out, *args], (True, True, *self.mapped))
            parts = self.op.vjp(g, out, members, params, wanted, careful)
            # The backward pass sums over the batch for an argument that all members share.
            return [
                level.whole(fit(dense(part, x), x)) if want and part is not None else None
                for part, x, want in zip(parts, members, wanted)
            ]


_batched = functools.lru_cache(maxsize=256)(Batched)


@inherits_jit
def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that gives what `f` would for each slice of its arguments, stacked.

    Args:
        f: written for one slice. Keyword arguments are mapped along axis 0.
        in_axes: the axis to map along, or None for an argument that all slices share; one for
            all arguments, or a tuple with one each, nested as deeply as they are.
        out_axes: where the mapped axis goes in the results, given likewise.
    """

    @functools.wraps(f, updated=())
    def mapped_f(*args: Any, **kwargs: Any) -> Any:
        inputs, in_tree = flatten((args, kwargs))
        axes = leaves_like(in_tree, (in_axes, 0), "in_axes", prefix=True)
        mapped = tuple(axis is not None for axis in axes)
        values = [x if k is None else _moved(enter(x), k, 0) for x, k in zip(inputs, axes)]
        if len(sizes := {len(x) for x, m in zip(values, mapped) if m}) != 1:
            raise ValueError(f"vmap needs mapped axes of one length, but got {sorted(sizes)}")
        with Batch(*sizes) as level:
            positional, named = unflatten(in_tree, level.members(values, mapped))
            outputs, out_tree = flatten(f(*positional, **named))
            axes = leaves_like(out_tree, out_axes, "out_axes", prefix=True)
            results = [_gathered(y, axis, level) for y, axis in zip(outputs, axes)]
        tensors = has_tensors(inputs)
        return unflatten(out_tree, [leave(y, tensors) for y in results])

    return mapped_f


def _moved(x: Array, source: int, destination: int) -> Array:
    if not x.ndim:
        raise ValueError("vmap cannot map over a single number; give None for it in in_axes")
    return x if source == destination else np.moveaxis(x, source, destination)


def _gathered(y: Any, axis: int | None, level: Batch) -> Array:
    if axis is not None:
        return _moved(level.whole(y), 0, axis)
    if getattr(y := asarray(y), "level", None) is level:
        raise ValueError("out_axes is None for a result that differs across the batch")
    return y
