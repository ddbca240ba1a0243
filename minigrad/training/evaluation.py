"""Measuring a model between epochs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from minigrad.core import no_grad
from minigrad.optim import Optimizer
from minigrad.tensor import detached
from minigrad.training.feeds import Feed, Pair
from minigrad.training.history import History
from minigrad.training.modes import evaluating
from minigrad.training.objective import Objective, adds_up, try_out
from minigrad.training.settings import options_of
from minigrad.transforms.trees import flatten, unflatten

PIECE_ROWS = 256

Metric: TypeAlias = Callable[[Any, Any], Any]
"""A number from the outputs and the targets of all samples, as NumPy arrays."""


def accuracy(outputs: Any, targets: Any) -> float:
    """The share of samples whose highest score is at their class.

    The targets are labels, of which negative ones do not count, or one-hot rows.
    """
    return _ratio(_hits(np.asarray(detached(outputs)), np.asarray(detached(targets))))


def _hits(scores: Any, targets: Any, ignored: int = -1) -> Any:
    """How many are right, and out of how many."""
    one_hot = targets.shape == scores.shape
    axes = [
        k
        for k in {1, scores.ndim - 1}
        if 0 < k < scores.ndim
        and scores.shape[k] > 1
        and (one_hot or scores.shape[:k] + scores.shape[k + 1 :] == targets.shape)
    ]
    if len(axes) != 1:
        raise ValueError(
            f"accuracy cannot tell the classes from outputs of shape {scores.shape} and targets of "
            f"shape {targets.shape}; pass a function, such as "
            "metrics={'accuracy': lambda logits, y: np.mean((logits > 0) == y)}"
        )
    labels = targets.argmax(axes[0]) if one_hot else targets
    right = (scores.argmax(axes[0]) == labels) & ~np.isnan(scores).any(axes[0])
    counted = (labels >= 0) & (one_hot | (labels != ignored))
    return np.array([(right & counted).sum(), counted.sum()])


def _ratio(pair: Any) -> float:
    return float(pair[0] / pair[1]) if pair[1] else float("nan")


def as_metrics(given: Any) -> dict[str, Metric]:
    """Metrics by name, from a dict, or from functions and the word "accuracy"."""
    if not isinstance(given, Mapping):
        items = [given] if isinstance(given, str) or callable(given) else list(given or ())
        given = {f if isinstance(f, str) else getattr(f, "__name__", "metric"): f for f in items}
        if len(given) < len(items):
            raise ValueError("two metrics have the same name; pass a dict of names and functions")
    metrics = {str(name): accuracy if f == "accuracy" else f for name, f in given.items()}
    for name, f in metrics.items():
        if not callable(f):
            raise ValueError(f'a metric is "accuracy" or a function(outputs, targets), not {f!r}')
        if name in ("loss", "val_loss"):
            raise ValueError(f"the history has its own {name}; give the metric another name")
    return metrics


class Judge:
    """Measures the model after each epoch. Of several ranks the first does, and tells the rest."""

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        feed: Feed,
        held_out: bool,
        metrics: dict[str, Metric],
    ) -> None:
        self.objective, self.team = objective, optimizer.team
        self.feed, self.held_out, self.metrics = feed, held_out, metrics
        self.rows = max(PIECE_ROWS, optimizer.batch_size or 0) if objective.divisible else None

    def rehearse(self, training_sample: Pair) -> None:
        """Have what would fail after the first epoch fail now."""
        sample = training_sample
        if self.held_out:
            with evaluating(*self.objective.modules), no_grad():
                sample = self.feed.sample(self.rows or sys.maxsize)
                try_out(self.objective.model, self.objective.loss, sample, "validation ")
            if self.rows and not adds_up(self.objective, sample):  # say, only these hide labels
                self.rows = None
        if accuracy in self.metrics.values():
            evaluate(self.objective, [sample], {"accuracy": accuracy})

    def measure(self, history: History) -> None:
        """Add this epoch's figures."""
        if not self.held_out and not self.metrics:
            return
        found: Any = None
        if self.team.rank == 0:
            found = evaluate(self.objective, self.feed.pieces(self.rows), self.metrics)
        cost, scores = self.team.broadcast(found)
        if self.held_out:
            history.val_loss.append(cost)
        for name, score in scores.items():
            history.metrics.setdefault(name, []).append(score)


def evaluate(
    objective: Objective, pieces: Iterable[Pair], metrics: Mapping[str, Metric]
) -> tuple[float, dict[str, float]]:
    """The mean cost of some data, and each metric."""
    costs, hits, kept = np.zeros(2), np.zeros(2), []
    ignored = options_of(objective.loss).get("ignore_index", -1)
    with evaluating(*objective.modules), no_grad():
        for x, y in pieces:
            outputs = objective.outputs(x)
            cost, weight = objective.cost(outputs, y)
            costs += cost.item() * float(weight), float(weight)
            leaves, structure = flatten(outputs)
            if accuracy in metrics.values():
                hits += _hits(np.asarray(leaves[0]), y, ignored)
            # A score such as F1 is no mean over pieces, so any other metric sees all at once.
            if any(f is not accuracy for f in metrics.values()):
                kept.append([np.atleast_1d(np.array(a)) for a in (*leaves, y)])
        if kept:
            *leaves, targets = map(np.concatenate, zip(*kept))
            outputs = unflatten(structure, leaves)
        return _ratio(costs), {
            name: _ratio(hits) if f is accuracy else _number(name, f(outputs, targets))
            for name, f in metrics.items()
        }


def _number(name: str, value: Any) -> float:
    if np.size(value) != 1 or value is None:
        raise ValueError(f"the metric {name} must return one number, but gave {value!r:.60}")
    return float(np.asarray(value).item())
