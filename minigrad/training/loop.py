"""`fit`: the training loop, compiled."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from tqdm.auto import trange

from minigrad.core import no_grad
from minigrad.training.history import History


def fit(
    model: Any,
    loss: Any,
    optimizer: Any,
    inputs: Any,
    targets: Any,
    epochs: int = 1,
    *,
    validation: Any = None,
    metrics: Any = None,
    callback: Any = None,
    progress: bool = True,
) -> History:
    """Train a model, and return the history of its cost."""
    history = History(type(optimizer).__name__)
    for _ in trange(epochs, disable=not progress):
        start, total = time.perf_counter(), 0.0
        for x, y in optimizer.batches(inputs, targets):
            cost = loss(model(x), y)
            cost.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += cost.item() * len(x)
        history.loss.append(total / len(inputs))
        history.seconds.append(time.perf_counter() - start)
        if validation or metrics:
            x, y = validation or (inputs, targets)
            with no_grad():
                outputs = model(x)
                if validation:
                    history.val_loss.append(loss(outputs, y).item())
            for name, metric in (metrics or {}).items():
                history.metrics.setdefault(name, []).append(float(metric(np.asarray(outputs), y)))
        if callback and callback(history) is True:
            break
    return history
