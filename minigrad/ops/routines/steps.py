"""Functions that are piecewise constant, or that look at shapes and dtypes alone.

NumPy computes them. Their results carry no gradient, and none is lost.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array, Box, Primitive, asarray
from minigrad.ops.routines.common import in_numpy, numbers, routine, unsupported

Function = Callable[..., Any]


def flat(function: Function) -> Function:
    """A piecewise constant function as a primitive, so that it can be batched and compiled."""

    def impl(*arrays: Array, places: tuple[Any, ...], fixed: tuple[Any, ...]) -> Array:
        given = dict(fixed) | dict(zip(places, arrays))
        args = [given.pop(k) for k in range(len(given)) if k in given]
        return np.asarray(function(*args, **given))[()]

    op = Primitive(function.__name__, impl)

    def call(*args: Any, **kwargs: Any) -> Array:
        if kwargs.get("out") is not None:
            raise unsupported(f"{function.__name__} with out=")
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        arrays = {key: asarray(x) for key, x in given.items() if _is_array(x)}
        fixed = tuple(item for item in given.items() if item[0] not in arrays)
        return op(*arrays.values(), places=tuple(arrays), fixed=fixed)

    return call


def _is_array(x: Any) -> bool:
    if isinstance(x, tuple):
        return any(map(_is_array, x))
    return isinstance(x, list | Box) or (hasattr(x, "__array__") and not isinstance(x, type))


def _calling_with(convert: Function, function: Function) -> Function:
    return lambda *args, **kwargs: function(
        *map(convert, args), **{key: convert(x) for key, x in kwargs.items()}
    )


def _blank(x: Any) -> Any:
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Box) else x  # type: ignore[attr-defined]


def _declare(paths: str, adapt: Callable[[Function], Function]) -> None:
    for path in paths.split():
        if function := in_numpy(path):
            routine(path)(adapt(function))


_declare(
    """round around fix isclose isposinf isneginf isreal iscomplex isin in1d count_nonzero argsort
    argpartition lexsort searchsorted digitize nanargmax nanargmin ravel_multi_index packbits
    unpackbits allclose array_equal array_equiv linalg.matrix_rank""",
    flat,
)
_declare(
    "nonzero flatnonzero argwhere unravel_index min_scalar_type",
    lambda function: _calling_with(numbers, function),
)
_declare(
    """iscomplexobj isrealobj result_type can_cast common_type einsum_path diag_indices_from
    tril_indices_from triu_indices_from""",
    lambda function: _calling_with(_blank, function),
)
