"""Functions that turn a function into another."""

from minigrad.transforms.custom import custom_vjp
from minigrad.transforms.forward import jvp
from minigrad.transforms.jacobians import hessian, hvp, jacobian
from minigrad.transforms.recompute import checkpoint
from minigrad.transforms.reverse import grad, value_and_grad, vjp
from minigrad.transforms.vectorize import vmap

__all__ = [
    "checkpoint",
    "custom_vjp",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]
