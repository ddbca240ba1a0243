"""`fit`: the training loop, compiled."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from minigrad import random
from minigrad.nn import Module
from minigrad.optim import Optimizer
from minigrad.optim.base import check_batch_size
from minigrad.optim.batching import row_bytes
from minigrad.optim.clipping import norm
from minigrad.optim.lr_scheduler import LRScheduler
from minigrad.tensor import Tensor
from minigrad.training.archive import PathLike, as_path
from minigrad.training.checkpoints import rule_of
from minigrad.training.epochs import Epochs
from minigrad.training.evaluation import PIECE_ROWS, Judge, as_metrics
from minigrad.training.feeds import Feed, Stream, Table, validation_feed
from minigrad.training.history import History
from minigrad.training.modes import holding_modes, training
from minigrad.training.objective import Objective, classified, rehearse, uses_batch_statistics
from minigrad.training.resuming import Run
from minigrad.training.steps import Plan, Stepper

CHUNK_ROWS, CHUNK_BYTES = 2048, 1 << 23  # of inputs, when gradient descent takes them in chunks


def fit(
    model: Callable[..., Any],
    loss: Callable[..., Any],
    optimizer: Optimizer,
    inputs: Any,
    targets: Any = None,
    epochs: int = 1,
    *,
    validation: Any = None,
    metrics: Any = None,
    patience: int | None = None,
    callback: Callable[[History], object] | None = None,
    schedule: LRScheduler | None = None,
    schedule_every: Literal["epoch", "step"] = "epoch",
    checkpoint: PathLike | None = None,
    chunk_size: int | None = None,
    gradient_norms: bool = False,
    progress: bool = True,
) -> History:
    """Train `model` to lower `loss(model(inputs), targets)`, in the optimizer's batches.

    Args:
        inputs: an array, list, frame or memory map with a row for each sample. With no `targets`,
            something that yields (inputs, targets) batches anew for each epoch.
        epochs: passes over the data, counting those in the checkpoint.
        validation: (inputs, targets), or batches, to be measured after each epoch.
        metrics: "accuracy" and functions of (outputs, targets), as a list or by name in a dict.
        patience: stop after this many epochs with no new lowest validation loss (or without
            validation, training loss), and end with the weights of the best epoch.
        callback: is given the history after each epoch, and returns True to stop.
        schedule: is stepped after each epoch, or each step, as `schedule_every` says.
        checkpoint: a file to write after each epoch, and to resume from if it is there.
        chunk_size: the rows that GD takes at a time, which bounds its memory.
        gradient_norms: record the size of each parameter's gradient.
        progress: show a progress bar.

    Raises:
        FloatingPointError: the cost turned NaN or infinite. The message says when.
    """
    _check_roles(model, loss, optimizer, callback, schedule, schedule_every)
    _check_counts(epochs=(epochs, 0), patience=(patience, 1), chunk_size=(chunk_size, 1))
    check_batch_size(optimizer.batch_size)
    module, team = model if isinstance(model, Module) else Module(), optimizer.team
    dtype = np.finfo(np.result_type(np.float16, *(w.dtype for w in optimizer.parameters))).dtype
    feed: Feed = Stream(inputs, dtype) if targets is None else Table(inputs, targets, dtype)
    held_out = None if validation is None else validation_feed(validation, feed)
    metrics = as_metrics(metrics)
    feed.check(team)
    if held_out:
        held_out.check(team)

    recipe = _recipe(optimizer, feed, held_out) | {
        "the list of metrics": list(metrics),
        "the schedule": schedule and f"{type(schedule).__name__} at each {schedule_every}",
        "early stopping": patience is not None,
        "gradient_norms": bool(gradient_norms),
    }
    path = None if checkpoint is None else as_path(checkpoint)
    chunk = chunk_size or _chunk_rows(feed)

    with ExitStack() as stack:
        stack.enter_context(training(module))
        random_state, batch = random.get_state(), feed.sample(_sample_rows(feed, optimizer, chunk))
        objective = rehearse(model, loss, optimizer, batch)
        run = Run(objective, optimizer, recipe, random_state)
        if isinstance(feed, Stream) and team.broadcast(path and path.exists()):
            feed.rewind()  # the next epoch has to draw from the random state in the file
            random.set_state(random_state)
        stack.enter_context(run.kept_in(path, epochs))

        sample = feed.sample(min(chunk, PIECE_ROWS)) if chunk and isinstance(feed, Table) else batch
        objective = classified(objective, sample, shared=team.size > 1)
        judge = Judge(objective, optimizer, held_out or feed, bool(held_out), metrics)
        judge.rehearse(batch)

        watched = _names(run.model, optimizer) if gradient_norms else {}
        stepwise = schedule if schedule_every == "step" else None
        stepper = Stepper.of(optimizer, _plan(objective, optimizer, stepwise, watched))
        whole = not objective.divisible or uses_batch_statistics(objective)
        passes = Epochs(stepper, feed, chunk_size or (None if whole else chunk))

        history, done = run.history, len(run.history.loss)
        with _bar(feed, optimizer, done, epochs, progress) as bar:
            for epoch in range(done + 1, epochs + 1):
                if patience and run.epochs_since_best() >= patience:
                    break
                bar.set_description(f"{history.label} epoch {epoch}/{epochs}", refresh=False)
                _train(passes, epoch, bar, history, watched)
                judge.measure(history)
                bar.set_postfix(history.latest(), refresh=False)
                if patience:
                    run.keep_if_best()
                if schedule and not stepwise:
                    schedule.step()
                with holding_modes(module):
                    answer = callback and callback(history)
                if path:
                    run.save(path)
                if team.broadcast(_is_yes(answer)):
                    break
    return history


def _recipe(optimizer: Optimizer, feed: Feed, held_out: Feed | None) -> dict[str, Any]:
    """What a checkpoint keeps of the method and the data, to tell this run from another."""
    return {
        "the optimizer": rule_of(optimizer),
        "the data": feed.describe(),
        "the validation data": held_out and held_out.describe(),
    }


def _plan(
    objective: Objective, optimizer: Optimizer, schedule: Any, watched: Iterable[Tensor]
) -> Plan:
    held = frozenset(w for root in objective.modules for w in root.parameters())
    return Plan(objective, schedule, held.difference(optimizer.parameters), frozenset(watched))


def _bar(feed: Feed, optimizer: Optimizer, done: int, epochs: int, shown: bool) -> Any:
    steps = feed.steps(optimizer.batch_size) if optimizer.batch_size else 1
    total, hidden = steps and steps * epochs, not shown or optimizer.team.rank > 0
    return tqdm(total=total, initial=(steps or 0) * done, unit="step", disable=hidden)


def _train(
    passes: Epochs, epoch: int, bar: Any, history: History, watched: dict[Tensor, str]
) -> None:
    stepper, lr, start = passes.stepper, passes.optimizer.lr, time.perf_counter()
    try:
        history.loss.append(passes.run(epoch, bar.update))
    finally:
        stepper.forget_gradients()
    history.seconds.append(time.perf_counter() - start)
    history.lr.append(lr)
    for w, name in watched.items():
        if w.requires_grad or name in history.gradient_norms:  # it may be frozen for a time
            size = norm([stepper.sums[w].numpy()]) / stepper.tally.item(1)
            history.gradient_norms.setdefault(name, [0.0] * (epoch - 1)).append(float(size))


def _is_yes(answer: Any) -> bool:
    """A callback such as `lambda history: plot(history)` returns something, and means no harm."""
    return answer is True or (getattr(answer, "dtype", None) == np.bool_ and bool(answer.all()))


def _names(model: Module, optimizer: Optimizer) -> dict[Tensor, str]:
    """The optimizer's parameters, by their paths in the model, or else by name or position."""
    paths = {w: path for path, w in model.named_parameters()}
    names: dict[Tensor, str] = {}
    for k, w in enumerate(optimizer.parameters):
        name = paths.get(w) or w.name or str(k)
        names[w] = f"{name} ({k})" if name in names.values() else name
    return names


