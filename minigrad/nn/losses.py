"""What all losses share: how they check their input, and how they take a mean."""

from __future__ import annotations

import numpy as np

from minigrad.core import Array, asarray
from minigrad.nn.arguments import like, one_of


def as_real(output: Array) -> Array:
    """A model's output as floats, of 32 bits at least: sums in float16 overflow too soon."""
    output = asarray(output)
    dtype = output.dtype
    if dtype.kind == "c":
        raise TypeError("a loss takes real numbers; give it abs(output - target) and zeros")
    if dtype.kind != "f":
        return output.astype(np.float64)
    return output if dtype.itemsize >= 4 else output.astype(np.float32)


def paired(output: Array, target: Array) -> tuple[Array, Array]:
    """Both in the output's dtype. Broadcasting would compare each output with every target."""
    output = as_real(output)
    target = like(target, output)
    if output.shape != target.shape:
        raise ValueError(
            f"the output has shape {output.shape}, but the target has {target.shape}; reshape one "
            "of them or, if the targets are class labels, one-hot encode them or use cross_entropy"
        )
    return output, target


def divisor_of(count: int, reduction: str) -> int:
    """What a sum of `count` terms is divided by."""
    if reduction != "mean":
        one_of("reduction", reduction, "mean", "sum", "none")
        return 1
    if not count:
        raise ValueError("the batch is empty, so the loss has no mean")
    return count


def reduced(losses: Array, reduction: str) -> Array:
    divisor = divisor_of(losses.size, reduction)
    return losses if reduction == "none" else losses.sum() / divisor
