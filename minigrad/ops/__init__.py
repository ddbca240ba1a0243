"""The operations. Each takes NumPy arrays or tensors, and returns the same kind.

Importing a module here registers its operations.
"""

from minigrad.ops import (
    activations,
    checks,
    elementwise,
    erf,
    incomplete,
    indexing,
    moments,
    products,
    reductions,
    routines,
    shapes,
    sparse,
    special,
)

__all__ = [
    "activations",
    "checks",
    "elementwise",
    "erf",
    "incomplete",
    "indexing",
    "moments",
    "products",
    "reductions",
    "routines",
    "shapes",
    "sparse",
    "special",
]
