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
from minigrad.transforms.trees import flatten, leaves_like, unflatten


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function that carries a gradient of it back to each primal.

    With `has_aux`, `f` returns a pair, and its second item comes third, not differentiated.
    """
    inputs, in_tree = flatten(primals)
    tensors, payloads = has_tensors(inputs), [enter_floating(x) for x in inputs]
    leaves = [Leaf() for _ in inputs]
    with Reverse() as level:
        result = f(*unflatten(in_tree, [wrap(x, level, n) for x, n in zip(payloads, leaves)]))
        result, *aux = split_aux(result, level, tensors) if has_aux else (result,)
        outputs, out_tree = flatten(result)
        peeled = [peel(y, level) for y in outputs]

    def pull_back(cotangent: Any) -> Any:
        cotangents, seeds = leaves_like(out_tree, cotangent, "the cotangent"), dict[Node, Array]()
        for (y, node), g in zip(peeled, cotangents):
            g = enter_like(g, y, "cotangent")
            if node:
                seeds[node] = seeds[node] + g if node in seeds else g
        grads = gradients(seeds)
        found = [
            grads[n] if n in grads else np.zeros(x.shape, x.dtype) for x, n in zip(payloads, leaves)
        ]
        boxed = tensors or has_tensors(cotangents)
        return unflatten(in_tree, [leave(g, boxed) for g in found])

    return unflatten(out_tree, [leave(y, tensors) for y, _ in peeled]), pull_back, *aux


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that returns the number `f(*args)` and its gradient in the chosen arguments."""

    @functools.wraps(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        partial, primals = select_arguments(f, argnums, args, kwargs)
        value, pull_back, *aux = vjp(partial, *primals, has_aux=has_aux)
        if getattr(value, "shape", None) != () or value.dtype.kind == "c":
            got = (
                f"{value.dtype} of shape {value.shape}" if hasattr(value, "shape") else type(value)
            )
            raise TypeError(
                f"grad needs a function that returns one real number, but got {got}; "
                "sum it, or use mg.jacobian or has_aux=True"
            )
        grads = pull_back(value.dtype.type(1))
        return (value, *aux) if has_aux else value, grads[0] if isinstance(argnums, int) else grads

    return both


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the gradient of the number `f(*args)` in the chosen arguments."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, grads = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient
