"""Layers and losses, with PyTorch's names, defaults and layouts: as classes and as functions."""

from typing import TYPE_CHECKING

from minigrad.core import hints
from minigrad.nn import functional, init
from minigrad.nn.activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from minigrad.nn.containers import Identity, ModuleDict, ModuleList, Sequential
from minigrad.nn.convolution import Conv1d, Conv2d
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
from minigrad.nn.dense import Embedding, Flatten, Linear, Unflatten
from minigrad.nn.functional import *  # noqa: F403
from minigrad.nn.module import Module, Parameter
from minigrad.nn.multihead import MultiheadAttention
from minigrad.nn.noise import Dropout, Dropout2d
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from minigrad.nn.pooling import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from minigrad.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "AvgPool1d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2d",
    "Embedding",
    "Flatten",
    "GRUCell",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "MultiheadAttention",
    "NLLLoss",
    "Parameter",
    "RNNCell",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Tanh",
    "Unflatten",
    "functional",
    "init",
    "loss_weight",
]
__all__ += functional.__all__

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name):
        hints.missing(f"module {__name__!r}", name, hints.LAYERS)
