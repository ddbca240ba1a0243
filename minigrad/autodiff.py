"""The graph, and the backward pass that carries a gradient through it by the chain rule."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from heapq import heappop, heappush
from typing import Any

import numpy as np
from numpy import ndarray

from minigrad.core import (
    Array,
    Box,
    Elementwise,
    Params,
    Primitive,
    Shape,
    Spec,
    may_have_nan,
    mode,
)
from minigrad.ops.elementwise import conjugated
from minigrad.ops.indexing import Overwrite, Patch, Scratch, Update, add_at, dense
from minigrad.ops.reductions import summed

SMALL = 64
"""Arrays of up to this many entries outlive `backward()`, so that they can still be drawn."""

clock = itertools.count()
_new = tuple.__new__  # `Spec(...)` takes twice as long


class Node:
    """The record of one operation: `value = op(*args, **params)`.

    `parents` has the node of each argument, or None. A node is always made after its parents, so
    the numbers give a topological order for free.
    """

    __slots__ = (
        *("op", "args", "params", "parents", "value", "number"),
        *("grad", "keeps_grad", "released", "name", "scope"),
    )

    def __init__(
        self,
        op: Primitive | None,
        args: Sequence[Array],
        params: Params,
        parents: Sequence[Node | None],
        value: Array,
    ) -> None:
        self.op = op
        self.args = args
        self.params = params
        self.parents = parents
        self.value = value
        self.number = next(clock)
        self.grad: Array = None
        self.keeps_grad = False
        self.released = False
        self.name: str | None = None
        self.scope: Any = None  # for drawings: the modules that returned this result

    def economize(self, drawn: bool) -> None:
        """Keep only the shapes of large arrays, since a linear operation's rules need no more.

        Integer arguments say where, and stay. So does the value, if it may yet be `drawn`.
        """
        self.args = [
            shrink(x) if getattr(x, "size", 1) > SMALL and x.dtype.kind in "fc" else x
            for x in self.args
        ]
        if isinstance(self.op, Update) or (not drawn and type(self.value) is ndarray):
            self.value = shrink(self.value)

    def release(self) -> None:
        """Let go of the large arrays that the rules needed."""
        self.released = True
        if type(self.op) is not Elementwise or not 0 < self.value.size <= SMALL:
            self.value = shrink(self.value)
            self.args = [shrink(x) for x in self.args]


class Leaf(Node):
    """Where the graph begins: a tensor whose gradient is wanted."""

    __slots__ = ()

    def __init__(self, name: str | None = None) -> None:
        super().__init__(None, (), {}, (), None)
        self.name = name


class Constant(Leaf):
    """A leaf that takes no gradient. It is false, like the None of a constant with no name."""

    __slots__ = ("frozen",)

    def __init__(self, name: str | None = None, frozen: Leaf | None = None) -> None:
        super().__init__(name)
        self.frozen = frozen  # the leaf that it stands in for, until its tensor is thawed

    def __bool__(self) -> bool:
        return False


def shrink(x: Array) -> Array:
    """`x` if it is small, or else just its shape and dtype."""
    return x if getattr(x, "size", 1) <= SMALL else _new(Spec, (x.shape, x.dtype))


def backpropagate(
    seeds: dict[Node, Array], careful: bool, visit: Callable[..., None] | None = None
) -> dict[Node, Array]:
    """Carry gradients from some nodes back to the leaves, and change nothing.

    Nodes are visited from the newest to the oldest, so each has heard from all of its consumers by
    the time that it passes its gradient on. Returns the gradient of each node reached, except that
    large gradients inside the graph are dropped on the way, and given as None.
    """
    grads, patched = seeds.copy(), []
    waiting = [(-node.number, node) for node in grads if node.op]
    waiting.sort()
    while waiting:
        node = heappop(waiting)[1]
        op: Any = node.op
        if node.released:
            raise RuntimeError(
                "backward() has already run through this graph and released its arrays; pass "
                "retain_graph=True to the first call, or detach() what is carried between steps"
            )
        g = grads[node]
        if type(g) is Scratch and (type(op) is not Overwrite or visit or node.keeps_grad):
            g = grads[node] = g.array
        if type(g) is Scratch or (g.size > SMALL and not node.keeps_grad):
            grads[node] = None

        args, parents = node.args, node.parents
        parts = op.vjp(g, node.value, args, node.params, parents, careful)
        if visit:
            visit(node, g, _each_fitted(node, parts))
        for k, part in enumerate(parts):
            if part is None or not (parent := parents[k]):
                continue
            x, total = args[k], grads.get(parent)
            if total is None and parent.op:
                heappush(waiting, (-parent.number, parent))
            if type(part) is Patch or type(part) is Scratch or type(total) is Scratch:
                grads[parent] = _patched(total, part, x)
                patched.append(parent)
                continue
            if part.shape != x.shape or part.dtype is not x.dtype:
                part = fit(part, x)
            grads[parent] = part if total is None else total + part  # where paths meet, they add
    for node in patched:  # leaves are not visited, and may still hold scratch
        grads[node] = dense(grads[node], None)
    return grads


def _patched(total: Array, part: Array, x: Array) -> Array:
    """`total + part` for the gradients of indexing, in place so that a loop over x[i] is linear."""
    if type(part) is Patch:
        return (total if type(total) is Scratch else Scratch(total, x)).edit(add_at, *part)
    return part if total is None else dense(total, x) + fit(dense(part, x), x)


def fit(g: Array, x: Array) -> Array:
    """Give a gradient the shape and dtype of `x`, by undoing broadcasting and promotion."""
    if g.shape != x.shape:
        shape, spread = _broadcast_axes(g.shape, x.shape)
        if spread:
            g = summed(g if g.shape == shape else g.reshape(shape), axis=spread, keepdims=False)
        g = g if g.shape == x.shape else g.reshape(x.shape)
    return g if g.dtype is x.dtype else fit_dtype(g, x)


@lru_cache(maxsize=1024)
def _broadcast_axes(wide: Shape, narrow: Shape) -> tuple[Shape, Shape]:
    """`wide` with as many axes as `narrow` at least, and those along which that was repeated."""
    padded = (1,) * (len(wide) - len(narrow)) + narrow
    wide = (1,) * (len(narrow) - len(wide)) + wide
    return wide, tuple(k for k, n in enumerate(wide) if n != padded[k])


def fit_dtype(g: Array, x: Array) -> Array:
    """Give a derivative the dtype of `x`. A real number moves only along the real axis."""
    if g.dtype.kind == "c" and x.dtype.kind != "c":
        g = g.real
    return g if g.dtype == x.dtype else g.astype(x.dtype)


def _each_fitted(node: Node, parts: Sequence[Array]) -> list[Array]:
    padded = itertools.chain(parts, itertools.repeat(None))
    return [
        fit(dense(part, x), x) if parent and part is not None else None
        for parent, x, part in zip(node.parents, node.args, padded)
    ]


@np.errstate(all="ignore")
def gradients(seeds: dict[Node, Array]) -> dict[Node, Array]:
    """`backpropagate`, such that what was masked out stays out.

    Keeping 0 · ∞ at zero slows every rule, so plain arrays first go without, and the pass is
    repeated only if a NaN reaches a leaf. Boxes cannot be inspected, and always take care.
    """
    _, trace, watcher = mode.get()
    careful, seeds = bool(trace or watcher), seeds.copy()
    for node, g in seeds.items():
        careful = careful or isinstance(g, Box) or isinstance(node.value, Box)
        # Rules are plain transposes. For complex numbers, descent needs the conjugate.
        seeds[node] = conjugated(g)
    grads = backpropagate(seeds, careful, watcher.backward if watcher else None)
    if not careful and may_have_nan(*[g for node, g in grads.items() if not node.op]):
        grads = backpropagate(seeds, careful=True)
    for node, g in grads.items():
        if g is not None and g.dtype.kind == "c":
            grads[node] = np.conjugate(g)
    return grads


def ancestors(*nodes: Node, whole: bool = False) -> Iterator[Node]:
    """Some nodes and all that a backward pass from them would reach, each once.

    The `whole` graph also has the constants, and what lies behind released nodes.
    """
    stack, seen = list(nodes), set(nodes)
    while stack:
        yield (node := stack.pop())
        for parent in node.parents if whole or not node.released else ():
            if parent is not None and (whole or parent) and parent not in seen:
                seen.add(parent)
                stack.append(parent)


def is_live(node: Node | None) -> bool:
    """Could a gradient still flow from this node to a leaf?"""
    return bool(node and any(ancestor.op is None for ancestor in ancestors(node)))
