"""`Tensor`. Start with handle.py; the other files make it behave like a NumPy array."""

from minigrad.tensor import views
from minigrad.tensor.handle import TAPE, Reverse, Tensor, as_tensor, detached, wrap
from minigrad.tensor.protocols import carries_gradient

__all__ = [
    "TAPE",
    "Reverse",
    "Tensor",
    "as_tensor",
    "carries_gradient",
    "detached",
    "views",
    "wrap",
]
