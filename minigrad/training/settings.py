"""The settings of a run: they tell it from another, and a callback may change them on the way."""

from __future__ import annotations

import inspect
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from minigrad.nn import Module
from minigrad.optim import Optimizer
from minigrad.tensor import Tensor, detached
from minigrad.training.objective import Objective

Values = dict[str, Any]
"""Each setting by its name, as JSON can hold it."""

Dial = tuple[str, Any, str]
"""A setting's name, and the object and the attribute that hold it."""


def options_of(loss: Any) -> Mapping[str, Any]:
    """The options of one of minigrad's losses, be it a module, a function or a partial of one."""
    if not _is_ours(getattr(loss, "func", loss)):
        return {}
    if isinstance(loss, Module):
        return vars(loss)
    arguments = inspect.signature(loss).parameters.values()
    return {a.name: a.default for a in arguments if a.default is not a.empty}


class Settings:
    """Only those of minigrad's own classes count. A user's attribute may be a path, or the time."""

    def __init__(self, model: Module, objective: Objective, optimizer: Optimizer) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer

    def read(self, modes: bool = True) -> Values:
        """All of them, as they are now. The `modes` come and go, and make no other run."""
        dials = {
            name: _plain(getattr(owner, attribute))
            for name, owner, attribute in self._dials()
            if modes or attribute != "training"
        }
        return self._of_groups() | self._of_loss() | self._of_parameters() | dials

    def restore(self, values: Values) -> None:
        """Set those that are in no state dict."""
        for name, owner, attribute in self._dials():
            if name in values and values[name] != _plain(getattr(owner, attribute)):
                value = values[name]
                setattr(owner, attribute, tuple(value) if type(value) is list else value)

    def _dials(self) -> Iterator[Dial]:
        for attribute in "batch_size", "max_grad_norm":
            yield attribute, self.optimizer, attribute
        for k, w in enumerate(self.optimizer.parameters):
            yield f"requires_grad of parameter {k}", w, "requires_grad"
        for k, schedule in enumerate(self.optimizer.schedules):
            for j, part in enumerate([schedule, *getattr(schedule, "schedulers", ())]):
                yield from _dials_of(part, f"schedule {k}" + f".{j}" * bool(j))
        for k, root in enumerate(self.objective.modules):
            for path, module in root.named_modules():
                name = f"{type(module).__name__} {path}".strip() + f" in module {k}" * bool(k)
                yield f"training of {name}", module, "training"
                yield from _dials_of(module, name)

    def _of_groups(self) -> Values:
        """A schedule's rate counts from its start."""
        values: Values = {}
        schedules = self.optimizer.schedules
        for k, group in enumerate(self.optimizer.param_groups):
            numbers = {"lr": schedules[0].state["base"].item(k) if schedules else group["lr"]}
            if schedules and not any(schedule.last_epoch for schedule in schedules):
                numbers["the first lr"] = group["lr"]  # which may have been assigned since
            numbers |= {key: x.tolist() for key, x in group.numbers().items()}
            values |= {f"{key} of group {k}" if k else key: x for key, x in numbers.items()}
        return values

    def _of_loss(self) -> Values:
        declared = getattr(loss := self.objective.loss, "func", loss)
        name = getattr(declared, "__name__", type(declared).__name__)
        options = {f"{key} of the loss": _plain(x) for key, x in options_of(loss).items()}
        options.pop("training of the loss", None)
        return {"the loss": name if _is_ours(declared) else "your own"} | options

    def _of_parameters(self) -> Values:
        """The optimizer's state goes by position."""
        paths = {w: path for path, w in self.model.named_parameters()}
        return {f"parameter {k}": paths.get(w) for k, w in enumerate(self.optimizer.parameters)}


def _is_ours(x: Any) -> bool:
    return str(getattr(x, "__module__", "")).startswith("minigrad.")


def _dials_of(owner: Any, name: str) -> Iterator[Dial]:
    for attribute, x in vars(owner).items() if _is_ours(owner) else ():
        parts = x if type(x) is tuple else (x,)
        if all(isinstance(part, int | float | str | np.number | None) for part in parts):
            yield f"{attribute} of {name}", owner, attribute


def _plain(x: Any) -> Any:
    if isinstance(x, Tensor | np.ndarray | list):
        return f"numbers with checksum {zlib.crc32(np.asarray(detached(x), float).tobytes()):08x}"
    if type(x) is tuple:
        return [*map(_plain, x)]
    return x.item() if isinstance(x, np.generic) else x if np.isscalar(x) else None


def changes(then: Values, now: Values, also: Values | None = None) -> list[str]:
    """How settings differ from earlier ones, or from those that are `also` acceptable."""
    return [
        f"{name} was {then[name]}, and is now {value}"
        for name, value in now.items()
        if name in then and value != then[name] and value != (also or then).get(name, then[name])
    ]
