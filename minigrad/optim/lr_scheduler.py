"""Learning-rate schedules, with PyTorch's names and arguments.

A schedule is a formula for the rate at step t. Its count and the rates are tensors, so `step()`
may run inside a compiled function or outside it, and causes no new compilation either way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import Array, asarray, hints
from minigrad.optim.base import Optimizer
from minigrad.tensor import Tensor, detached

Factor: TypeAlias = Callable[[Any], Any]


@hints.hinting(
    "a schedule",
    {name: f"optimizer.{name}, which covers it" for name in ("state_dict", "load_state_dict")},
)
class LRScheduler:
    """The base of all schedules. A subclass defines `rate`, and sets its attributes first."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.groups = optimizer.param_groups
        rates = [group["lr"] for group in self.groups]
        if optimizer.schedules:
            first = optimizer.schedules[0].state["base"].tolist()
            rates = [lr if self._starts_from(lr) else old for lr, old in zip(rates, first)]
        self.state = {"t": Tensor(-1), "base": Tensor(rates), "last": Tensor(rates)}
        self.step()
        optimizer.schedules.append(self)

    def rate(self, base: Array, t: Array) -> Array:
        """The learning rates after t steps, given those at the start."""
        raise NotImplementedError(f"{type(self).__name__} must define rate(self, base, t)")

    def step(self) -> None:
        """Move on by one: an epoch or a batch, whichever the schedule's lengths count."""
        t, base, last = (detached(self.state[name]) for name in ("t", "base", "last"))
        rates = self._rates(base, t + 1)
        for k, group in enumerate(self.groups):
            group["lr"] = self._moved(detached(group.rate), last[k], rates[k])
        self.state["t"].assign(t + 1)
        self.state["last"].assign(rates)

    def _starts_from(self, lr: float) -> bool:
        """Is a rate that another schedule may have left a fit base? If not, the first one is."""
        return lr != 0

    def _rates(self, base: Array, t: Array) -> Array:
        return np.broadcast_to(self.rate(base, t), base.shape).astype(np.float64)

    def _moved(self, lr: Array, last: Array, new: Array) -> Array:
        """If the user or another schedule has scaled the rate since, it stays scaled."""
        return new * np.where(last == 0, 1.0, lr / np.where(last == 0, 1.0, last))

    def take_in(self, lr: float) -> None:
        """Follow one more group, which has this rate now."""
        base = np.append(self.state["base"].numpy(), lr)
        self.state["base"].assign(base)
        self.state["last"].assign(self._rates(base, self.state["t"].numpy()[()]))

    def get_last_lr(self) -> list[float]:
        """The learning rate of each group."""
        return [group["lr"] for group in self.groups]

    @property
    def last_epoch(self) -> int:
        """How often `step()` has been called."""
        return int(self.state["t"])


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = _length("step_size", step_size), _factor("gamma", gamma)
        super().__init__(optimizer)

    def rate(self, base: Array, t: Array) -> Array:
        return base * self.gamma ** np.floor(t / self.step_size)


class ExponentialLR(StepLR):
    """Multiply the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: Sequence[int], gamma: float = 0.1) -> None:
        self.milestones, self.gamma = tuple(milestones), _factor("gamma", gamma)
        super().__init__(optimizer)

    def rate(self, base: Array, t: Array) -> Array:
        return base * self.gamma ** sum(1.0 * (t >= milestone) for milestone in self.milestones)


class CosineAnnealingLR(LRScheduler):
    """Fall to `eta_min` in `T_max` steps, along half a wave of a cosine."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = _length("T_max", T_max), _factor("eta_min", eta_min)
        super().__init__(optimizer)

    def rate(self, base: Array, t: Array) -> Array:
        return self.eta_min + (base - self.eta_min) * (1 + np.cos(math.pi * (t / self.T_max))) / 2

    def _starts_from(self, lr: float) -> bool:
        return lr not in (0, self.eta_min)

    def _moved(self, lr: Array, last: Array, new: Array) -> Array:
        floor = self.eta_min  # only what lies above it is scaled
        return floor + super()._moved(lr - floor, last - floor, new - floor)


class LinearLR(LRScheduler):
    """A warm-up: a factor on the rate goes from `start_factor` to `end_factor`, and stays there."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        self.start_factor = _factor("start_factor", start_factor)
        self.end_factor = _factor("end_factor", end_factor)
        self.total_iters = _length("total_iters", total_iters)
        super().__init__(optimizer)

    def rate(self, base: Array, t: Array) -> Array:
        done = np.minimum(t / self.total_iters, 1.0)
        return base * ((1 - done) * self.start_factor + done * self.end_factor)


class LambdaLR(LRScheduler):
    """Set the rate to the first one times `lr_lambda(t)`: a function, or one for each group.

    Inside `jit`, write it with NumPy's functions.
    """

    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor]) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer)

    def rate(self, base: Array, t: Array) -> Array:
        t = int(t) if isinstance(t, np.integer) else t
        if callable(self.lr_lambda):
            return base * self.lr_lambda(t)
        if len(self.lr_lambda) != len(base):
            raise ValueError(f"{len(base)} groups need as many functions, or else a single one")
        return base * asarray([factor(t) for factor in self.lr_lambda])

    def _starts_from(self, lr: float) -> bool:
        return False

    def _moved(self, lr: Array, last: Array, new: Array) -> Array:
        return new


class SequentialLR(LRScheduler):
    """One schedule after another, such as a warm-up and a cosine. Each counts from its start."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        if len(milestones) != len(schedulers) - 1 or any(a >= b for a, b in pairwise(milestones)):
            raise ValueError(
                f"{len(schedulers)} schedules need {len(schedulers) - 1} rising milestones, "
                f"got {list(milestones)}"
            )
        if any(part not in optimizer.schedules for part in schedulers):
            raise ValueError("each schedule must belong to this optimizer, and to one sequence")
        self.schedulers, self.milestones = tuple(schedulers), tuple(milestones)
        # Each part set the rate when it was made. Undo that, and take their place.
        oldest = min(schedulers, key=optimizer.schedules.index)
        for group, base in zip(optimizer.param_groups, oldest.state["base"].numpy()):
            group["lr"] = base
        optimizer.schedules[:] = [s for s in optimizer.schedules if s not in schedulers]
        super().__init__(optimizer)

    def rate(self, base: Array, t: Array) -> Array:
        rate = self.schedulers[0].rate(base, t)
        for start, part in zip(self.milestones, self.schedulers[1:]):
            rate = np.where(t >= start, part.rate(base, np.maximum(t - start, 0)), rate)
        return rate


def _length(name: str, steps: int) -> int:
    if not steps > 0:
        raise ValueError(f"{name} must be positive, got {steps!r}")
    return steps


def _factor(name: str, factor: float) -> float:
    if not 0 <= factor < math.inf:
        raise ValueError(f"{name} must be finite and not negative, got {factor!r}")
    return float(factor)