def _chunk_rows(feed: Feed) -> int | None:
    if isinstance(feed, Stream):
        return None
    return min(CHUNK_ROWS, max(1, CHUNK_BYTES // row_bytes(feed.arrays)))


def _sample_rows(feed: Feed, optimizer: Optimizer, chunk: int | None) -> int:
    """A real batch where that is cheap, since some models work on no other number of rows."""
    if optimizer.batch_size is None and isinstance(feed, Table) and feed.rows <= (chunk or 0):
        return feed.rows
    return min(optimizer.batch_size or chunk or PIECE_ROWS, PIECE_ROWS)


def _check_roles(
    model: Any, loss: Any, optimizer: Any, callback: Any, schedule: Any, every: str
) -> None:
    if not (callable(model) and callable(loss) and isinstance(optimizer, Optimizer)):
        found = ", ".join(type(x).__name__ for x in (model, loss, optimizer))
        raise TypeError(f"fit takes a model, a loss and an optimizer, in that order; got {found}")
    if isinstance(loss, type):
        raise TypeError(f"the loss is a class; pass {loss.__name__}(), with the parentheses")
    if callback is not None and not callable(callback):
        raise TypeError(f"the callback must be one function, got {type(callback).__name__}")
    if schedule is not None and schedule not in optimizer.schedules:
        raise ValueError("the schedule must be an optim.lr_scheduler made for this optimizer")
    if every not in ("epoch", "step"):
        raise ValueError(f'schedule_every must be "epoch" or "step", got {every!r}')


def _check_counts(**counts: tuple[Any, int]) -> None:
    for name, (n, least) in counts.items():
        is_count = isinstance(n, int | np.integer) and n >= least
        if not is_count and (n is not None or name == "epochs"):
            raise ValueError(f"{name} must be an integer of at least {least}, got {n!r}")
