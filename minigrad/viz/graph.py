"""What there is to show of the graph behind a tensor: values, gradients, names and modules."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from minigrad.autodiff import Constant, Leaf, Node, ancestors, backpropagate, gradients
from minigrad.core import Array, Box, Spec, Watcher, concrete, switch_mode
from minigrad.ops.elementwise import conjugated
from minigrad.tensor import TAPE, Tensor

WATCHED = 10_000
"""In a graph of more nodes, the gradients of large intermediate results are not worth the wait."""


@dataclass(eq=False, slots=True)
class Call:
    """One call of a module. It made the nodes numbered from `start` up to `result`."""

    module: Any
    start: int
    result: Node
    outer: Call | None
    path: str = ""
    height: int = 0  # 0 for a layer, 1 for a module of layers, and so on

    def lineage(self) -> list[Call]:
        """The calls that lead to this one, outermost first."""
        return [*self.outer.lineage(), self] if self.outer else [self]


class Graph:
    """All that `tensor` was computed from. Reading it changes nothing."""

    def __init__(self, tensor: Tensor, model: Any = None, revive: bool = False) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"only a Tensor has a graph, but this is a {type(tensor).__name__}")
        if model is not None and not hasattr(model, "named_modules"):
            raise TypeError(
                f"the second argument is a module, but got a {type(model).__name__}; to write a "
                "file, use viz.save(mg.draw(tensor), path)"
            )
        value = concrete(tensor.value, "a drawing")  # which makes `jit` run the step uncompiled
        if tensor.level.rank > TAPE.rank:
            raise RuntimeError("a graph cannot be drawn inside grad, jvp or vmap; call f yourself")
        self.root: Node = tensor.node if isinstance(tensor.node, Node) else Constant()
        self.operations = _operations(self.root)
        self.released = any(node.released for node in self.operations)
        # If only another tensor's backward() has run through some nodes, what it left is not ours.
        borrowed = self.released and not self.root.released
        if (self.released and revive) or (borrowed and all(map(has_numbers, self.operations))):
            self.operations = _revived(self.operations)
            self.root, self.released = self.operations[-1], False

        # A leaf has no value of its own, as its tensor moves on. Its consumers keep the old one.
        self.values: dict[Node, Array] = {self.root: value}
        self.nodes: list[Node] = []  # in the order made, with each leaf just before its first use
        for node in self.operations:
            for parent, x in zip(node.parents, node.args):
                if parent is not None and parent.op is None:
                    if parent not in self.values:
                        self.nodes.append(parent)
                    if type(self.values.setdefault(parent, x)) is Spec:
                        self.values[parent] = x
            self.nodes.append(node)
        self.nodes = self.nodes or [self.root]

        self.calls: list[Call] = []  # each comes before those that it made
        self.made_in: dict[Node, Call] = {}  # the innermost call, for operations that have one
        self._find_calls()
        self.paths: dict[Node, str] = {}
        self._name_modules(model)

    def _find_calls(self) -> None:
        call = None
        for node in reversed(self.operations):
            while call and call.start > node.number:
                call = call.outer
            scope = node.scope
            while scope:
                module, start, scope = scope
                if call is None or call.start < start:  # else it has several results, and is known
                    self.calls.append(call := Call(module, start, node, call))
            if call:
                self.made_in[node] = call
        for call in reversed(self.calls):
            if call.outer:
                call.outer.height = max(call.outer.height, call.height + 1)

    def _name_modules(self, model: Any) -> None:
        tops = {id(call.module): call.module for call in self.calls if call.outer is None}
        paths: dict[int, str] = {}
        # The largest module comes last, so that its paths, the fullest, prevail.
        modules = sorted(tops.values(), key=lambda module: len(list(module.named_modules())))
        for module in modules if model is None else [*modules, model]:
            paths.update((id(inner), path) for path, inner in module.named_modules())
            self.paths.update((tensor.node, path) for path, tensor in module.named_parameters())
        for call in self.calls:
            call.path = paths.get(id(call.module), "")

    def name(self, node: Node) -> str | None:
        """The name that the user gave, or else a parameter's path in its module."""
        return self.paths.get(node) if node.name is None else str(node.name)

    def value(self, node: Node) -> Array:
        """An array, or a `Spec` if the numbers are gone."""
        return plain(self.values.get(node, node.value))

    def seed(self) -> Array:
        """The gradient that a backward pass starts from, or None if the tensor is no cost."""
        value = self.value(self.root)
        if self.root and value.size == 1 and value.dtype.kind == "f":
            return np.ones_like(value)
        return plain(self.root.grad)

    def gradients(self, nodes: Collection[Node]) -> dict[Node, Array]:
        """What `backward()` has left in these nodes or, if it has yet to run, what it will find."""
        if self.root.released or not self.operations:
            return {node: plain(node.grad) for node in nodes}
        if self.released or (seed := self.seed()) is None:
            return {}
        keeper = _Keeper(nodes)
        with switch_mode(watcher=keeper if len(self.nodes) <= WATCHED else None):
            found = gradients({self.root: seed})
        return {node: plain(keeper.kept.get(node, found.get(node))) for node in nodes}


class _Keeper(Watcher):
    """A watcher that holds on to gradients which the backward pass would drop on its way."""

    def __init__(self, nodes: Collection[Node]) -> None:
        self.nodes = nodes
        self.kept: dict[Node, Array] = {}

    def backward(self, node: Node, g: Array, parts: object) -> None:
        if node in self.nodes:
            self.kept[node] = conjugated(g)


def plain(x: Array) -> Array:
    """The NumPy value of a payload."""
    return concrete(x, "a drawing") if isinstance(x, Box) else x


def has_numbers(node: Node) -> bool:
    """Does this node still hold all that its rules need?"""
    return not node.released or not any(type(x) is Spec for x in (node.value, *node.args))


def contributions(node: Node, g: Array) -> list[Array]:
    """What `node` passes back to each of its arguments, when its own gradient is `g`."""
    if g is None or not has_numbers(node):
        return [None] * len(node.args)
    leaves = [Leaf() if parent else None for parent in node.parents]
    alone = Node(node.op, node.args, node.params, leaves, node.value)
    with np.errstate(all="ignore"), switch_mode(watcher=None):
        found = backpropagate({alone: conjugated(g)}, careful=True)
    return [conjugated(plain(found[leaf])) if leaf in found else None for leaf in leaves]


def _operations(root: Node) -> list[Node]:
    """The operations behind `root`, oldest first."""
    operations = (node for node in ancestors(root, whole=True) if node.op is not None)
    return sorted(operations, key=attrgetter("number"))


def _revived(operations: list[Node]) -> list[Node]:
    """Copies of released nodes, through which a backward pass can run again."""
    if not all(map(has_numbers, operations)):
        raise RuntimeError(
            "backward() has released this graph's large arrays; call explain() before it, or "
            "pass retain_graph=True"
        )
    twins: dict[Any, Node] = {}
    for node in operations:
        twin = twins[node] = copy.copy(node)
        twin.released, twin.parents = False, [twins.get(p, p) for p in node.parents]
    return list(twins.values())
