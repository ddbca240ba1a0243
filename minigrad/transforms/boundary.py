"""How arguments enter the level that a transform opens, and how results leave it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad.core import Array, Box, Level, asarray, mode, read
from minigrad.ops.elementwise import astype
from minigrad.tensor import TAPE, Tensor, as_tensor
from minigrad.transforms.trees import flatten, unflatten


def lowered(x: Array) -> Array:
    """An ordinary tensor that takes no gradient is a plain value to every level."""
    return read(x) if isinstance(x, Box) and x.level is TAPE and not x.node else x


def enter(x: Any) -> Array:
    """An argument as the payload of a new level, safe from later changes."""
    x = asarray(x)
    if isinstance(x, Box):  # a traced Python float turns into NumPy's, as a real one just has
        return astype(x, x.dtype) if x.level.rank < 0 and x.is_scalar() else lowered(x.snapshot())  # type: ignore[attr-defined]
    x, trace = x.copy("K") if x.ndim else x[()], mode.get().trace
    return x if trace is None else trace.constant(x)


def enter_floating(x: Any) -> Array:
    """`enter`, for an argument that is to be differentiated."""
    x = enter(x)
    if x.dtype.kind not in "fc":
        raise TypeError(f"{x.dtype} has no gradient; give floats, such as 1.0 for 1")
    return x


def enter_like(x: Any, like: Array, role: str) -> Array:
    """`enter`, for a tangent or cotangent of `like`."""
    x = asarray(x)
    if x.shape != like.shape:
        raise ValueError(f"the {role} has shape {x.shape}, but its array has {like.shape}")
    return enter(x if x.dtype == like.dtype else x.astype(like.dtype))


def peel(y: Any, level: Level) -> tuple[Array, Any]:
    """The payload of a result, and what `level` knows of it (None if it is not of that level)."""
    y = asarray(y)
    return (y.value, y.node) if isinstance(y, Box) and y.level is level else (y, None)


def leave(x: Array, tensors: bool) -> Array:
    """A payload as a result: a tensor if tensors came in or a gradient is at stake, else NumPy."""
    x = lowered(x)
    if isinstance(x, Box) and (tensors or x.level.rank >= 0 or x.level.shape(x)):
        return (as_tensor(x) if tensors else x).unaliased()
    return as_tensor(x) if tensors else x.copy() if x.ndim else x[()]


def split_aux(result: Any, level: Level, tensors: bool) -> tuple[Any, Any]:
    """The two items that a function with `has_aux` returns, the second taken out of `level`."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("with has_aux=True the function must return a pair, (value, aux)")
    extras, tree = flatten(result[1])
    extras = [leave(peel(y, level)[0], tensors) if _has_boxes(y) else y for y in extras]
    return result[0], unflatten(tree, extras)


def _has_boxes(y: Any) -> bool:
    return isinstance(y, Box) or getattr(y, "dtype", None) == object  # noqa: E721


def has_tensors(leaves: Sequence[Any]) -> bool:
    """Did the caller pass tensors? The arrays that `jit` traces do not count."""
    return any(isinstance(x, Tensor) and x.level.rank >= 0 for x in leaves)


def select_arguments(
    f: Callable[..., Any], argnums: int | Sequence[int], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[[Any], Any], Any]:
    """`f` as a function of the chosen argument alone, or of a tuple of several; and its value."""
    if argnums == 0 and args:
        return lambda x: f(x, *args[1:], **kwargs), args[0]
    single = isinstance(argnums, int)
    chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in chosen):
        raise TypeError(f"argnums={argnums}, but there are {len(args)} positional arguments")
    if len({i % len(args) for i in chosen}) < len(chosen):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def partial(values: Any) -> Any:
        full = list(args)
        for i, value in zip(chosen, [values] if single else values):
            full[i] = value
        return f(*full, **kwargs)

    return partial, args[chosen[0]] if single else tuple(args[i] for i in chosen)
