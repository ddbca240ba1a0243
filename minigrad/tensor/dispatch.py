"""How a plain NumPy call on a tensor finds the operation that stands in for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad import ops
from minigrad.core import OVERRIDES, Array, Box, concrete
from minigrad.ops.elementwise import astype, where
from minigrad.tensor.escape import numbers, read_only


def _without_gradient(name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Run what minigrad cannot differentiate on plain numbers, if no gradient is at stake."""
    advice = (
        "minigrad has no derivative for it: give it one with mg.custom_vjp, or call it on t.data "
        "if no gradient is wanted"
    )

    def plain(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(plain, x))
        return read_only(numbers(x, name, advice)) if isinstance(x, Box) else x

    return function(*plain(args), **{key: plain(value) for key, value in kwargs.items()})


def _into(out: Array, result: Array, mask: Array = True) -> Array:
    """NumPy's `out=`: assign the result where the mask holds."""
    if not isinstance(out, Box):
        advice = (
            "Write `a = a + t` for `a += t`, or start from np.zeros_like(t) or mg.zeros(...), "
            "which can hold a gradient"
        )
        result = numbers(result, "writing into an existing NumPy array", advice)
        np.copyto(out, result, where=concrete(mask, "where="))
    elif not np.can_cast(result.dtype, out.dtype, "same_kind"):  # type: ignore[attr-defined]
        raise TypeError(f"a result of {result.dtype} does not fit in an `out` of a lesser kind")
    else:
        out[...] = result if mask is True else where(mask, result, out)  # type: ignore[index]
    return out


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """`ufunc.method(*args, **kwargs)`, where some argument is a tensor."""
    if method != "__call__":
        return call_function(getattr(ufunc, method), args, kwargs, f"np.{ufunc.__name__}.{method}")
    operation = OVERRIDES.get(ufunc) or ops.special.lookup(ufunc)
    if operation and not kwargs:
        return operation(*args)
    unknown = kwargs.keys() - {"out", "where", "dtype", "casting", "order", "subok"}
    if operation and ufunc.signature:  # such as matmul or vecdot, which take what functions do
        return call_function(ufunc, args, kwargs, f"np.{ufunc.__name__}")
    if not operation or unknown or ufunc.nout > 1:
        given = f" with {', '.join(kwargs)}=" if operation else ""
        return _without_gradient(f"the ufunc {ufunc.__name__}{given}", ufunc, args, kwargs)

    (out,), mask, dtype = kwargs.get("out", (None,)), kwargs.get("where", True), kwargs.get("dtype")
    if dtype is not None and np.dtype(dtype) != bool:
        args = [astype(x, dtype, copy=False) for x in args]
    if mask is not True:
        # Entries that are left out must raise no warning, so they are computed on ones.
        args = [x if isinstance(x, int | float) else where(mask, x, True) for x in args]
    result = operation(*args)
    if out is not None:
        return _into(out, result, mask)
    return result if mask is True else where(mask, result, False)


def call_function(function: Any, args: Any, kwargs: dict[str, Any], name: str = "") -> Any:
    """`function(*args, **kwargs)`, where some argument is a tensor."""
    reason = ""
    if operation := OVERRIDES.get(function):
        try:
            return operation(*args, **kwargs)
        except TypeError:
            if not _misfit(operation, args, kwargs):
                raise
        fewer, named = _plainest(function, operation, args, kwargs)
        out = named.pop("out", None)
        if not (reason := _misfit(operation, fewer, named)):
            result = operation(*fewer, **named)
            return result if out is None else _into(out[0] if type(out) is tuple else out, result)
    name = name or f"{function.__module__}.{function.__name__}"
    return _without_gradient(name + reason, function, args, kwargs)


def _misfit(function: Callable[..., Any], args: Any, kwargs: Any) -> str:
    """Why a function cannot take these arguments, or nothing if it can."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return f" ({error})"
    return ""


def _plainest(function: Any, operation: Any, args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    """The same call with its options given by name, and without those left at NumPy's default."""
    try:
        theirs = inspect.signature(function).parameters
    except ValueError:  # older NumPy does not describe its C functions
        return args, dict(kwargs)
    options = [p for p in theirs.values() if p.default is not p.empty and p.kind != p.KEYWORD_ONLY]
    ours = inspect.signature(operation).parameters
    names = list(theirs)
    first = next((names.index(p.name) for p in options if p.name not in ours), len(args))
    named = dict(zip(names[first:], args[first:])) | kwargs
    return args[:first], {
        key: value
        for key, value in named.items()
        if key not in theirs or value is not theirs[key].default
    }
