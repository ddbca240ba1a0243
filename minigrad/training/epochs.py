"""One pass over the data. A step can take microseconds, so all else is done once for a block."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.optim.batching import Block
from minigrad.training.feeds import Feed, Table, cast, cut
from minigrad.training.steps import Stepper


class Epochs:
    """Feeds a stepper, and stops a run that has diverged.

    Args:
        chunk: the rows that gradient descent takes at a time; None for all.
    """

    def __init__(self, stepper: Stepper, feed: Feed, chunk: int | None) -> None:
        self.stepper, self.optimizer = stepper, stepper.optimizer
        self.feed, self.chunk = feed, chunk
        self.infinite = self._count_infinite()  # a mask of −∞ can be a parameter

    def run(self, epoch: int, tick: Callable[[int], object]) -> float:
        """Train for the epoch with this number, tell `tick` of the steps, and return the cost."""
        self.stepper.reset()
        with np.errstate(all="ignore"):  # what matters of an overflow is reported below
            if self.optimizer.batch_size is None and not self._fits_one_chunk():
                self._in_chunks()
                self._check(epoch)
                tick(1)
            else:
                for block in self.feed.blocks(self.optimizer):
                    step = _on(block, self.stepper.step)
                    inputs, targets = cast(block.arrays, self.feed.dtype)
                    for x, y in zip(inputs, targets):
                        step(x, y)
                    self._check(epoch)
                    tick(len(inputs))
        total, weight, steps = self.stepper.tally.tolist()
        if self._count_infinite() > self.infinite:
            raise self._diverged(f"a parameter turned NaN or infinite by step {steps:.0f}", epoch)
        if not weight:
            raise ValueError("there is nothing to learn: the loss ignores all of the targets")
        return float(total / weight)

    def _fits_one_chunk(self) -> bool:
        return isinstance(self.feed, Table) and self.feed.rows <= (self.chunk or self.feed.rows)

    def _in_chunks(self) -> None:
        for block in self.feed.blocks(self.optimizer):
            add = _on(block, self.stepper.add)
            for chunk in cut([a[0] for a in block.arrays], self.chunk):
                add(*cast(chunk, self.feed.dtype))
        self.stepper.close()

    def _check(self, epoch: int) -> None:
        total, _, finite_steps = self.stepper.tally.tolist()
        if math.isfinite(total):
            return
        if epoch == 1 and not finite_steps:
            advice = (
                "the parameters were so already, as after a run that diverged; make a new model"
                if self.infinite
                else "run the model under mg.detect_anomaly() to see where that begins"
            )
            raise FloatingPointError(
                f"the cost is NaN or infinite at step 1 of epoch 1, before any update: {advice}"
            )
        raise self._diverged(
            f"the cost turned NaN or infinite at step {finite_steps + 1:.0f}", epoch
        )

    def _diverged(self, what: str, epoch: int) -> FloatingPointError:
        lr = self.optimizer.lr
        return FloatingPointError(
            f"{what} of epoch {epoch}; try a lower learning rate than {lr:g}, such as {lr / 10:g}"
        )

    def _count_infinite(self) -> int:
        return sum(
            w.size - int(np.count_nonzero(np.isfinite(w.numpy())))
            for w in self.optimizer.parameters
        )


def _on(block: Block, step: Callable[..., Any]) -> Callable[..., Any]:
    return step if block.share else functools.partial(step, borrowed=True)
