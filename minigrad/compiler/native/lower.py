"""Lowering: say each primitive in the few kinds of node that `values` has."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from minigrad.compiler.native import support
from minigrad.compiler.native import values as v
from minigrad.compiler.native.ir import BOOL, I64, DType
from minigrad.compiler.native.lower_products import contract
from minigrad.compiler.native.patchwork import Patchwork
from minigrad.compiler.native.values import Value
from minigrad.compiler.program import Op, Program, Var
from minigrad.ops import shapes
from minigrad.ops.checks import expect
from minigrad.ops.indexing import ARRAY
from minigrad.ops.products import Product

# Further numbers are read from memory, so that the turns of a Python loop can share one kernel.
LITERALS = 48


class Lowering:
    """The `inputs`, `outputs` and `checks` of a program, as values."""

    def __init__(self, program: Program) -> None:
        self.inputs = [Value("input", x.shape, x.dtype) for x in program.inputs]
        self.values = dict(zip(program.inputs, self.inputs))
        self.checks: list[Value] = []
        self.memo: dict[Any, Value] = {}
        self.cuts: dict[Value, list[Any]] = {}  # the windows of each overlap_add
        self.patchworks: dict[Value, Patchwork] = {}
        self.literals = 0
        self.outputs: dict[int, Value] = {}
        wanted: dict[Var, list[int]] = {}
        for i, var in enumerate(program.outputs):
            wanted.setdefault(var, []).append(i)
        for op in program.ops:
            self.values[op.out] = x = v.reshape(self._lower(op), op.out.shape)
            for i in wanted.get(op.out, ()):
                # An output needs memory of its own; the copy fuses into whatever computes it.
                is_fresh = x.op not in v.LEAVES | v.VIEWS | {"sum", "contract"} and not x.is_output
                self.outputs[i] = x if is_fresh else v.copy(x)
                self.outputs[i].is_output = True

    def get(self, var: Var, dtype: DType | None = None) -> Value:
        dtype = var.dtype if dtype is None else dtype
        if var.number is not None:
            return v.broadcast(self.number(var.number, dtype), var.shape)
        if var not in self.values:
            core = var.constant[tuple(slice(None if s else 1) for s in var.constant.strides)]
            array = Value("constant", core.shape, var.dtype, detail=np.ascontiguousarray(core))
            self.values[var] = v.broadcast(array, var.shape)
        return self.once((var, dtype), lambda: v.cast(self.values[var], dtype))

    def once(self, key: Any, make: Callable[[], Value]) -> Value:
        return self.memo.get(key) or self.memo.setdefault(key, make())

    def number(self, x: Any, dtype: DType) -> Value:
        array = np.array(x).astype(dtype)
        if (key := (array.tobytes(), dtype)) not in self.memo:
            self.literals += 1
            op = "literal" if self.literals <= LITERALS else "constant"
            self.memo[key] = Value(op, (), dtype, detail=array)
        return self.memo[key]

    def _lower(self, op: Op) -> Value:
        primitive, args, params, out = op
        if isinstance(primitive, Product):
            a, b = (self.get(x, out.dtype) for x in args)
            labels = primitive.labels(a.shape, b.shape, **params)
            return contract(a, b, labels, params.get("absorbing", False), self.once)
        if primitive is shapes.joined:
            return self._concatenate([self.get(x, out.dtype) for x in args], params["axis"], out)
        if types := support.argument_types(op):
            return v.elementwise(primitive.name, out.dtype, out.shape, *map(self.get, args, types))

        x = self.get(args[0], out.dtype)
        if primitive in support.REDUCERS:
            return v.reduce(support.REDUCERS[primitive], x, params["axis"])
        if primitive in support.READS:
            picked = self._index(x, params["index"], args[1:])
            return v.copy(picked) if args[1:] else picked
        if primitive in support.WRITES:
            return self._write(op, x, self.get(args[1], out.dtype))
        if primitive is shapes.permuted:
            return v.transpose(x, params["axes"])
        if primitive is shapes.broadcast:
            return v.broadcast(x, out.shape)
        if primitive is shapes.windows:
            return v.windows(x, count=out.shape[params["axis"]], **params)
        if primitive is shapes.overlap_add:
            return self._overlap_add(x, out, **params)
        if primitive is expect:
            self.checks.append(Value("check", x.shape, BOOL, (x,)))
        return x

    def _index(self, x: Value, index: tuple[Any, ...], arrays: Sequence[Var]) -> Value:
        if not arrays:
            return v.sliced(x, index)
        x = v.sliced(x, [slice(None) if k is ARRAY else k for k in index])
        first = index.index(ARRAY)
        axis = len(x.shape) - len(index[first:]) if ... in index[:first] else first
        common = np.broadcast_shapes(*(array.shape for array in arrays))
        after = x.shape[axis + len(arrays) :]
        shape = (*x.shape[:axis], *common, *after)
        positions = [self._in_range(array, n) for array, n in zip(arrays, x.shape[axis:])]
        spread = [v.broadcast(v.reshape(p, p.shape + (1,) * len(after)), shape) for p in positions]
        return Value("indexed", shape, x.dtype, (x, *spread), (axis, len(common)))

    def _in_range(self, array: Var, n: int) -> Value:
        """Positions that are safe to use even before their check has run."""

        def make() -> Value:
            def apply(name: str, dtype: DType, *args: Value | int) -> Value:
                given = [x if isinstance(x, Value) else self.number(x, I64) for x in args]
                return v.elementwise(name, dtype, array.shape, *given)

            i = self.get(array, I64)
            i = apply("where", I64, apply("less", BOOL, i, 0), apply("add", I64, i, n), i)
            safe = apply("minimum", I64, apply("maximum", I64, i, 0), n - 1)
            self.checks.append(Value("check", i.shape, BOOL, (apply("equal", BOOL, i, safe),)))
            return safe

        return self.once((array, n), make)

    def _write(self, op: Op, base: Value, entries: Value) -> Value:
        def choose(x: Value) -> Value:
            return self._index(x, op.params["index"], op.args[2:])

        kind, earlier = support.WRITES[op.primitive], self.patchworks.get(base, Patchwork(base))
        if not (target := choose(base)).size:
            return base
        may_patch = kind == "accumulate" and target is not base
        if may_patch and (patchwork := earlier.plus(target, entries)):
            whole = _assembled(op.out, patchwork.cells())
            self.patchworks[whole] = patchwork
            return whole
        return v.update(kind, op.out, base, entries, choose)

    def _concatenate(self, parts: list[Value], axis: int, out: Var) -> Value:
        spans = shapes.end_to_end(part.shape[axis] for part in parts)
        places = [(slice(None),) * axis + (span,) for span in spans]
        return _assembled(out, zip(places, parts))

    def _overlap_add(
        self, x: Value, out: Var, axis: int, length: int, step: int, dilation: int
    ) -> Value:
        count, size = x.shape[axis : axis + 2]
        side_by_side = (step, dilation, count * size) == (size, 1, length)
        cuts, like = [(axis, count, size, step, dilation)], [*range(len(x.shape))]
        if earlier := self.cuts.get(x):  # do the axes of an image in one pass
            side_by_side &= x.op == "assign"
            x, like, cuts = x.args[0], list(x.detail.like), cuts + earlier

        def choose(y: Value) -> Value:
            for cut in cuts:
                y = v.windows(y, *cut)
            return y

        zeros = v.broadcast(self.number(0, out.dtype), out.shape)
        kind, base = ("assign", None) if side_by_side else ("accumulate", zeros)
        total = v.update(kind, out, base, x, choose, (*like[: axis + 1], *like[axis + 2 :]))
        self.cuts[total] = cuts
        return total


def _assembled(out: Var, parts: Iterable[tuple[Any, Value]]) -> Value:
    """An array made of parts that fill it, each with its index."""
    whole: Any = None
    for index, part in parts:
        whole = v.update("assign", out, whole, part, functools.partial(v.sliced, index=index))
    return whole  # type: ignore[no-any-return]
