"""Losses as modules, which remember their options; and what a loss's mean is taken over."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core import Array, asarray
from minigrad.nn import distances, entropies
from minigrad.nn.module import Module
from minigrad.ops.activations import floating
from minigrad.tensor import Tensor, detached


def _buffer(weight: Any) -> Tensor | None:
    return None if weight is None else Tensor(detached(floating(weight)))


class MSELoss(Module):
    """`mse_loss` as a module."""

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction

    def forward(self, output: Array, target: Array) -> Array:
        return distances.mse_loss(output, target, reduction=self.reduction)


class L1Loss(Module):
    """`l1_loss` as a module."""

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction

    def forward(self, output: Array, target: Array) -> Array:
        return distances.l1_loss(output, target, reduction=self.reduction)


class HuberLoss(Module):
    """`huber_loss` as a module."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self.reduction, self.delta = reduction, delta

    def forward(self, output: Array, target: Array) -> Array:
        return distances.huber_loss(output, target, self.reduction, self.delta)


class SmoothL1Loss(Module):
    """`smooth_l1_loss` as a module."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self.reduction, self.beta = reduction, beta

    def forward(self, output: Array, target: Array) -> Array:
        return distances.smooth_l1_loss(output, target, reduction=self.reduction, beta=self.beta)


class BCEWithLogitsLoss(Module):
    """`binary_cross_entropy_with_logits` as a module."""

    def __init__(
        self, weight: Array = None, *, reduction: str = "mean", pos_weight: Array = None
    ) -> None:
        self.weight, self.pos_weight = _buffer(weight), _buffer(pos_weight)
        self.reduction = reduction

    def forward(self, logits: Array, target: Array) -> Array:
        return entropies.binary_cross_entropy_with_logits(
            logits, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class _LabelLoss(Module):
    def __init__(
        self, weight: Array = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        self.weight, self.ignore_index, self.reduction = _buffer(weight), ignore_index, reduction

    def denominator(self, labels: Array) -> Array:
        """What the mean over these labels is divided by."""
        return _total_weight(labels, self.weight, self.ignore_index)


class NLLLoss(_LabelLoss):
    """`nll_loss` as a module."""

    def forward(self, scores: Array, labels: Array) -> Array:
        return entropies.nll_loss(
            scores, labels, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_LabelLoss):
    """`cross_entropy` as a module."""

    def __init__(
        self,
        weight: Array = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        axis: int | None = None,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        self.label_smoothing, self.axis = label_smoothing, axis

    def forward(self, logits: Array, labels: Array) -> Array:
        return entropies.cross_entropy(
            logits,
            labels,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
            axis=self.axis,
        )


def _total_weight(labels: Array, weight: Array, ignore_index: int) -> Array:
    labels = detached(asarray(labels))
    if labels.dtype.kind == "f":
        return len(labels)
    labels = labels.astype(np.int64, copy=False)[..., None]
    counts = labels != ignore_index
    if weight is None:
        return counts.sum()
    weight = detached(floating(weight))
    return (((labels == np.arange(len(weight))) & counts) * weight).sum()


def loss_weight(loss: Callable[..., Array], targets: Array) -> Array:
    """What a batch's mean loss weighs when it is averaged with those of other batches.

    That is the number of rows, or for `cross_entropy` and `nll_loss` the total weight of the labels
    that count, which may be 0. A loss of your own can have a method `denominator(targets)`.
    """
    options: dict[str, Any] = {}
    while isinstance(loss, functools.partial) and not hasattr(loss, "denominator"):
        options, loss = loss.keywords | options, loss.func
    reduction = options.get("reduction", getattr(loss, "reduction", "mean"))
    if reduction in ("sum", "none"):
        raise ValueError(
            f"batches can be averaged only if the loss is a mean, but it has {reduction=}; use "
            "reduction='mean' and scale the learning rate"
        )
    if loss is entropies.cross_entropy or loss is entropies.nll_loss:
        return _total_weight(targets, options.get("weight"), options.get("ignore_index", -100))
    return loss.denominator(targets) if hasattr(loss, "denominator") else len(targets)
