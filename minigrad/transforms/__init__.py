"""Functions that turn a function into another."""

from minigrad.transforms.reverse import grad, value_and_grad, vjp

__all__ = ["grad", "value_and_grad", "vjp"]
