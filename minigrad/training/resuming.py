"""The state of a run between two epochs, in a file from which it can go on bit for bit."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from minigrad import random
from minigrad.nn import Module
from minigrad.optim import Optimizer
from minigrad.training.archive import Archive, Arrays, CheckpointError, write
from minigrad.training.checkpoints import OURS, Parts, flattened, revert, rule_of, snapshot
from minigrad.training.history import History
from minigrad.training.objective import Objective
from minigrad.training.settings import Settings, Values, changes

RANDOM, HISTORY, BEST = (f"{OURS}{name}/" for name in ("random", "history", "best"))


class Run:
    """All that `fit` carries from one epoch to the next.

    Args:
        recipe: what must be the same for a saved run to be this run, as plain JSON values.
        random_state: as it was before the first batch was drawn.
    """

    def __init__(
        self, objective: Objective, optimizer: Optimizer, recipe: Values, random_state: Arrays
    ) -> None:
        self.model = model = _main_module(objective, optimizer)
        self.random_state = random_state
        others = [root for root in objective.modules if root is not model]
        self.team, self.parts = optimizer.team, Parts(model, optimizer, others)
        self.settings = Settings(model, objective, optimizer)
        self.history = History(rule_of(optimizer))
        self.best: dict[str, Arrays] = {}  # the weights of the best epoch, for early stopping
        self.recipe = recipe

    def save(self, path: Path) -> None:
        """Write the run down. Every rank has the same, so the first does it."""
        if self.team.rank:
            return
        series = _series(self.history)
        arrays = self.parts.entries() | flattened(self.best, BEST)
        arrays |= flattened(
            {RANDOM: random.get_state() if self.history.loss else self.random_state}
        )
        arrays |= {HISTORY + name: np.array(values, np.float64) for name, values in series.items()}
        run = {"recipe": self.recipe, "start": self.start, "now": self.settings.read()}
        write(path, arrays, self.parts.record() | {"run": run | {"series": list(series)}})

    @contextmanager
    def kept_in(self, path: Path | None, epochs: int) -> Iterator[None]:
        """A block that trains on from where a file, if given, has left off."""
        if path is None:
            self.align()
        else:
            self._resume(path, epochs)
            self.save(path)  # for Ctrl-C in the first epoch, and to find out now if it cannot be
        try:
            yield
        except Exception:
            if path and not self.history.loss and self.team.rank == 0:
                path.unlink(missing_ok=True)  # a start that failed must not replace the next one
            raise
        if self.best:
            revert(self.parts.weights, self.best)
        self.align()

    def _resume(self, path: Path, epochs: int) -> None:
        """Take up the run in a file, if there is one. Only the first rank need see it."""
        self.start = self.settings.read(modes=False)
        if self.team.rank == 0 and path.exists():
            with Archive(path) as archive, self.parts.undone_on_error() as shapes:
                try:
                    self._read(archive, shapes, epochs)
                except CheckpointError:
                    raise
                except (KeyError, TypeError, ValueError, AttributeError) as error:
                    raise archive.fault(f"is damaged: its run is unreadable ({error!r})") from None
        self.history, self.best, self.start, now = self.team.broadcast(
            (self.history, self.best, self.start, self.settings.read())
        )
        self.settings.restore(now)
        self.align()
        self.team.align_random()

    def _read(self, archive: Archive, shapes: dict[str, Arrays], epochs: int) -> None:
        if "run" not in archive.record:
            raise archive.fault(
                "was not written by fit, which would overwrite it; load it with mg.load, and give "
                "fit another path"
            )
        run, history = archive.record["run"], History(self.history.label)
        for name in run["series"]:
            field, nested, key = name.partition("/")
            values = getattr(history, field)
            values = values.setdefault(key, []) if nested else values
            values.extend(map(float, archive.read(HISTORY + name)))
        # In the same process, the settings are where the run left them.
        found = changes(run["recipe"], self.recipe) + changes(run["start"], self.start, run["now"])
        if found and not history.loss:
            return  # it never finished an epoch, so nothing is lost by starting anew
        if len(history.loss) > epochs:
            found.append(f"it has done {len(history.loss)} epochs, more than {epochs}")
        if found:
            raise archive.fault(
                f"holds another run: {'; '.join(found)}. Delete it or choose another path; "
                "mg.load(path, model) first, to start from its weights"
            )
        if any(name.startswith(BEST) for name in archive.shapes):
            self.best = {
                prefix: {name: archive.read(BEST + prefix + name) for name in shapes[prefix]}
                for prefix in self.parts.weights
            }
        self.parts.restore(archive)
        self.random_state = archive.section(RANDOM, self.random_state)
        random.set_state(self.random_state)
        self.settings.restore(run["now"])
        self.history, self.start = history, self.start | run["start"]

    def epochs_since_best(self) -> int:
        """How long ago the validation loss, or without one the training loss, was lowest."""
        costs = np.nan_to_num(self.history.val_loss or self.history.loss, nan=np.inf, posinf=np.inf)
        return len(costs) - 1 - int(np.argmin(costs)) if len(costs) else 0

    def keep_if_best(self) -> None:
        """Remember the weights to end with, if the last epoch's are the best so far."""
        if not self.epochs_since_best():
            self.best = snapshot(self.parts.weights)

    def align(self) -> None:
        """Give every rank the first one's state, with its buffers such as running statistics."""
        if self.team.size > 1:
            revert(self.parts.all, self.team.broadcast(snapshot(self.parts.all)))


def _main_module(objective: Objective, optimizer: Optimizer) -> Module:
    """The model; for a function, the one module of it that learns, or else an empty one."""
    if isinstance(objective.model, Module):
        return objective.model
    learned = set(optimizer.parameters)
    found = [m for m in objective.modules if not learned.isdisjoint(m.parameters())]
    found = [m for m in found if m is not objective.loss]
    return found[0] if len(found) == 1 else Module()


def _series(history: History) -> dict[str, list[float]]:
    series: dict[str, list[float]] = {}
    for field in dataclasses.fields(history):
        values = getattr(history, field.name)
        if isinstance(values, dict):
            series |= {f"{field.name}/{key}": inner for key, inner in values.items()}
        elif isinstance(values, list):
            series[field.name] = values
    return series
