"""Which operations have a native form. Any other stays a NumPy call."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.compiler.native.ir import BOOL, DType
from minigrad.compiler.native.maps import MAPS, SCALAR_MAPS
from minigrad.compiler.program import COPIES, Op, Var
from minigrad.core import Primitive, absorb
from minigrad.ops import elementwise, indexing, reductions, shapes
from minigrad.ops.checks import expect
from minigrad.ops.products import Product

READS = {indexing.take_at, indexing.take_copy}
WRITES: dict[Primitive, str] = {indexing.set_at: "assign", indexing.add_at: "accumulate"}
REDUCERS = {
    reductions.summed: "sum",
    reductions.largest: "max",
    reductions.smallest: "min",
    reductions.any_true: "max",
    reductions.all_true: "min",
}
_ALWAYS = {*REDUCERS, expect, shapes.reshaped, shapes.permuted, shapes.broadcast, shapes.windows}
_DTYPES = {np.dtype(code) for code in "?bBhHiIqQfd"}


def is_native(op: Op) -> bool:
    primitive, args, params, out = op
    if not all(x.dtype in _DTYPES and x.size for x in (*args, out)):
        return False
    if primitive in _ALWAYS:
        return True
    if primitive in COPIES:
        return _casts_alike(args[0].dtype, out.dtype)
    if primitive in READS:
        return _is_simple(params["index"], args[1:])
    if primitive in WRITES:
        fits = _holds(out.dtype, args[1]) and (primitive is indexing.set_at or out.dtype != BOOL)
        return fits and _is_simple(params["index"], args[2:])
    if primitive is shapes.joined:  # each part is a kernel of its own
        return True
    if primitive is shapes.overlap_add or isinstance(primitive, Product):
        return out.dtype.kind == "f"
    return argument_types(op) is not None


def argument_types(op: Op) -> list[DType] | None:
    """The types to which an elementwise operation casts its arguments; None if it is not native."""
    primitive, args, _, out = op
    name, types = primitive.name, [out.dtype] * len(args)
    if primitive is elementwise.select:
        types[0] = BOOL
    elif primitive is elementwise.gate:
        types[1] = BOOL
    elif name.startswith("logical_") and primitive.impl is getattr(np, name):
        types = [BOOL] * len(args)
    elif name in MAPS and primitive.impl is getattr(np, name, None):
        given = [type(x.constant) if x.is_weak else x.dtype for x in args]
        types = list(primitive.impl.resolve_dtypes((*given, None))[:-1])
        if len(set(types)) > 1 or types[0] not in _DTYPES or types[0].kind not in MAPS[name][0]:
            return None
    elif primitive is not absorb:
        return None
    if name in SCALAR_MAPS and out.size > 64:
        return None
    return types if all(map(_holds, types, args)) else None


def _holds(dtype: DType, x: Var) -> bool:
    if x.is_weak and dtype.kind in "iu":
        return type(x.constant) is int and np.iinfo(dtype).min <= x.constant <= np.iinfo(dtype).max
    return _casts_alike(x.dtype, dtype)


def _casts_alike(old: DType, new: DType) -> bool:
    """Floats that do not fit a narrow or unsigned integer come out as the C compiler pleased."""
    return old.kind != "f" or new.kind in "bf" or (new.kind == "i" and new.itemsize >= 4)


def _is_simple(index: tuple[Any, ...], arrays: tuple[Var, ...]) -> bool:
    """Basic indexing, or slices around one unbroken run of integer arrays."""
    if not arrays:
        return bool not in map(type, index)
    first = index.index(indexing.ARRAY)
    others = index[:first] + index[first + len(arrays) :]
    signed = all(np.can_cast(x.dtype, np.int64) for x in arrays)
    return signed and all(item is ... or type(item) is slice for item in others)
