"""Reverse-mode derivatives of functions. Each call records its graph at a level of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autodiff import Leaf, Node, gradients
from minigrad.core import Array, Box, asarray, mode, read
from minigrad.tensor import TAPE, Reverse, Tensor, as_tensor, wrap
from minigrad.transforms.trees import flatten, unflatten


def enter(x: Any) -> Array:
    """An argument as the payload of a new level: floating, and safe from later changes."""
    x = asarray(x)
    if x.dtype.kind not in "fc":
        raise TypeError(f"{x.dtype} has no gradient; give floats, such as 1.0 for 1")
    if isinstance(x, Box):
        return read(x) if x.level is TAPE and not x.node else x.snapshot()
    x, trace = x.copy() if x.ndim else x[()], mode.get().trace
    return x if trace is None else trace.constant(x)


def leave(x: Array, tensors: bool) -> Array:
    """A payload as a result: a tensor if tensors came in or a gradient is at stake, else NumPy."""
    if isinstance(x, Box) and x.level is TAPE and not x.node:
        x = read(x)
    if tensors:
        return as_tensor(x).snapshot()
    return x.snapshot() if isinstance(x, Box) else x.copy() if x.ndim else x[()]


def has_tensors(leaves: Sequence[Any]) -> bool:
    """Did the caller pass tensors? The arrays that `jit` traces do not count."""
    return any(isinstance(x, Tensor) and x.level.rank >= 0 for x in leaves)


def _peel(y: Any, level: Reverse) -> tuple[Array, Node | None]:
    y = asarray(y)
    return (y.value, y.node) if isinstance(y, Box) and y.level is level else (y, None)


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function that carries a gradient of it back to each primal.

    With `has_aux`, `f` returns a pair, and its second item comes third, not differentiated.
    """
    inputs, in_tree = flatten(primals)
    tensors, payloads = has_tensors(inputs), [enter(x) for x in inputs]
    leaves = [Leaf() for _ in inputs]
    with Reverse() as level:
        result = f(*unflatten(in_tree, [wrap(x, level, n) for x, n in zip(payloads, leaves)]))
    if has_aux:
        result, aux = result
    outputs, out_tree = flatten(result)
    peeled = [_peel(y, level) for y in outputs]

    def pull_back(cotangent: Any) -> Any:
        cotangents, seeds = flatten(cotangent)[0], dict[Node, Array]()
        for (y, node), g in zip(peeled, cotangents, strict=True):
            if (g := asarray(g)).shape != y.shape:
                raise ValueError(f"the cotangent has shape {g.shape}, but the result {y.shape}")
            if node:
                g = enter(g.astype(y.dtype))
                seeds[node] = seeds[node] + g if node in seeds else g
        grads = gradients(seeds)
        found = [
            grads[n] if n in grads else np.zeros(x.shape, x.dtype) for x, n in zip(payloads, leaves)
        ]
        return unflatten(in_tree, [leave(g, tensors or has_tensors(cotangents)) for g in found])

    value = unflatten(out_tree, [leave(y, tensors) for y, _ in peeled])
    if not has_aux:
        return value, pull_back
    extras, aux_tree = flatten(aux)
    extras = [leave(_peel(y, level)[0], tensors) if isinstance(y, Box) else y for y in extras]
    return value, pull_back, unflatten(aux_tree, extras)


def select_arguments(
    f: Callable[..., Any], argnums: int | Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any]]:
    """`f` as a function of the chosen arguments alone, and their values."""
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in chosen):
        raise TypeError(f"argnums={argnums}, but there are {len(args)} positional arguments")
    if len({i % len(args) for i in chosen}) < len(chosen):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def partial(*values: Any) -> Any:
        full = list(args)
        for i, value in zip(chosen, values):
            full[i] = value
        return f(*full, **kwargs)

    return partial, [args[i] for i in chosen]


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
