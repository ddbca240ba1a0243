"""Reverse-mode derivatives of functions. Each call records its graph at a level of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import Leaf, Node, gradients
from minigrad.core import Array
from minigrad.tensor import Reverse, wrap
from minigrad.transforms.boundary import (
    enter_floating,
    enter_like,
    has_tensors,
    leave,
    peel,
    select_arguments,
    split_aux,
)
from minigrad.transforms.inherit import inherits_jit
from minigrad.transforms.trees import flatten, leaves_like, unflatten


class Recording:
    """One run of a function of one argument, with the graph from its leaves to its results."""

    def __init__(self, f: Callable[..., Any], primals: Any, has_aux: bool) -> None:
        inputs, self.in_tree = flatten(primals)
        self.tensors = has_tensors(inputs)
        self.leaves = {Leaf(): enter_floating(x) for x in inputs}
        self.level = Reverse()
        with self.level:
            boxes = [wrap(x, self.level, leaf) for leaf, x in self.leaves.items()]
            self.result, self.aux = f(unflatten(self.in_tree, boxes)), None
            if has_aux:
                self.result, self.aux = split_aux(self.result, self.level, self.tensors)

    def gradients(self, seeds: dict[Node, Array], tensors: bool) -> Any:
        """The gradient of each primal, given those of some results."""
        grads, found = gradients(seeds), []
        # A gradient that the pass has just made for its only leaf needs no copy.
        fresh = len(self.leaves) == 1 and not tensors
        for leaf, x in self.leaves.items():
            g = grads[leaf] if leaf in grads else np.zeros(x.shape, x.dtype)
            ours = fresh and type(g) is np.ndarray and g.ndim and g.flags.owndata
            found.append(g if ours else leave(g, tensors))
        return unflatten(self.in_tree, found)


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function that carries a gradient of it back to each primal.

    With `has_aux`, `f` returns a pair, and its second item comes third, not differentiated.
    """
    run = Recording(lambda args: f(*args), primals, has_aux)
    outputs, out_tree = flatten(run.result)
    peeled = [peel(y, run.level) for y in outputs]

    def pull_back(cotangent: Any) -> Any:
        cotangents, seeds = leaves_like(out_tree, cotangent, "the cotangent"), dict[Node, Array]()
        for (y, node), g in zip(peeled, cotangents):
            g = enter_like(g, y, "cotangent")
            if node:
                seeds[node] = seeds[node] + g if node in seeds else g
        return run.gradients(seeds, run.tensors or has_tensors(cotangents))

    value = unflatten(out_tree, [leave(y, run.tensors) for y, _ in peeled])
    return (value, pull_back, run.aux) if has_aux else (value, pull_back)


def _cost(result: Any, level: Reverse) -> tuple[Array, Node | None]:
    got = f"a {type(result).__name__}"
    if not isinstance(result, (tuple, list, dict, type(None))):
        y, node = peel(result, level)
        if y.shape == () and y.dtype.kind != "c":
            return y, node
        got = f"{y.dtype} of shape {y.shape}"
    raise TypeError(
        f"grad needs a function that returns one real number, but got {got}; "
        "sum it, or use mg.jacobian or has_aux=True"
    )


@inherits_jit
def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the number `f(*args)` and its gradient in the chosen arguments."""

    @functools.wraps(f, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = Recording(*select_arguments(f, argnums, args, kwargs), has_aux)
        y, node = _cost(run.result, run.level)
        grads = run.gradients({node: y.dtype.type(1)} if node else {}, run.tensors)
        value = leave(y, run.tensors)
        return (value, run.aux) if has_aux else value, grads

    return both


@inherits_jit
def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the gradient of the number `f(*args)` in the chosen arguments."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, grads = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient
