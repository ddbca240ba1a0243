"""`checkpoint`: trade time for memory by computing intermediate results again when needed.

The function is not called again. Its operations are recorded and replayed, so the parameters that
it closes over get their gradients, and its random draws and side effects happen only once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from minigrad.autodiff import Leaf, Node, backpropagate
from minigrad.core import (
    Array,
    Arrays,
    Box,
    Params,
    Primitive,
    Spec,
    Wanted,
    Watcher,
    apply,
    innermost,
    mode,
    switch_mode,
)
from minigrad.tensor import Reverse, private, wrap
from minigrad.transforms.boundary import peel
from minigrad.transforms.custom import Custom
from minigrad.transforms.trees import flatten, unflatten


class Step(NamedTuple):
    """An operation to replay. Each source is an earlier step's number, or ~k for input k."""

    op: Primitive
    sources: list[int]
    params: Params


class Replay(Primitive):
    """Many operations as one, which keeps only its inputs."""

    def __init__(self, steps: list[Step]) -> None:
        super().__init__("checkpoint", self._run, transparent=True)
        self.steps, self.differentiable = steps, True

    def _run(self, *inputs: Array) -> Array:
        results: list[Array] = []
        for op, sources, params in self.steps:
            results.append(
                apply(op, [inputs[~k] if k < 0 else results[k] for k in sources], params)
            )
        return results[-1]

    def vjp(
        self, g: Array, out: Array, args: Arrays, params: Params, wanted: Wanted, careful: bool
    ) -> Arrays:
        leaves = [Leaf() if want else None for want in wanted]
        with Reverse() as level:
            y = self._run(*[wrap(x, level, leaf) if leaf else x for x, leaf in zip(args, leaves)])
        grads = backpropagate({peel(y, level)[1]: g}, careful)
        return [leaf and grads.get(leaf) for leaf in leaves]


class Recorder(Watcher):
    """Watches a function run, and notes the whole arguments and result of each node."""

    def __init__(self, outer: Watcher | None) -> None:
        self.outer = outer
        self.args: dict[Node, list[Array]] = {}
        self.results: dict[Node | None, Array] = {}

    def forward(self, op: Primitive, args: Sequence[Array], out: Array, node: Node | None) -> None:
        if node is not None and not isinstance(op, Custom):  # a user's code may draw or count
            self.results[node] = innermost(out)
            self.args[node] = [
                kept if type(kept) is not Spec else x if parent else private(x)
                for kept, x, parent in zip(node.args, args, node.parents)
            ]
        if self.outer:
            self.outer.forward(op, args, out, node)

    def backward(self, node: Node, g: Array, parts: Sequence[Array]) -> None:
        if self.outer:
            self.outer.backward(node, g, parts)

    def _made(self, parent: Node | None, x: Array) -> bool:
        """Would a replay of `parent` give `x`? Not if its tensor was assigned to in between."""
        return self.results.get(parent) is innermost(x)

    def _history(self, last: Node) -> list[Node]:
        stack, seen = [last], {last}
        while stack:
            node = stack.pop()
            for parent, x in zip(node.parents, self.args[node]):
                if parent and parent not in seen and self._made(parent, x):
                    seen.add(parent)
                    stack.append(parent)
        return sorted(seen, key=lambda node: node.number)

    def condense(self, y: Any) -> Any:
        """`y` with one node in place of all that were recorded on the way to it."""
        if not isinstance(y, Box) or y.level.rank < 0:
            return y
        if not isinstance(y.level, Reverse):
            return wrap(self.condense(y.value), y.level, y.node)
        if y.node not in self.args:
            return y
        numbers = {node: k for k, node in enumerate(self._history(y.node))}
        inputs: dict[tuple[Node | None, int], tuple[int, Array]] = {}

        def source(parent: Node | None, x: Array) -> int:
            if parent and self._made(parent, x):
                return numbers[parent]
            return inputs.setdefault((parent, id(x)), (~len(inputs), x))[0]

        op = Replay(
            [
                Step(node.op, list(map(source, node.parents, self.args[node])), node.params)
                for node in numbers
                if node.op
            ]
        )
        args = [x for _, x in inputs.values()]
        node = Node(op, args, {}, [parent for parent, _ in inputs], y.value)
        if self.outer:
            self.outer.forward(op, args, y.value, node)
        return wrap(y.value, y.level, node)


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but its intermediate results are not kept: the backward pass computes them again."""

    @functools.wraps(f, updated=())
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        recorder = Recorder(mode.get().watcher)
        with switch_mode(watcher=recorder):
            outputs, tree = flatten(f(*args, **kwargs))
        # A view of an argument has cost no memory, and must stay tied to that argument.
        given = {id(getattr(x, "root", x)) for x in flatten((args, kwargs))[0]}
        kept = [y if id(getattr(y, "root", y)) in given else recorder.condense(y) for y in outputs]
        return unflatten(tree, kept)

    return forgetful
