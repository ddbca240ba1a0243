"""A parameter group: some tensors, the settings that they share, and their optimizer state."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from minigrad.core import Array, Box, asarray
from minigrad.tensor import Tensor, detached

Settings = SimpleNamespace
"""A group's settings as attributes, which is how a rule gets them: `h.lr`, `h.momentum`."""


class Group(Mapping[str, Any]):
    """Reads and writes like PyTorch's dict: `group["lr"] = 0.1`, `group["params"]`.

    The learning rate is kept in a tensor, so a compiled step follows it with no new compilation.
    """

    def __init__(
        self,
        parameters: list[Tensor],
        settings: dict[str, Any],
        init: Callable[[Array, Settings], dict[str, Array]],
        check: Callable[[Settings], None],
    ) -> None:
        self.parameters = parameters
        self.init, self.check = init, check
        self.rate = Tensor(0.0)
        self.options: dict[str, Any] = {}
        self.states: list[dict[str, Tensor]] = [{} for _ in parameters]
        self.update(settings)
        self.given = float(self["lr"])  # to restore the groups' proportions after a rate of 0

    def __getitem__(self, key: str) -> Any:
        if key == "lr":
            rate = detached(self.rate)
            return rate[()] if isinstance(rate, Box) else float(rate)  # type: ignore[index]
        return self.parameters if key == "params" else self.options[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "params":
            raise KeyError("a group's parameters are fixed; use optimizer.add_param_group(...)")
        if key not in self:
            raise KeyError(f"there is no setting {key!r}, only {', '.join(self)}")
        if key != "lr":
            return self.update({key: value})
        rate = detached(asarray(value))
        if not isinstance(rate, Box):
            check_rate(value if rate.shape or rate.dtype.kind not in "iuf" else rate.item())
        self.rate.assign(rate.astype(np.float64))

    def __iter__(self) -> Iterator[str]:
        return iter(("params", "lr", *self.options))

    def __len__(self) -> int:
        return 2 + len(self.options)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return repr({**self, "params": f"{len(self.parameters)} tensors"})

    def numbers(self) -> dict[str, np.ndarray[Any, Any]]:
        """The settings besides the learning rate that can be saved as arrays."""
        return {
            key: np.array(x, bool if type(x) is bool else np.float64)
            for key, x in self.options.items()
            if all(isinstance(n, int | float) for n in (x if type(x) is tuple else (x,)))
        }

    def revised(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What the options would be after `update`, if they make sense."""
        options = self.options | {k: _plain(v) for k, v in settings.items() if k != "lr"}
        self.check(Settings(**options))
        return options

    def update(self, settings: Mapping[str, Any]) -> None:
        """Change some settings, and make whatever state the new ones call for."""
        options = self.revised(settings)
        if "lr" in settings:
            self["lr"] = settings["lr"]
        self.options = options
        for w, state in zip(self.parameters, self.states):
            slots = self.init(detached(w), Settings(**options))
            state.update({name: Tensor(slots[name]) for name in slots if name not in state})


def _plain(x: Any) -> Any:
    """Python's numbers promote no dtype, unlike NumPy's, so float32 stays float32."""
    if isinstance(x, np.ndarray | np.generic):
        x = x.tolist()
    return tuple(map(_plain, x)) if isinstance(x, list | tuple) else x


def check_rate(lr: Any) -> None:
    """Refuse what is no learning rate."""
    if not isinstance(lr, int | float) or not 0 <= lr < math.inf:
        raise ValueError(f"lr must be a finite number and not negative, got {lr!r}")


def as_parameters(given: Tensor | Iterable[Any]) -> list[Tensor]:
    """A list of tensors, in which one that is tied to several places comes once."""
    tensors = [given] if isinstance(given, Tensor) else as_list(given)
    for w in tensors:
        if not isinstance(w, Tensor):
            raise TypeError(
                f"a parameter must be a Tensor, got {type(w).__name__}; pass model.parameters(), "
                "or a list of mg.Tensor(..., requires_grad=True)"
            )
        if w.requires_grad and not w.is_parameter:
            raise ValueError(
                "a parameter must be a leaf, but this tensor was computed from others; make one "
                "with mg.Tensor(t.data, requires_grad=True)"
            )
    return list(dict.fromkeys(tensors))


def as_list(given: Any) -> list[Any]:
    """The parameters or groups that were given, of which there must be some, in a fixed order."""
    if isinstance(given, set | frozenset):
        raise TypeError("a set has no order, and saved state goes by position; pass a list")
    if not isinstance(given, Iterable):
        raise TypeError(f"expected tensors, got {type(given).__name__}; pass model.parameters()")
    items = list(given)
    if not items:
        raise ValueError(
            "there are no parameters: the list is empty, or is a generator that was used before"
        )
    return items
