"""`save` and `load`. A model's entries have PyTorch's names, and all others begin "minigrad/"."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from minigrad.nn import Module
from minigrad.optim import Optimizer
from minigrad.optim.team import Team
from minigrad.tensor import Tensor
from minigrad.training.archive import Archive, Arrays, PathLike, as_path, write

OURS = "minigrad/"


def save(path: PathLike, model: Any, optimizer: Optimizer | None = None) -> None:
    """Write a model, and perhaps its optimizer, to a safetensors file.

    Whatever happens meanwhile, the path holds the earlier file or the new one, whole. Of the ranks
    of an MPI job, only the first writes.

    Args:
        model: a module, or a dict of modules and tensors.
    """
    path, parts = as_path(path), Parts(as_module(model), optimizer)
    if Team.joined.rank == 0:
        write(path, parts.entries(), parts.record())


def load(path: PathLike, model: Any, optimizer: Optimizer | None = None) -> None:
    """Give a model, and perhaps its optimizer, the values in a file: all of them, or none.

    The file may be one of `save`, of `fit(checkpoint=...)`, or a PyTorch state dict in safetensors.

    Raises:
        CheckpointError: it names the file, and every missing, extra or misshapen entry.
    """
    with Archive(as_path(path)) as archive:
        Parts(as_module(model), optimizer).restore(archive)


def as_module(model: Any) -> Module:
    """A module as it is, or one that holds the items of a dict under their keys."""
    if isinstance(model, Module):
        return model
    items = model.values() if isinstance(model, Mapping) else [None]
    if not all(isinstance(item, Module | Tensor) for item in items):
        raise TypeError(
            f"expected a module or a dict of tensors or modules, got {type(model).__name__}; pass "
            "the model itself, and not its state_dict()"
        )
    if any(isinstance(t, Tensor) and t.requires_grad and not t.is_parameter for t in items):
        raise ValueError("a tensor that was computed from others is no state; detach() it first")
    holder = Module()
    vars(holder).update({str(name): item for name, item in model.items()})
    return holder


def rule_of(optimizer: Optimizer) -> str:
    """The name of an optimizer's class, under any wrapper."""
    return type(getattr(optimizer, "optimizer", optimizer)).__name__


class _Buffers(Module):
    """Holds the buffers that some modules have at the moment, by position."""

    def __init__(self, modules: Sequence[Module]) -> None:
        self.owners = modules

    def _attributes(self) -> Iterator[tuple[str, Any]]:
        buffers = (buffer for module in self.owners for buffer in module.buffers())
        return ((str(k), buffer) for k, buffer in enumerate(buffers))


class Parts:
    """The things that have a state dict, each by the prefix of its entries.

    Of `others`, modules outside the model that a run uses, the buffers count.
    """

    def __init__(
        self, model: Module, optimizer: Optimizer | None, others: Sequence[Module] = ()
    ) -> None:
        self.optimizer = optimizer
        self.weights: dict[str, Any] = {"": model}
        if others:
            self.weights[OURS + "buffers/"] = _Buffers(others)
        self.all = dict(self.weights)
        if optimizer is not None:
            if not isinstance(optimizer, Optimizer):
                raise TypeError(f"expected an optimizer, got {type(optimizer).__name__}")
            inside = set(model.parameters())  # what else is learned, say in a loss, is saved too
            outside = {k: w for k, w in enumerate(optimizer.parameters) if w not in inside}
            self.weights[OURS + "parameters/"] = as_module(outside)
            self.all = self.weights | {OURS + "optimizer/": optimizer}

    def entries(self) -> Arrays:
        """What goes into the file."""
        return flattened(snapshot(self.all))

    def record(self) -> dict[str, Any]:
        """What goes into its header."""
        return {} if self.optimizer is None else {"optimizer": rule_of(self.optimizer)}

    def restore(self, archive: Archive) -> None:
        """Load every part, or after an error that lists the faults of all, none."""
        if self.optimizer is not None:
            saved, due = archive.record.get("optimizer", "no optimizer"), rule_of(self.optimizer)
            if saved != due:
                raise archive.fault(f"holds the state of {saved}, and not of {due}")
        with self.undone_on_error() as before:
            faults = []
            for prefix, part in self.all.items():
                names = [name for name in archive.shapes if prefix or not name.startswith(OURS)]
                state = archive.section(prefix, before[prefix], names)
                try:
                    part.load_state_dict(state)
                except ValueError as error:
                    faults.append(str(error))
            if faults:
                raise archive.fault(f"cannot be loaded: {'; '.join(faults)}")

    @contextmanager
    def undone_on_error(self) -> Iterator[dict[str, Arrays]]:
        """A block that leaves all parts as they were if it fails. It is given that state."""
        before = snapshot(self.all)
        try:
            yield before
        except BaseException:
            revert(self.all, before)
            raise


def snapshot(parts: Mapping[str, Any]) -> dict[str, Arrays]:
    """The state of each part."""
    return {prefix: part.state_dict() for prefix, part in parts.items()}


def revert(parts: Mapping[str, Any], states: Mapping[str, Arrays]) -> None:
    """Go back to a snapshot."""
    for prefix, part in parts.items():
        part.load_state_dict(states[prefix])


def flattened(states: Mapping[str, Arrays], under: str = "") -> Arrays:
    """The arrays of a snapshot by their full names."""
    return {under + prefix + k: x for prefix, state in states.items() for k, x in state.items()}
