"""The compiled step of `fit`. It returns nothing, and keeps its books in tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler import jit
from minigrad.core import Array, asarray
from minigrad.optim import Optimizer
from minigrad.optim.clipping import gradients_of
from minigrad.optim.lr_scheduler import LRScheduler
from minigrad.tensor import Tensor, detached
from minigrad.training.objective import Objective


class Plan(NamedTuple):
    """All that a step depends on. A later call of `fit` with the same plan compiles nothing."""

    objective: Objective
    schedule: LRScheduler | None  # one that moves on at every step
    idle: frozenset[Tensor]  # the model's parameters that the optimizer does not have
    watched: frozenset[Tensor]  # those whose gradients are summed over the epoch


class Stepper:
    """`step` learns from one batch. For a larger one, `add` each chunk of it, and then `close`."""

    def __init__(self, optimizer: Optimizer, plan: Plan) -> None:
        self.optimizer, self.plan = optimizer, plan
        self.tally = Tensor(np.zeros(3))  # Σ weight · cost, Σ weight, steps with a finite sum
        self.chunks = Tensor(np.zeros(2))  # the first two, for the chunks added so far
        self.sums = {w: Tensor(np.zeros(w.shape, w.dtype)) for w in plan.watched}
        self.step, self.add, self.close = jit(self._step), jit(self._add), jit(self._close)

    @classmethod
    def of(cls, optimizer: Optimizer, plan: Plan) -> Stepper:
        """The one that the optimizer has kept, if it will do."""
        if optimizer.stepper is None or optimizer.stepper.plan != plan:
            optimizer.stepper = cls(optimizer, plan)
        return optimizer.stepper  # type: ignore[no-any-return]

    def reset(self) -> None:
        """Begin an epoch."""
        self.forget_gradients()
        for tensor in self.tally, self.chunks, *self.sums.values():
            tensor.assign(np.zeros(tensor.shape, tensor.dtype))

    def forget_gradients(self) -> None:
        """Done at the end of a step, this spares compiled code from ever storing them."""
        self.optimizer.zero_grad()
        for w in self.plan.idle:
            w.grad = None

    def _cost(self, x: Array, y: Array, borrowed: bool) -> tuple[Any, Array]:
        objective = self.plan.objective
        cost, weight = objective.cost(objective.outputs(x), y)
        return cost.reshape(()) if cost.shape else cost, 0 if borrowed else weight

    def _step(self, x: Array, y: Array, borrowed: bool = False) -> None:
        cost, weight = self._cost(x, y, borrowed)
        cost.backward()
        self._descend(detached(cost), weight)

    def _add(self, x: Array, y: Array, borrowed: bool = False) -> None:
        cost, weight = self._cost(x, y, borrowed)
        cost.backward(weight)
        weight = _double(weight)
        self.chunks.assign(detached(self.chunks) + np.stack([weight * detached(cost), weight]))

    def _close(self) -> None:
        total, weight = detached(self.chunks)
        self.chunks.assign(np.zeros(2))
        scale = 1 / np.where(weight == 0, 1.0, weight)
        for w, g in gradients_of(self.optimizer.parameters).items():
            w.grad = g * scale.astype(g.dtype)
        self._descend(total * scale, weight)

    def _descend(self, cost: Array, weight: Array) -> None:
        pooled = self.optimizer.pool(cost, weight)
        cost, weight, tally = _double(pooled.cost), _double(pooled.weight), detached(self.tally)
        finite = _double(abs(tally[0] + weight * cost) < np.inf)
        self.tally.assign(tally + np.stack([weight * cost, weight, finite]))

        if self.plan.objective.summed:
            whole = {w: g * weight.astype(g.dtype) for w, g in pooled.gradients.items()}
            pooled = pooled._replace(gradients=whole)
        for w, total in self.sums.items():
            if (g := pooled.gradients.get(w)) is not None:
                total.assign(detached(total) + g * weight.astype(g.dtype))

        self.optimizer.advance(pooled)
        self.forget_gradients()
        if self.plan.schedule is not None:
            self.plan.schedule.step()


def _double(x: Array) -> Array:
    return asarray(x).astype(np.float64)
