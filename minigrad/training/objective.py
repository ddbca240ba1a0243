"""A model and its loss, and what a rehearsal on a few samples shows of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from minigrad import nn, random
from minigrad.autodiff import ancestors
from minigrad.core import Array, no_grad
from minigrad.optim import Optimizer
from minigrad.tensor import Tensor, detached
from minigrad.training.feeds import Pair, cut

_REFUSALS = (ValueError, TypeError, IndexError)


class Objective(NamedTuple):
    """The cost of a batch as a mean and its weight, so that batches can be averaged."""

    model: Callable[..., Any]
    loss: Callable[..., Any]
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


def modules_of(model: Any) -> list[nn.Module]:
    """The modules in a model. A plain function shows none."""
    return list(model.modules()) if isinstance(model, nn.Module) else []


@contextmanager
def modes_kept(model: Any) -> Iterator[None]:
    """A block after which each module is back in the mode, training or not, that it was in."""
    modes = [(module, module.training) for module in modules_of(model)]
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """A block that runs the model and leaves no mark on its buffers, nor on the random numbers."""
    state = random.get_state()
    buffers = [(t, detached(t)) for t in model.buffers()] if isinstance(model, nn.Module) else []
    try:
        with modes_kept(model):
            if isinstance(model, nn.Module):
                model.eval()
            yield
    finally:
        random.set_state(state)
        for buffer, value in buffers:
            buffer.assign(value)


def try_out(model: Any, loss: Any, sample: Pair, role: str = "") -> Any:
    """The cost of some samples, or an error that says which side does not fit."""
    x, y = sample
    with evaluating(model), np.errstate(all="ignore"):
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
    """Check that training can work, and find out how the costs of batches combine."""
    cost = try_out(model, loss, sample)
    if not cost.node or {w.node for w in optimizer.parameters}.isdisjoint(ancestors(cost.node)):
        raise ValueError(
            "the cost depends on none of the optimizer's parameters; was the optimizer made for "
            "another model, are they all frozen, or is this under no_grad?"
        )
    try:
        nn.loss_weight(loss, sample[1])
        objective = Objective(model, loss, weighted=True)
    except ValueError:
        objective = Objective(model, loss)
    for candidate in objective, Objective(model, loss, summed=True):
        if _adds_up(candidate, sample):
            return candidate
    declared = getattr(loss, "func", loss)
    known = hasattr(loss, "denominator") or declared.__module__.startswith("minigrad.nn")
    if optimizer.team.size > 1 and not (known and objective.weighted):
        raise ValueError(
            "the ranks cannot share a batch, because its cost is neither the mean nor the sum of "
            "its rows' costs; if it is a mean over something else, give the loss a method "
            "denominator(targets)"
        )
    return objective._replace(divisible=False)


def _adds_up(objective: Objective, sample: Pair) -> bool:
    """Do the costs of the parts of a sample average to its own? A root mean square's do not."""

    def total(x: Array, y: Array) -> float:
        cost, weight = objective.cost(objective.outputs(x), y)
        return float(cost.item() * weight)

    rows = len(sample[0])
    if rows == 1:
        sample, rows = [np.concatenate([a, a]) for a in sample], 2
    try:
        with evaluating(objective.model), no_grad(), np.errstate(all="ignore"):
            whole, parts = total(*sample), [total(*part) for part in cut(sample, -(-rows // 5))]
    except _REFUSALS:  # it works only on batches of one size
        return False
    return not math.isfinite(whole) or abs(whole - sum(parts)) <= 2e-5 * sum(map(abs, parts))


def uses_batch_statistics(model: Any) -> bool:
    """Batch normalisation ties the rows together in training, where a rehearsal cannot see it."""
    return any(m.training and hasattr(m, "running_mean") for m in modules_of(model))
