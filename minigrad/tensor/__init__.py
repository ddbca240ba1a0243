"""`Tensor`. Start with handle.py; the other files make it behave like a NumPy array."""

from minigrad.tensor import creation, views
from minigrad.tensor.escape import carries_gradient
from minigrad.tensor.handle import TAPE, Reverse, Tensor, as_tensor, detached, private, wrap

__all__ = [
    "TAPE",
    "Reverse",
    "Tensor",
    "as_tensor",
    "carries_gradient",
    "creation",
    "detached",
    "private",
    "views",
    "wrap",
]
