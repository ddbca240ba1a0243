"""Forward mode: each value travels with its tangent, the rate at which it changes.

No derivative is written here. Each family of primitives has a way to reuse its reverse rule.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import Leaf, Node, ancestors, backpropagate, fit, fit_dtype
from minigrad.core import (
    Array,
    Arrays,
    Box,
    Elementwise,
    Level,
    Linear,
    Params,
    Primitive,
    absorb,
    apply,
    asarray,
    innermost,
    may_have_nan,
    mode,
)
from minigrad.ops.checks import expect
from minigrad.ops.elementwise import multiply, select
from minigrad.ops.indexing import dense
from minigrad.ops.products import Labels, Product, contract
from minigrad.tensor import Reverse, as_tensor, wrap
from minigrad.transforms.boundary import (
    enter_floating,
    enter_like,
    has_tensors,
    leave,
    lowered,
    peel,
    split_aux,
)
from minigrad.transforms.trees import flatten, leaves_like, unflatten


class Tangent:
    """What the forward level knows of a box. A box without one is constant."""

    __slots__ = ("value",)

    def __init__(self, value: Array) -> None:
        self.value = value


class Forward(Level):
    """Forward mode: compute on the payloads, and push the tangents through at once."""

    differentiates = True

    def process(self, op: Primitive, args: Arrays, params: Params) -> Array:
        values, tangents = [], []
        for x in args:
            mine = isinstance(x, Box) and x.level is self
            values.append(x.value if mine else lowered(x))
            tangents.append(x.node.value if mine and x.node else None)
        out = apply(op, values, params)
        if not self.open:
            return as_tensor(out)
        paused, _, watcher = mode.get()
        if watcher:
            watcher.forward(op, values, out, None)
        moves = op.differentiable and any(t is not None for t in tangents)
        if not moves or self.rank <= paused or out.dtype.kind not in "fc":
            return wrap(out, self)
        with np.errstate(all="ignore"):
            tangent = push(op, tangents, out, values, params)
        return wrap(out, self, None if tangent is None else Tangent(_spread(tangent, out)))

    def carries_gradient(self, box: Box) -> bool:
        return self.open and self.rank > mode.get().paused and box.node is not None


def _spread(tangent: Array, out: Array) -> Array:
    """Give a tangent the dtype and shape of its value."""
    tangent = fit_dtype(tangent, out)
    return tangent if tangent.shape == out.shape else np.broadcast_to(tangent, out.shape)


def _total(terms: Arrays) -> Array:
    terms = [term for term in terms if term is not None]
    return functools.reduce(operator.add, terms) if terms else None


@functools.singledispatch
def push(op: Primitive, tangents: Arrays, out: Array, args: Arrays, params: Params) -> Array:
    """The tangent J·t of a result; None stands for zero, here and among the `tangents`.

    In general: the reverse rule g ↦ Jᵀg is linear in g, so its own reverse rule is t ↦ J·t.
    """
    leaf, seeds = Leaf(), dict[Node, Array]()
    with Reverse() as level:
        g = wrap(np.ones(out.shape, out.dtype)[()], level, leaf)
        parts = op.vjp(g, out, args, params, [t is not None for t in tangents], False)
        for part, x, t in zip(parts, args, tangents):
            if t is None or part is None:
                continue
            if node := peel(fit(dense(part, x), x), level)[1]:
                seeds[node] = seeds[node] + t if node in seeds else t
    for node in ancestors(*seeds):
        node.op = _scale if node.op is multiply else node.op
    return backpropagate(seeds, careful=True).get(leaf)


@push.register
def _(op: Elementwise, tangents: Arrays, out: Array, args: Arrays, params: Params) -> Array:
    """A diagonal Jacobian is its own transpose."""

    def rule(g: Array, k: int, careful: bool) -> Array:
        return op.vjp(g, out, args, params, [j == k for j in range(len(args))], careful)[k]

    def term(t: Array, k: int) -> Array:
        if op.bounded or "c" in (t.dtype.kind, out.dtype.kind):
            return rule(t, k, careful=True)
        # Under vmap the partial is then found once, and not for each of a batch of tangents.
        partial = rule(out.dtype.type(1), k, careful=False)
        return None if partial is None else _times(t, partial)

    return _total([term(t, k) for k, t in enumerate(tangents) if t is not None])


def _times(t: Array, partial: Array) -> Array:
    """t · partial, where a zero on either side cancels ∞ or NaN on the other."""
    product, unknown = t * partial, isinstance(partial, Box)
    if unknown or not np.isfinite(partial).all():
        product = absorb(t, product)
    return absorb(partial, product) if unknown or not np.all(partial) else product


_scale = Elementwise(
    "multiply",
    np.multiply,
    lambda t, z, x, y: _times(t, y),
    lambda t, z, x, y: _times(t, x),
    bounded=True,
)
"""A product inside a rule that is being transposed. What flows through it is a tangent."""


@push.register
def _(op: Linear, tangents: Arrays, out: Array, args: Arrays, params: Params) -> Array:
    """A linear map is its own derivative. Integer arguments only say where."""

    def still(x: Array) -> Array:
        x = asarray(x)
        return np.zeros(x.shape, x.dtype) if x.dtype.kind in "fc" else x

    return apply(op, [still(x) if t is None else t for x, t in zip(args, tangents)], params)


@push.register
def _(op: Product, tangents: Arrays, out: Array, args: Arrays, params: Params) -> Array:
    """The product rule: d(ab) = da·b + a·db."""
    (a, b), (da, db) = args, tangents
    la, lb, lz = op.labels(a.shape, b.shape, **params)
    left = None if da is None else _contracted(da, b, (la, lb, lz))
    right = None if db is None else _contracted(db, a, (lb, la, lz))
    return _total([left, right])


def _contracted(t: Array, factor: Array, labels: Labels) -> Array:
    """`_times` for a contraction. Only a NaN makes us ask which tangents the factor masks out."""
    lt, lf, lz = labels
    z = contract(t, factor, labels=labels, absorbing=True)
    if may_have_nan(innermost(z)):
        return select(z != z, contract(factor, t, labels=(lf, lt, lz), absorbing=True), z)
    if mode.get().trace:
        expect(z == z)
    return z


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)`, and how fast it changes as the primals move along `tangents`.

    With `has_aux`, `f` returns a pair, and its second item comes third, not differentiated.
    """
    if not isinstance(primals, tuple | list):
        raise TypeError("jvp takes one primal and tangent for each argument: jvp(f, (x,), (v,))")
    inputs, in_tree = flatten(primals)
    directions = leaves_like(in_tree, tangents, "the tangents")
    tensors = has_tensors(inputs + directions)
    with Forward() as level:
        boxes = [
            wrap(x, level, Tangent(enter_like(t, x, "tangent")))
            for x, t in zip(map(enter_floating, inputs), directions)
        ]
        result = f(*unflatten(in_tree, boxes))
        result, *aux = split_aux(result, level, tensors) if has_aux else (result,)
        outputs, out_tree = flatten(result)
        peeled = [peel(y, level) for y in outputs]
    values = [leave(y, tensors) for y, _ in peeled]
    rates = [leave(t.value if t else np.zeros(y.shape, y.dtype), tensors) for y, t in peeled]
    return unflatten(out_tree, values), unflatten(out_tree, rates), *aux
