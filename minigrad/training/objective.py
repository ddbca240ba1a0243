"""A model and its loss, and what a rehearsal on a few samples shows of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad import nn
from minigrad.autodiff import ancestors
from minigrad.core import Array, no_grad
from minigrad.optim import Optimizer
from minigrad.tensor import Tensor
from minigrad.training.feeds import Pair, cut
from minigrad.training.modes import below, evaluating, modules_used

_REFUSALS = (ValueError, TypeError, IndexError)


class Objective(NamedTuple):
    """The cost of a batch as a mean and its weight, so that batches can be averaged."""

    model: Callable[..., Any]
    loss: Callable[..., Any]
    modules: tuple[nn.Module, ...]  # the outermost ones that those two use
    weighted: bool = False  # `nn.loss_weight` knows the weight, which is otherwise the rows
    summed: bool = False  # the loss is a sum over the rows
    divisible: bool = True  # the cost of a batch follows from those of its parts

    def outputs(self, x: Array) -> Any:
        """The model gets a copy, which it may write to. Compiled, the copy costs nothing."""
        return self.model(x.copy())

    def cost(self, outputs: Any, targets: Array) -> tuple[Any, Array]:
        """The mean and its weight."""
        cost = self.loss(outputs, targets.copy())
        weight = nn.loss_weight(self.loss, targets) if self.weighted else len(targets)
        return cost / weight if self.summed else cost, weight


def try_out(model: Any, loss: Any, sample: Pair, role: str = "") -> Any:
    """The cost of some samples, or an error that says which side does not fit."""
    x, y = sample
    with np.errstate(all="ignore"):
        try:
            outputs = model(x.copy())
        except _REFUSALS as error:
            given = f"{x.dtype} {role}inputs whose rows have shape {x.shape[1:]}"
            raise ValueError(f"the model cannot take {given}: {error}") from error
        try:
            cost = loss(outputs, y.copy())
        except _REFUSALS as error:
            raise ValueError(f"the loss cannot take these {role}targets: {error}") from error
    if not isinstance(cost, Tensor) or cost.size != 1:
        raise ValueError(
            "the loss must return one number, as a tensor that depends on the parameters, but "
            f"gave {type(cost).__name__} of shape {np.shape(cost)}"
        )
    return cost


def rehearse(model: Any, loss: Any, optimizer: Optimizer, sample: Pair) -> Objective:
    """Check on a batch that training can work, and find the modules that take part."""

    def run() -> None:
        node = try_out(model, loss, sample).node
        if not node or {w.node for w in optimizer.parameters}.isdisjoint(ancestors(node)):
            raise ValueError(
                "the cost depends on none of the optimizer's parameters; was the optimizer made "
                "for another model, are they all frozen, or is this under no_grad?"
            )

    known = [part for part in (model, loss) if isinstance(part, nn.Module)]
    return Objective(model, loss, modules_used(run, *known))


def classified(plain: Objective, sample: Pair, shared: bool) -> Objective:
    """The objective, knowing how the costs of batches combine. Ranks may have `shared` them."""
    loss = plain.loss
    try:
        nn.loss_weight(loss, sample[1])
        objective = plain._replace(weighted=True)
    except ValueError:
        objective = plain
    for candidate in objective, plain._replace(summed=True):
        if adds_up(candidate, sample):
            return candidate
    declared = getattr(loss, "func", loss)
    known = hasattr(loss, "denominator") or declared.__module__.startswith("minigrad.nn")
    if shared and not (known and objective.weighted):
        raise ValueError(
            "the ranks cannot share a batch, because its cost is neither the mean nor the sum of "
            "its rows' costs; if it is a mean over something else, give the loss a method "
            "denominator(targets)"
        )
    return objective._replace(divisible=False)


def adds_up(objective: Objective, sample: Pair) -> bool:
    """Do the costs of the parts of a sample average to its own? A root mean square's do not."""

    def total(x: Array, y: Array) -> float:
        cost, weight = objective.cost(objective.outputs(x), y)
        return float(cost.item() * weight)

    rows = len(sample[0])
    if rows == 1:
        sample, rows = [np.concatenate([a, a]) for a in sample], 2
    try:
        with evaluating(*objective.modules), no_grad(), np.errstate(all="ignore"):
            whole, parts = total(*sample), [total(*part) for part in cut(sample, -(-rows // 5))]
    except (*_REFUSALS, KeyError):  # it works only on batches of one size, or only in training
        return False
    return not math.isfinite(whole) or abs(whole - sum(parts)) <= 2e-5 * sum(map(abs, parts))


def uses_batch_statistics(objective: Objective) -> bool:
    """Batch normalisation ties the rows together in training, where a rehearsal cannot see it."""
    return any(m.training and hasattr(m, "running_mean") for m in below(objective.modules))
