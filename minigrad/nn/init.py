"""Initial values for parameters. A function with a trailing _ refills a tensor and returns it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.nn.arguments import one_of
from minigrad.random import generator
from minigrad.tensor import Tensor


def parameter(shape: tuple[int, ...], dtype: Any, value: float = 0.0) -> Tensor:
    """A new parameter with one value throughout; float32 unless a dtype is given."""
    return Tensor(np.full(shape, value, np.float32 if dtype is None else dtype), requires_grad=True)


def scaled(shape: tuple[int, ...], dtype: Any, fan_in: int) -> Tensor:
    """A new parameter, uniform within ±1/√fan_in, so that wide layers do not saturate."""
    return uniform_(parameter(shape, dtype), -(fan_in**-0.5), fan_in**-0.5)


def _fill(tensor: Tensor, values: Any) -> Tensor:
    tensor.data = np.asarray(values, tensor.dtype)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value throughout."""
    return _fill(tensor, np.full(tensor.shape, val))


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform from `a` to `b`."""
    return _fill(tensor, generator().uniform(a, b, tensor.shape))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Gaussian."""
    return _fill(tensor, generator().normal(mean, std, tensor.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """How much to scale weights to make up for an activation. `param` is a leaky ReLU's slope."""
    slope = 0.01 if param is None else param
    gains = dict.fromkeys(["linear", "conv1d", "conv2d", "sigmoid"], 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    one_of("nonlinearity", nonlinearity, *gains)
    return gains[nonlinearity]


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(f"a weight has two axes or more, but this has shape {tensor.shape}")
    outputs, inputs, *kernel = tensor.shape
    return {"fan_in": inputs * math.prod(kernel), "fan_out": outputs * math.prod(kernel)}


def _xavier(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    one_of("mode", mode, "fan_in", "fan_out")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode])


def _uniform_with(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with variance 2 · gain² / (fan_in + fan_out)."""
    return _uniform_with(tensor, _xavier(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Gaussian, with variance 2 · gain² / (fan_in + fan_out)."""
    return normal_(tensor, 0, _xavier(tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform, with variance gain² / fan."""
    return _uniform_with(tensor, _kaiming(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Gaussian, with variance gain² / fan."""
    return normal_(tensor, 0, _kaiming(tensor, a, mode, nonlinearity))
