"""Layers and losses, with PyTorch's names, defaults and layouts: as classes and as functions."""

from minigrad.nn import init
from minigrad.nn.activations import ReLU, Sigmoid, Tanh
from minigrad.nn.containers import Identity, ModuleDict, ModuleList, Sequential
from minigrad.nn.criteria import (
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
    loss_weight,
)
from minigrad.nn.dense import Embedding, Flatten, Linear, Unflatten, embedding, linear
from minigrad.nn.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    l1_loss,
    mse_loss,
    nll_loss,
    quadratic_cost,
    smooth_l1_loss,
)
from minigrad.nn.module import Module, Parameter
from minigrad.ops.activations import relu, sigmoid, softplus
from minigrad.ops.elementwise import tanh

__all__ = [
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "Embedding",
    "Flatten",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "Linear",
    "MSELoss",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "SmoothL1Loss",
    "Tanh",
    "Unflatten",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "embedding",
    "huber_loss",
    "init",
    "l1_loss",
    "linear",
    "loss_weight",
    "mse_loss",
    "nll_loss",
    "quadratic_cost",
    "relu",
    "sigmoid",
    "smooth_l1_loss",
    "softplus",
    "tanh",
]
