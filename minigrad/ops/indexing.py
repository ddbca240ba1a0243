"""Reading and writing by index.

An index is split in two: its integer arrays are arguments, so that they can be traced or batched,
and the rest is a fixed template with `ARRAY` in their places.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import minigrad.ops.kernels as kernels
from minigrad.core import (
    Array,
    Arrays,
    Box,
    Linear,
    Params,
    Rearranging,
    Wanted,
    asarray,
    concrete,
    innermost,
    mode,
    operand,
)
from minigrad.ops.elementwise import astype, gate, where
from minigrad.ops.shapes import hollow

ARRAY = "array"
Template: TypeAlias = tuple[Any, ...]
_FIXED = frozenset({int, type(None), type(...), bool})


def is_fixed(items: tuple[Any, ...]) -> bool:
    """Is this index a template as it stands, made of Python's integers and slices of them?"""
    for item in items:
        if type(item) is slice:
            if not {type(item.start), type(item.stop), type(item.step)} <= _FIXED:
                return False
        elif type(item) not in _FIXED:
            return False
    return True


def split_index(index: Any) -> tuple[Template, list[Array]]:
    """The template and the integer arrays of any NumPy index. Masks become positions."""
    template: list[Any] = []
    arrays: list[Array] = []
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) in _FIXED:
            template.append(item)
        elif type(item) is slice:
            ends = (item.start, item.stop, item.step)
            template.append(slice(*[k if k is None else operator.index(k) for k in ends]))
        elif isinstance(item, np.integer | np.bool_) or _is_known_integer(item):
            template.append(item.item())
        elif (array := asarray(item)).dtype != bool:
            template.append(ARRAY)
            arrays.append(array if array.size else astype(array, np.intp))
        else:
            mask = concrete(array, "indexing by a mask, whose result's shape depends on values")
            template += [ARRAY] * mask.ndim or [bool(mask)]
            arrays += mask.nonzero() if mask.ndim else ()
    return tuple(template), arrays


def _is_known_integer(item: Any) -> bool:
    """Is this a tensor such as `np.argmax` gives, and neither batched nor traced?"""
    return (
        isinstance(item, Box) and isinstance(innermost(item), np.integer) and not mode.get().trace
    )


def join_index(template: Template, arrays: Sequence[Array]) -> Template:
    """The inverse of `split_index`."""
    if not arrays:
        return template
    rest = iter(arrays)
    return tuple(next(rest) if item is ARRAY else item for item in template)


def _parse(x: Array, index: Any) -> tuple[Template, list[Array]]:
    items = index if isinstance(index, tuple) else (index,)
    if is_fixed(items):
        return items, []
    template, arrays = split_index(index)
    if arrays and any(masks := [_is_mask(item) for item in items]):
        # Positions have forgotten their mask's shape, so let NumPy check it.
        raw = [concrete(asarray(k), "a mask") if m else k for k, m in zip(items, masks)]
        blank = [np.zeros(k.level.shape(k), np.intp) if isinstance(k, Box) else k for k in raw]
        hollow(x.shape)[tuple(blank)]
    return template, arrays


def _is_mask(item: Any) -> bool:
    return isinstance(item, (list, tuple, np.ndarray, Box)) and asarray(item).dtype == bool


def _add_into(x: Array, values: Array, *arrays: Array, index: Template) -> Array:
    if not arrays:
        x[index] += values
    elif index == (ARRAY,):
        kernels.add_rows(x, arrays[0], values)
    else:
        np.add.at(x, join_index(index, arrays), values)  # unlike +=, this counts repeats
    return x


def _set_into(x: Array, values: Array, *arrays: Array, index: Template) -> Array:
    x[join_index(index, arrays)] = values
    return x


class Patch(NamedTuple):
    """The gradient of `x[index]`: zero but for `values`. It costs O(index), not O(x)."""

    values: Array
    arrays: Sequence[Array]
    template: Template


class Scratch:
    """A gradient that one backward pass owns, and so may edit in place.

    That keeps a loop over n entries of an array linear in n.
    """

    __slots__ = ("array",)

    def __init__(self, gradient: Array, like: Array) -> None:
        self.array = np.zeros(like.shape, like.dtype) if gradient is None else gradient.copy()

    def edit(self, op: Update, values: Array, arrays: Sequence[Array], index: Template) -> Scratch:
        raw = type(self.array) is np.ndarray and not isinstance(values, Box)
        raw = raw and not (arrays and has_box(*arrays))
        self.array = (op.in_place if raw else op)(self.array, values, *arrays, index=index)
        return self


