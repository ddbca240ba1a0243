"""The layers and losses as functions, for `from minigrad.nn import functional as F`."""

from typing import TYPE_CHECKING

from minigrad.core import hints
from minigrad.nn.activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    silu,
    softmax,
    softplus,
)
from minigrad.nn.convolution import conv1d, conv2d
from minigrad.nn.dense import embedding, linear
from minigrad.nn.distances import huber_loss, l1_loss, mse_loss, quadratic_cost, smooth_l1_loss
from minigrad.nn.entropies import binary_cross_entropy_with_logits, cross_entropy, nll_loss
from minigrad.nn.multihead import attention, scaled_dot_product_attention
from minigrad.nn.noise import dropout, dropout2d
from minigrad.nn.normalization import batch_norm, layer_norm
from minigrad.nn.pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from minigrad.ops.activations import sigmoid
from minigrad.ops.elementwise import tanh

__all__ = [
    "attention",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "huber_loss",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "quadratic_cost",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name):
        hints.missing(f"module {__name__!r}", name, hints.LAYERS)
