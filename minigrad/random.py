"""Random numbers, all from one seed.

There are two streams. `generator()` is an ordinary NumPy generator, for initial weights and
shuffles. The draws below hash a counter that lives in a tensor, so `jit` can compile them, and a
compiled step draws the same bits as an uncompiled one.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from minigrad.core import Array, Shape, operand
from minigrad.ops.checks import require
from minigrad.ops.shapes import as_shape
from minigrad.tensor import Tensor, detached

__all__ = [
    "bernoulli",
    "generator",
    "get_state",
    "integers",
    "normal",
    "seed",
    "set_state",
    "uniform",
]

_generator = np.random.Generator(np.random.SFC64())
_counter = Tensor(_generator.integers(2**32, size=2, dtype=np.uint32))

# The fractional bits of the golden ratio and of √2. Being odd, each visits all 2³² values.
_STRIDES = (0x9E3779B9, 0x6A09E667)


def seed(n: int) -> None:
    """Make all that follows repeatable: initial weights, shuffles, dropout and other draws."""
    if operator.index(n) < 0:
        raise ValueError(f"a seed cannot be negative, but got {n}")
    _generator.bit_generator.state = np.random.SFC64(n).state
    _counter.assign(_generator.integers(2**32, size=2, dtype=np.uint32))


def generator() -> np.random.Generator:
    """The NumPy generator for initial weights and shuffles. Its draws cannot be compiled."""
    return _generator


def get_state() -> dict[str, np.ndarray[Any, Any]]:
    """A snapshot of both streams, for `set_state`."""
    state = _generator.bit_generator.state
    words = [*state["state"]["state"], state["has_uint32"], state["uinteger"]]
    return {"generator": np.array(words, np.uint64), "counter": np.array(_counter.numpy())}


def set_state(state: Mapping[str, Any]) -> None:
    """Go on from where `get_state` was called. A state that does not fit changes nothing."""
    given = {name: np.array(value) for name, value in state.items()}
    found, due = (
        {name: f"{x.dtype}{list(x.shape)}" for name, x in arrays.items()}
        for arrays in (given, get_state())
    )
    if found != due:
        raise ValueError(f"a random state holds {due}, but this one holds {found}")
    words = given["generator"]
    _generator.bit_generator.state = {
        "bit_generator": "SFC64",
        "state": {"state": words[:4]},
        "has_uint32": int(words[4]),
        "uinteger": int(words[5]),
    }
    _counter.assign(given["counter"])


def _mix(h: Array) -> Array:
    """A bijection in which each bit of `h` flips each bit of the result half of the time.

    The shifts and multipliers are those of Chris Wellons's hash `lowbias32`.
    """
    h = (h ^ (h >> 16)) * np.uint32(0x7FEB352D)
    h = (h ^ (h >> 15)) * np.uint32(0x846CA68B)
    return h ^ (h >> 16)


def _bits(shape: Shape) -> Array:
    """32 random bits an entry: a hash of the entry's position and of the counter."""
    if min(shape, default=0) < 0 or math.prod(shape) > 2**32:
        raise ValueError(f"one draw gives from 0 to 2³² numbers, but the size is {shape}")
    counter = detached(_counter) + np.array(_STRIDES, np.uint32)
    _counter.assign(counter)
    positions = np.arange(math.prod(shape), dtype=np.uint32)
    return _mix(_mix(positions ^ counter[0]) + counter[1]).reshape(shape)


def _unit(shape: Shape, dtype: Any) -> Array:
    """Uniform on [0, 1), with as many random bits as the dtype can hold."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"random floats are float32 or float64, not {np.dtype(dtype)}")
    u = (_bits(shape) >> 8).astype(np.int32).astype(dtype) * 2.0**-24
    if np.dtype(dtype) == np.float64:
        u = u + (_bits(shape) >> 3).astype(np.int32).astype(dtype) * 2.0**-53
    return u


def _shape(size: Any, *parameters: Array) -> Shape:
    shapes = [np.shape(p) for p in parameters]
    shape = np.broadcast_shapes(*shapes) if size is None else as_shape(size)
    if any(shapes) and np.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shapes {shapes} do not fit the size {shape}")
    return shape


def uniform(
    low: Array = 0.0, high: Array = 1.0, size: Any = None, dtype: Any = np.float32
) -> Array:
    """Numbers spread evenly from `low` to `high`."""
    low, high = operand(low), operand(high)
    return low + (high - low) * _unit(_shape(size, low, high), dtype)


def normal(
    loc: Array = 0.0, scale: Array = 1.0, size: Any = None, dtype: Any = np.float32
) -> Array:
    """Gaussian numbers, by the Box-Muller transform. Gradients reach `loc` and `scale`."""
    loc, scale = operand(loc), operand(scale)
    shape = _shape(size, loc, scale)
    radius = np.sqrt(-2 * np.log(1 - _unit(shape, dtype)))
    return loc + scale * (radius * np.cos(2 * math.pi * _unit(shape, dtype)))


def integers(low: int, high: int | None = None, size: Any = None) -> Array:
    """Integers from `low` up to but not including `high`; given one bound, from 0 up to it."""
    low, high = map(operator.index, (0, low) if high is None else (low, high))
    if not 0 < high - low <= 2**32:
        raise ValueError(f"the range must hold from 1 to 2³² integers, but is [{low}, {high})")
    # The span times a fraction of 64 bits. With 32, some integers would be visibly likelier.
    upper, lower = (_bits(_shape(size)).astype(np.uint64) * (high - low) for _ in range(2))
    return ((upper + (lower >> 32)) >> 32).astype(np.int64) + low


def bernoulli(p: Array = 0.5, size: Any = None) -> Array:
    """Booleans, each true with probability `p`."""
    p = operand(p)
    require(
        np.logical_and(p >= 0, p <= 1),
        lambda: ValueError(f"a probability lies between 0 and 1, but got {p}"),
    )
    return _unit(_shape(size, p), np.float32) < p