def has_box(*values: Array) -> bool:
    """Is any of these more than a NumPy value?"""
    return any(isinstance(value, Box) for value in values)


def dense(part: Array, like: Array) -> Array:
    """A gradient as an ordinary array, even if a rule gave it as a patch or as scratch."""
    if type(part) is Patch:
        part = Scratch(None, like).edit(add_at, *part)
    return part.array if type(part) is Scratch else part


class Update(Linear):
    """`(x, values, *arrays, index)`: a copy of `x`, changed at the index by `in_place`."""

    differentiable = True

    def __init__(self, name: str, in_place: Any, **options: Any) -> None:
        def impl(x: Array, *rest: Array, index: Template) -> Array:
            return in_place(np.array(x), *rest, index=index)

        super().__init__(name, impl, **options)
        self.in_place = in_place


class Overwrite(Update):
    """Assignment. Its rule alone takes `g` as scratch, and clears the overwritten places."""

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        x, _, *arrays = args
        index = params["index"]
        scratch = g if type(g) is Scratch else Scratch(g, x)
        written = take_at(scratch.array, *arrays, index=index).copy()
        if arrays and wanted[1]:
            written = gate(written, last_writes(*arrays, index=index, shape=x.shape))
        return scratch.edit(set_at, 0, arrays, index) if wanted[0] else None, written


def _last_writes(*arrays: Array, index: Template, shape: tuple[int, ...]) -> Array:
    """Where an index repeats, the last value written wins; this marks the winners."""
    where = join_index(index, arrays)
    owner = np.empty(shape, np.intp)
    writers = np.arange(owner[where].size).reshape(owner[where].shape)
    owner[where] = writers
    return owner[where] == writers


last_writes = Linear("last_writes", _last_writes)
take_at = Rearranging(
    "getitem",
    lambda x, *arrays, index: x[join_index(index, arrays) if arrays else index],
    lambda g, z, x, *arrays, index: Patch(g, arrays, index),
)
add_at = Update(
    "add_at",
    _add_into,
    joint=lambda g, z, x, values, *arrays, index: (g, take_at(g, *arrays, index=index)),
)
set_at = Overwrite("setitem", _set_into)

# For arrays that are being filled in: a read that keeps no hold on the array, and a write that
# saves the copy when nothing else has one.
take_copy = Linear("getitem", lambda x, index: x[index].copy(), *take_at.rules)
set_in_place = Overwrite("setitem", _set_into)
set_in_place.impl = _set_into


def getitem(x: Array, index: Any) -> Array:
    """`x[index]`: a view, unless the index has an array."""
    template, arrays = _parse(x, index)
    if isinstance(x, Box) and all(isinstance(k, Box) and k.is_scalar() for k in arrays):
        return x.cut(take_at, {"index": template}, *[k.snapshot() for k in arrays])
    return take_at(x, *arrays, index=template)


def assignment(x: Array, index: Any, values: Any) -> tuple[Any, list[Array], Params]:
    """`x[index] = values` as a call `op(x, *args, **params)` that gives the new `x`."""
    values = operand(values)
    if isinstance(values, Box):
        if x.dtype.kind not in "fc" and values.dtype.kind in "fc":  # type: ignore[attr-defined]
            raise TypeError(
                f"assigning floats into an array of {x.dtype} would round them and lose their "
                "gradient; make the array floating, or round with .astype(int)"
            )
        values = astype(values, x.dtype, copy=False)
    else:
        values = np.asarray(values, x.dtype)
    if (
        not isinstance(index, tuple)
        and _is_mask(index)
        and np.ndim(values) == 0
        and asarray(index).shape == x.shape
    ):
        return _fill, [asarray(index), values], {}
    template, arrays = _parse(x, index)
    return set_at, [values, *arrays], {"index": template}


def _fill(x: Array, mask: Array, value: Array) -> Array:
    """`x[mask] = value` has a fixed shape, so it can be compiled and batched."""
    return where(mask, value, x)
