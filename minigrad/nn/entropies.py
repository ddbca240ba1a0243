"""Losses on probabilities: the cross-entropies. By default each is a mean over the batch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core import Array, Shape, apply, asarray, innermost, mode, times
from minigrad.nn.arguments import fraction, like, shaped
from minigrad.nn.fused import Fused
from minigrad.nn.losses import as_real, divisor_of, paired, reduced
from minigrad.ops.activations import log_normalized, normalized, sigmoid, softplus
from minigrad.ops.checks import require
from minigrad.ops.elementwise import gate, where
from minigrad.ops.kernels import within
from minigrad.ops.reductions import restore_axes, summed
from minigrad.ops.routines.common import along
from minigrad.tensor import detached


def _expectation(p: Array, surprise: Array) -> Array:
    """p · surprise, where what never happens costs nothing even if its surprise is infinite."""
    with np.errstate(invalid="ignore"):
        return times(p, surprise)


def _check_probabilities(p: Array) -> None:
    require(
        abs(p - 0.5) <= 0.5 + 1e-5,  # a mixture of probabilities can overshoot by a rounding
        lambda: ValueError(
            "target probabilities lie between 0 and 1, but these run from "
            f"{innermost(p).min()} to {innermost(p).max()}"
        ),
    )


def _broadcasting(weight: Any, x: Array, name: str) -> Array:
    weight = like(weight, x)
    if weight.ndim > x.ndim or any(
        m not in (1, n) for m, n in zip(weight.shape[::-1], x.shape[::-1])
    ):
        raise ValueError(f"{name} has shape {weight.shape}, which does not broadcast to {x.shape}")
    return weight


def _binary_entropy(z: Array, yes: Array, no: Array) -> Array:
    """−ln σ(±z) = max(∓z, 0) + ln(1 + exp(−|z|)), in which nothing overflows."""
    ramps = _expectation(yes, within(-z, 0, np.inf)) + _expectation(no, within(z, 0, np.inf))
    return ramps + (yes + no) * np.log1p(np.exp(-abs(z)))


_binary = Fused(
    "binary_cross_entropy",
    _binary_entropy,
    lambda careful, g, c, z, yes, no: times(g, (yes + no) * sigmoid(z) - yes, careful),
    lambda careful, g, c, z, yes, no: times(g, softplus(-z), careful),
    lambda careful, g, c, z, yes, no: times(g, softplus(z), careful),
)
"""−yes · ln σ(z) − no · ln(1 − σ(z)), for three arrays of one shape."""


def binary_cross_entropy_with_logits(
    logits: Array,
    target: Array,
    weight: Array = None,
    *,
    reduction: str = "mean",
    pos_weight: Array = None,
) -> Array:
    """−y ln σ(z) − (1 − y) ln(1 − σ(z)), averaged over all entries, and exact for large z.

    `weight` scales each entry's loss, and `pos_weight` its first term.
    """
    z, y = paired(logits, target)
    _check_probabilities(y)
    yes = y if pos_weight is None else y * _broadcasting(pos_weight, z, "pos_weight")
    losses = _binary(z, yes, 1 - y)
    if weight is not None:
        losses = _expectation(_broadcasting(weight, z, "weight"), losses)
    return reduced(losses, reduction)


def _cross_entropy(z: Array, p: Array, axis: Shape, over: Shape) -> Array:
    return 0 - summed(_expectation(p, log_normalized(z, axis=axis)), axis=over, keepdims=False)


def _logits_rule(
    careful: bool, g: Array, c: Array, z: Array, p: Array, axis: Shape, over: Shape
) -> Array:
    """softmax(z) − p, for targets that sum to 1. Weighted or ignored ones have another mass."""
    mass = summed(p, axis=axis, keepdims=True)
    error = times(mass, normalized(z, axis=axis), careful) - p
    return times(restore_axes(g, z, over), error, careful)


def _targets_rule(
    careful: bool, g: Array, c: Array, z: Array, p: Array, axis: Shape, over: Shape
) -> Array:
    return times(restore_axes(-g, z, over), log_normalized(z, axis=axis), careful)


_entropy = Fused("cross_entropy", _cross_entropy, _logits_rule, _targets_rule)
"""−Σ p ln softmax(z): the softmax runs along `axis`, and the sum along the axes `over`."""


def _label_entropy(z: Array, labels: Array, divisor: int) -> Array:
    return (0 - log_normalized(z, axis=(1,))[np.arange(len(z)), labels].sum()) / divisor


def _label_rule(careful: bool, g: Array, c: Array, z: Array, labels: Array, divisor: int) -> Array:
    named = labels[:, None] == np.arange(z.shape[1])
    return times(g / divisor, normalized(z, axis=(1,)) - named, careful)


_labelled = Fused("cross_entropy", _label_entropy, _label_rule)
"""The commonest case, one label to a row, in which the others need not be looked at."""


def _are_plain_labels(labels: Array, z: Array, ignore_index: int) -> bool:
    """Does each row of `z` have one label that counts? Under `jit` we may not look."""
    if mode.get().trace or type(labels := detached(labels)) is not np.ndarray or z.ndim != 2:
        return False
    rows, classes = z.shape
    fits = labels.shape == (rows,) and labels.dtype.kind in "iu" and not 0 <= ignore_index < classes
    return bool(fits and rows and labels.astype(np.uint64).max() < classes)  # −1 becomes huge


def _one_hot(labels: Array, shape: Shape, axis: int, ignore_index: int) -> tuple[Array, Array]:
    """Which class each label names, in the given shape, and which labels count."""
    classes, due = shape[axis], shape[:axis] + shape[axis + 1 :]
    if labels.dtype.kind not in "biu" or labels.shape != due:
        kind = TypeError if labels.shape == due else ValueError
        raise kind(
            f"scores of shape {shape}, with {classes} classes on axis {axis}, need integer labels "
            f"of shape {due} or float probabilities of shape {shape}, but got {labels.dtype} of "
            f"shape {labels.shape}"
        )
    labels = labels.astype(np.int64, copy=False).reshape(*shape[:axis], 1, *shape[axis + 1 :])
    counts = labels != ignore_index
    valid = ((labels >= 0) & (labels < classes)) | ~counts
    require(
        valid,
        lambda: ValueError(
            f"labels of {classes} classes run from 0 to {classes - 1}, but got "
            f"{innermost(labels)[~innermost(valid)][0]}"
        ),
    )
    # A comparison fuses with its neighbours when compiled, which looking up by index would not.
    named = labels == along(np.arange(classes), axis, len(shape))
    return named & counts if 0 <= ignore_index < classes else named, counts


def _targets(
    z: Array,
    labels: Array,
    axis: int,
    weight: Array,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Array:
    """How much each entry of −ln softmax(z) adds to the loss."""
    labels, shape = asarray(labels), z.shape
    total = divisor_of(math.prod(shape[:axis] + shape[axis + 1 :]), reduction)
    if weight is not None:
        weight = like(weight, z)
        shaped((shape[axis],), weight=weight)
        weight = along(weight, axis, len(shape))
    if labels.dtype.kind == "f" and labels.shape == shape:
        p, counts = like(labels, z), np.True_
        _check_probabilities(p)
    else:
        named, counts = _one_hot(labels, shape, axis, ignore_index)
        p = named.astype(z.dtype)
        if reduction == "mean":
            mass = (counts.astype(z.dtype) if weight is None else p * weight).sum()
            total = where(mass == 0, 1, mass)  # nothing counts, and the loss is 0
    if smoothing:
        p = gate(p * (1 - smoothing) + smoothing / shape[axis], counts)
    return (p if weight is None else p * weight) / total


def _class_axis(z: Array, axis: int | None) -> int:
    if not z.ndim:
        raise ValueError("the scores need an axis of classes, but are a single number")
    return min(1, z.ndim - 1) if axis is None else normalize_axis_index(axis, z.ndim)


def cross_entropy(
    logits: Array,
    labels: Array,
    weight: Array = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    axis: int | None = None,
) -> Array:
    """−ln softmax(logits)[label], averaged over the labels.

    Args:
        logits: scores of shape (classes,), (n, classes) or (n, classes, ...).
        labels: integers in that shape without the classes, or probabilities in that very shape.
        weight: one for each class. The mean over labels is then divided by their total weight.
        ignore_index: a label that does not count. If no label counts, the loss is 0.
        reduction: "mean", "sum" or "none".
        label_smoothing: the share of each target that is spread evenly over all classes.
        axis: where the classes are, if not on axis 1; -1 suits (batch, time, classes).
    """
    fraction(label_smoothing=label_smoothing)
    z = as_real(logits)
    k = _class_axis(z, axis)
    if z.shape[k] == 1:
        raise ValueError(
            f"logits of shape {z.shape} have one class, so the loss would always be 0; use "
            "binary_cross_entropy_with_logits, or give each class an output"
        )
    usual = k == 1 and weight is None and not label_smoothing and reduction != "none"
    if usual and _are_plain_labels(labels := asarray(labels), z, ignore_index):
        return apply(_labelled, (z, labels), {"divisor": divisor_of(len(z), reduction)})
    p = _targets(z, labels, k, weight, ignore_index, reduction, float(label_smoothing))
    return _entropy(z, p, axis=(k,), over=(k,) if reduction == "none" else tuple(range(z.ndim)))


def nll_loss(
    log_probabilities: Array,
    labels: Array,
    weight: Array = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Array:
    """The negative log-likelihood: `cross_entropy` for outputs that `log_softmax` has made."""
    z = as_real(log_probabilities)
    k = _class_axis(z, None)
    losses = _expectation(_targets(z, labels, k, weight, ignore_index, reduction, 0), -z)
    return losses.sum(k if reduction == "none" else None)
