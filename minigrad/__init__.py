"""minigrad: a readable autograd engine on NumPy."""

from importlib import import_module
from typing import Any

from minigrad import ops
from minigrad.core import no_grad
from minigrad.namespace import Namespace
from minigrad.tensor import Tensor
from minigrad.tensor.creation import (
    arange,
    array,
    asarray,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    identity,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)

__all__ = [
    "Tensor",
    "arange",
    "array",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "fft",
    "from_dlpack",
    "full",
    "full_like",
    "identity",
    "linalg",
    "linspace",
    "no_grad",
    "ones",
    "ones_like",
    "ops",
    "tensor",
    "zeros",
    "zeros_like",
]

tensor = array  # PyTorch's name. `from minigrad.tensor import ...` still finds the package.
_numpy, fft, linalg = Namespace(), Namespace("fft"), Namespace("linalg")

# Loaded on first use, so that `import minigrad` costs little more than NumPy.
_PACKAGES = {"data", "distributed", "nn", "optim", "random", "testing", "viz"}
_TRANSFORMS = ("grad", "value_and_grad", "vjp", "jvp", "jacobian", "hessian", "hvp", "vmap")
_HOMES = {
    **dict.fromkeys((*_TRANSFORMS, "checkpoint", "custom_vjp"), "transforms"),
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
    home = import_module(f"minigrad.{_HOMES[name]}") if name in _HOMES else _numpy
    globals()[name] = found = getattr(home, name)
    return found


def __dir__() -> list[str]:
    return sorted({*__all__, *_PACKAGES, *_HOMES, *dir(_numpy)})
