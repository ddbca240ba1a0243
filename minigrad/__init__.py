"""minigrad: a readable autograd engine on NumPy."""

from importlib import import_module
from typing import Any

from minigrad import ops
from minigrad.core import OPERATIONS, no_grad
from minigrad.tensor import Tensor
from minigrad.transforms import grad, value_and_grad, vjp

__all__ = ["Tensor", "grad", "no_grad", "ops", "value_and_grad", "vjp"]

# Loaded on first use, so that `import minigrad` costs little more than NumPy.
_PACKAGES = {"data", "distributed", "nn", "optim", "random", "testing", "viz"}
_HOMES = {
    "detect_anomaly": "viz",
    "draw": "viz",
    "fit": "training",
    "gradcheck": "gradient_check",
    "jit": "compiler",
    "load": "training",
    "save": "training",
    "seed": "random",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"minigrad.{name}")
    if name in _HOMES:
        found = getattr(import_module(f"minigrad.{_HOMES[name]}"), name)
    elif name in OPERATIONS:
        found = OPERATIONS[name]
    else:
        raise AttributeError(f"module 'minigrad' has no attribute {name!r}")
    globals()[name] = found
    return found
