"""State dicts: copying named tensors out to NumPy arrays, and back in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from minigrad.tensor import Tensor, detached


class Unmatched(NamedTuple):
    """The names that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _by_name(named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, tensor in named:
        if tensors.setdefault(name, tensor) is not tensor:
            raise ValueError(f"two different tensors are both named {name}; rename one")
    return tensors


def snapshot(named: Iterable[tuple[str, Tensor]]) -> dict[str, np.ndarray[Any, Any]]:
    """Contiguous copies, since writers such as safetensors ignore an array's strides."""
    return {name: np.array(tensor.numpy(), order="C") for name, tensor in _by_name(named).items()}


def restore(
    named: Iterable[tuple[str, Tensor]], values: Mapping[str, Any], strict: bool
) -> Unmatched:
    """Assign the values, unless any is at fault. A tied tensor needs only one of its names."""
    tensors, faults = _by_name(named), []
    found: dict[Tensor, tuple[str, np.ndarray[Any, Any]]] = {}
    for name, tensor in tensors.items():
        if name in values:
            value = np.asarray(detached(values[name]))
            twin, first = found.setdefault(tensor, (name, value))
            if value.shape != tensor.shape:
                faults.append(f"{name} has shape {value.shape}, but needs {tensor.shape}")
            elif not np.can_cast(value.dtype, tensor.dtype, "same_kind"):
                faults.append(f"{name} holds {value.dtype}, but needs {tensor.dtype}")
            elif twin != name and not np.array_equal(first, value, equal_nan=True):
                faults.append(f"{name} is tied to {twin}, but their values differ")
    missing = [name for name, tensor in tensors.items() if tensor not in found]
    extra = [name for name in values if name not in tensors]
    if strict:
        faults += [f"{name} is missing" for name in missing]
        faults += [f"{name} is extra" for name in extra]
    if faults:
        raise ValueError("the state does not fit the module: " + "; ".join(faults))
    ready = {
        tensor: np.array(value, tensor.dtype, order="C") for tensor, (_, value) in found.items()
    }
    for tensor, value in ready.items():
        tensor.assign(value)
    return Unmatched(missing, extra)
